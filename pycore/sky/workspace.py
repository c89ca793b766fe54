"""The one owner of work that depends on the instrument alone: C⁻¹, and all that is made with it.

Skies that come from one Observation by `with_data` share its workspace, which lives as long as any
of them. So a script that runs several analyses, or loops over skies, pays once, as a config does.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pycore.arrays import read_only
from pycore.runtime import checkpoint, likeness, ranks
from pycore.sky.averaging import averaged_instrument
from pycore.sky.instrument import Instrument
from pycore.sky.solver.inverse_covariance import InverseCovariance

Piece = TypeVar("Piece")


class Workspace:
    """An instrument's C⁻¹ and its coarser copies, each made when it is first needed."""

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self._coarser: dict[int, Workspace] = {}

    @cached_property
    def inverse(self) -> InverseCovariance:
        """C⁻¹."""
        return InverseCovariance(self.instrument)

    def coarser(self, nside: int) -> "Workspace":
        """That of the instrument averaged to a lower `nside`."""
        if nside not in self._coarser:
            self._coarser[nside] = Workspace(averaged_instrument(self.instrument, nside))
        return self._coarser[nside]


# For each instrument and each name: the fingerprint of the latest request, and its pieces.
_Shelf = dict[str, tuple[str, dict[range, Any]]]
_SHELVES: weakref.WeakKeyDictionary[Instrument, _Shelf] = weakref.WeakKeyDictionary()


def shared_pieces(
    instrument: Instrument,
    compute: Callable[[range], Piece],
    batches: Sequence[range],
    *,
    name: str,
    depends_on: Mapping[str, Any],
    label: str,
) -> list[Piece]:
    """`compute(batch)` for each batch, made once for an instrument. Every MPI rank calls it.

    The pieces are spread over the ranks, kept in the checkpoint, and read-only.

    Parameters
    ----------
    instrument : Instrument
        A workspace's own, or that of its C⁻¹. The pieces live as long as it does.
    compute : callable
        From a batch to an array, or a dict of arrays. It must not look at any map's data.
    batches : sequence of range
        Of skies or modes. A longer list reuses the batches of a shorter one.
    name : str
        What the pieces are. Only the latest request of each name stays in memory.
    depends_on : mapping
        Every input of `compute` other than the instrument and the batch.
    label : str
        For the progress bar.
    """
    request = likeness.fingerprint({"instrument": instrument, **depends_on})
    shelf = _SHELVES.setdefault(instrument, {})
    if name not in shelf or shelf[name][0] != request:
        shelf[name] = request, {}
    pieces = shelf[name][1]

    def remembered(batch: range) -> Piece:
        key = f"{name}-{request}-{batch.start}-{batch.stop}"
        return checkpoint.remembered_for_any_analysis(key, lambda: compute(batch))

    # A rank that has worked alone may hold pieces that the others lack.
    held_by_each = ranks.from_each(set(pieces))
    missing = [batch for batch in batches if not all(batch in held for held in held_by_each)]
    for batch, piece in zip(
        missing, ranks.map_tasks(remembered, missing, label=label), strict=True
    ):
        pieces[batch] = _frozen(piece)
    return [pieces[batch] for batch in batches]


def _frozen(piece: Any) -> Any:
    if isinstance(piece, dict):
        return {key: _frozen(value) for key, value in piece.items()}
    return read_only(np.asarray(piece))
