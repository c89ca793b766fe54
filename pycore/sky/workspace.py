"""The one owner of work that depends on the instrument alone: C⁻¹, and all that is made with it.

Skies whose instruments are equal share a workspace, however they were made, and it lives as long as
any of them. So several analyses, a loop over skies and a config's variations all pay once.
"""

import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pycore.arrays import read_only
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.sky.averaging import averaged_instrument
from pycore.sky.instrument import (
    Instrument,
    instrument_fields,
    once_per_instrument,
    share_derived,
    with_noise,
)
from pycore.sky.solver.inverse_covariance import InverseCovariance

# So many values of each array tell most instruments apart, without a pass over a large map.
SAMPLED_VALUES = 1000

Piece = TypeVar("Piece")
Owner = TypeVar("Owner", "Workspace", "_Solver")


class Workspace:
    """An instrument's C⁻¹ and its coarser copies, each made when it is first needed.

    Take it from `observation.workspace` or `workspace_of`.
    """

    def __init__(self, instrument: Instrument) -> None:
        if instrument.noise.floor is None:
            self._solver = _SOLVERS.find(instrument)
            self.instrument = self._solver.instrument
        else:
            self._solver = _SOLVERS.find(
                with_noise(instrument, replace(instrument.noise, floor=None))
            )
            self.instrument = instrument
        self._coarser: dict[int, Workspace] = {}
        self._kept: dict[Hashable, Workspace] = {}

    @cached_property
    def inverse(self) -> InverseCovariance:
        """C⁻¹, the inverse pixel covariance."""
        shared = self._solver.inverse
        if shared.instrument is self.instrument:
            return shared
        own = object.__new__(InverseCovariance)  # unlike a copy, it shares the tables
        vars(own).update(vars(shared), instrument=self.instrument)
        return own

    def free_inverse(self) -> None:
        """Give back the memory of C⁻¹, which is made again if it is needed."""
        for holder in self, self._solver:
            vars(holder).pop("inverse", None)

    def coarser(self, nside: int) -> "Workspace":
        """The workspace of the instrument averaged to a lower `nside`."""
        if nside not in self._coarser:
            self._coarser[nside] = workspace_of(averaged_instrument(self.instrument, nside))
        return self._coarser[nside]

    def keep(self, role: Hashable, other: "Workspace") -> None:
        """Keep that of a corrected instrument for the next sky, which may be corrected alike.

        Only the latest of each `role` is kept, so a loop over skies does not fill the memory.
        """
        if other is not self:
            self._kept[role] = other


class _Solver:
    """What instruments share that differ only in how much of their noise is a floor: C itself."""

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument

    @cached_property
    def inverse(self) -> InverseCovariance:
        return InverseCovariance(self.instrument)


class _Living(Generic[Owner]):
    """Finds what is in use for an equal instrument, or else makes it. It keeps nothing alive."""

    def __init__(self, make: Callable[[Instrument], Owner]) -> None:
        self._make: Callable[[Instrument], Owner] = make
        self._samples: weakref.WeakKeyDictionary[Owner, str] = weakref.WeakKeyDictionary()

    def find(self, instrument: Instrument) -> Owner:
        sample = fingerprint({"values": [_sampled(each) for each in _values(instrument)]})
        for owner, its_sample in list(self._samples.items()):
            if its_sample == sample and _are_equal(owner.instrument, instrument):
                return owner
        owner = self._make(instrument)
        self._samples[owner] = sample
        return owner

    def forget(self) -> None:
        self._samples.clear()


_SOLVERS = _Living(_Solver)
_WORKSPACES = _Living(Workspace)


def workspace_of(instrument: Instrument) -> Workspace:
    """The workspace of all equal instruments. From here on this one shares what is derived too."""
    bare = Instrument(**instrument_fields(instrument))  # an Observation's map must not live on
    share_derived(instrument, bare)
    workspace = _WORKSPACES.find(bare)
    share_derived(workspace.instrument, instrument)
    return workspace


def floor_as_noise(instrument: Instrument) -> Instrument:
    """The instrument that has the same C and no floor. Keep under it what depends on C alone."""
    if instrument.noise.floor is None:
        return instrument
    return workspace_of(instrument)._solver.instrument


def forget_workspaces() -> None:
    """Skies that are made from here on share nothing with earlier ones: for timings and tests."""
    _SOLVERS.forget()
    _WORKSPACES.forget()


def _values(instrument: Instrument) -> Iterator[Any]:
    for value in instrument_fields(instrument).values():
        if is_dataclass(value):
            yield from (getattr(value, field.name) for field in fields(value))
        else:
            yield value


def _sampled(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.shape, value.flat[:: 1 + value.size // SAMPLED_VALUES]


def _are_equal(one: Instrument, other: Instrument) -> bool:
    pairs = zip(_values(one), _values(other), strict=True)
    return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)


class _Shelf(NamedTuple):
    """The pieces of one name."""

    request: str
    """The fingerprint of all that they depend on."""
    pieces: dict[range, Any]
    """By batch."""


@once_per_instrument
def _shelves(instrument: Instrument) -> dict[str, _Shelf]:
    return {}


@once_per_instrument
def _fingerprint(instrument: Instrument) -> str:
    return fingerprint(instrument_fields(instrument))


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
        All skies that share its workspace share the pieces, which live as long as any of them.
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
    shelf = _shelf(instrument, name, depends_on)
    held = _held_by_all(shelf)
    missing = [batch for batch in batches if batch not in held]
    key = f"{name}-{shelf.request}"
    computed = _computed(compute, missing, key, label)
    for batch, piece in zip(missing, computed, strict=True):
        shelf.pieces[batch] = _frozen(piece)
    # Another run may have made them, and this one must be able to resume without it.
    taken = {
        checkpoint.batch_key(key, batch): shelf.pieces[batch] for batch in batches if batch in held
    }
    with checkpoint.for_any_analysis():
        checkpoint.keep_missing(taken)
    return [shelf.pieces[batch] for batch in batches]


def _shelf(instrument: Instrument, name: str, depends_on: Mapping[str, Any]) -> _Shelf:
    request = fingerprint({"instrument": _fingerprint(instrument), "rest": depends_on})
    shelves = _shelves(instrument)
    if name not in shelves or shelves[name].request != request:
        shelves[name] = _Shelf(request, pieces={})
    return shelves[name]


def _held_by_all(shelf: _Shelf) -> set[Any]:
    """A rank that has worked alone may hold pieces that the others lack."""
    return set.intersection(*ranks.from_each(set(shelf.pieces)))


def _computed(
    compute: Callable[[range], Piece], batches: Sequence[range], key: str, label: str
) -> list[Piece]:
    def remembered(batch: range) -> Piece:
        with checkpoint.for_any_analysis():
            return checkpoint.remembered(checkpoint.batch_key(key, batch), lambda: compute(batch))

    return ranks.map_tasks(remembered, batches, label=label)


def _frozen(piece: Any) -> Any:
    if isinstance(piece, dict):
        return {key: _frozen(value) for key, value in piece.items()}
    return read_only(np.asarray(piece))
