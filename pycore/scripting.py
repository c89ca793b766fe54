"""Checkpoints for a script."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pycore.errors import writing
from pycore.output.provenance import code_identity
from pycore.runtime import checkpoint, likeness, ranks
from pycore.runtime.progress import log

PIECE_START = "piece-"


@contextmanager
def keep_checkpoints(folder: str | Path) -> Iterator[None]:
    """Within the block, analyses save their finished pieces, and reuse any that they find.

    A script that was stopped continues where it was when it is run again. A piece is reused only
    by a call with the same map, models, settings and seed, in the same release of pycore. Settings
    that only ask for more samples may change. Under MPI every rank enters the block.

    Parameters
    ----------
    folder : str or Path
        It is made if need be. pycore removes nothing from it: delete it once you have the results.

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
    start = PIECE_START + likeness.fingerprint(code_identity())
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith(start) for path in folder.glob(f"{PIECE_START}*.npz")):
            log.warning("Pieces in %s come from other code, so they are computed again.", folder)
    return folder / start
