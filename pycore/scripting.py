"""Checkpoints for a script."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pycore.errors import writing
from pycore.output.provenance import code_has_changed, code_identity
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.runtime.progress import log

PIECE_START = "piece-"


@contextmanager
def keep_checkpoints(folder: str | Path) -> Iterator[None]:
    """Within the block, analyses save their finished pieces, and reuse any that they find.

    A script that was stopped continues where it was when it is run again. A piece is reused only
    by a call with the same map, models, settings and seed, and the same code of pycore. Settings
    that only ask for more samples may change. Work that depends on the mask, beam and noise alone
    is reused for other maps too. Under MPI every rank enters the block.

    Parameters
    ----------
    folder : str or Path
        It is made if need be. pycore removes nothing from it: delete it once you have the results.

    Raises
    ------
    InputError
        If the folder cannot be written to.

    Examples
    --------
    >>> with pycore.keep_checkpoints("pieces"):
    ...     posterior = pycore.dipole.infer(sky)
    """
    ranks.require_alike(folder=Path(folder))
    root = ranks.on_root(lambda: _open(Path(folder).absolute()))
    with checkpoint.kept_at(root, has_manifest=False):
        yield


def _open(folder: Path) -> Path:
    """The start of the paths of the pieces that this code writes."""
    code = code_identity()
    if code_has_changed():
        log.warning(
            "pycore's files have changed since it was imported, so no piece is reused, "
            "now or later: restart Python."
        )
        code["process"] = uuid.uuid4().hex
    start = PIECE_START + fingerprint(code)

    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        pieces = list(folder.glob(f"{PIECE_START}*.npz"))
    foreign = [path for path in pieces if not path.name.startswith(start)]
    if foreign:
        log.warning(
            "%d of the pieces in %s come from other code, so they are not used.",
            len(foreign),
            folder,
        )
    return folder / start
