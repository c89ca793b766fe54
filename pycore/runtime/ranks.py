"""Work shared among MPI ranks. With one rank, each of these simply does the work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError, PycoreError
from pycore.runtime import communicator, dispatch, likeness
from pycore.runtime.communicator import completes, meet
from pycore.runtime.progress import Progress, log

Task = TypeVar("Task")
Result = TypeVar("Result")

# After this long, a rank says that it is waiting for the others.
SILENT_WAIT_SECONDS = 60.0


def start() -> None:
    """Start MPI if there is a launcher, and divide each node's cores. Every rank must call it."""
    communicator.world()


@contextmanager
def each_rank_alone() -> Iterator[None]:
    """Within the block, this MPI rank shares no work and waits for no other.

    It can analyse and write a sky of its own. Not every rank need enter the block.

    Examples
    --------
    >>> with pycore.each_rank_alone():
    ...     posterior = pycore.dipole.infer(skies[MPI.COMM_WORLD.rank])
    """
    with communicator.alone():
        yield


def require_alike(**inputs: Any) -> None:
    """Refuse on all ranks, unless they hold the same inputs up to rounding. All must call it."""
    world = communicator.world()
    if world is None:
        return
    own = likeness.sketch(inputs)

    arrival = world.work.Ibarrier()
    if not completes(arrival, SILENT_WAIT_SECONDS):
        log.warning(
            "pycore: rank %d is waiting for the others: every rank must make this call", world.rank
        )
        completes(arrival)

    unlike = likeness.first_unlike(world.work.bcast(own), own)
    for rank, name in enumerate(world.work.allgather(unlike)):
        if name is not None:
            raise InputError(
                f"{name} differs between ranks 0 and {rank}, which share one analysis: "
                "give all ranks the same, or, in a script, let each work on its own within "
                "`with pycore.each_rank_alone():`"
            )


def size() -> int:
    """The number of ranks that share the work."""
    world = communicator.world()
    return 1 if world is None else world.size


def size_on_node() -> int:
    """The number of those that are on this rank's node."""
    world = communicator.world()
    return 1 if world is None else world.size_on_node


def is_root() -> bool:
    """Whether this is rank 0, or works alone."""
    return communicator.is_root()


def on_root(function: Callable[[], Result]) -> Result:
    """Run on rank 0 alone, and give every rank its result or its PycoreError."""
    world = communicator.world()
    if world is None:
        return function()
    outcome = _attempt(function) if world.rank == 0 else None
    meet(world)
    return _unless_failed(world.work.bcast(outcome))


def on_each(function: Callable[[], Result]) -> Result:
    """Run on every rank, for a result of its own. Any rank's PycoreError is raised on them all."""
    outcome = _attempt(function)
    for error in from_each(outcome if isinstance(outcome, PycoreError) else None):
        _unless_failed(error)
    return _unless_failed(outcome)


def from_root(value: Result) -> Result:
    """Rank 0's value, for a choice that unlike processors' rounding must not split the ranks on."""
    return on_root(lambda: value)


def from_each(value: Result) -> list[Result]:
    """Every rank's value, on every rank."""
    world = communicator.world()
    if world is None:
        return [value]
    meet(world)
    return world.work.allgather(value)


def summed(values: Real) -> Real:
    """The sum of every rank's array, on every rank. Its rounding depends on their number."""
    world = communicator.world()
    if world is None:
        return values
    total = np.empty_like(values)
    world.work.Allreduce(values, total)
    return total


def batches(indices: range, length: int) -> list[range]:
    """The indices as tasks of this length. The last may be shorter."""
    return [indices[first : first + length] for first in range(0, len(indices), length)]


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    label: str | None,
    cost: Callable[[Task], float] = lambda task: 0.0,
) -> list[Result]:
    """``[function(task) for task in tasks]``, on every rank. All must call it with the same tasks.

    Rank 0 starts with the first task, rank 1 with the second, and so on. Each of the rest goes to
    the rank that falls free. A PycoreError in one is raised on all ranks.

    Parameters
    ----------
    function : callable
        From a task to its result, which must be picklable.
    tasks : sequence
        They are not sent between ranks.
    label : str or None
        For the progress bar. With None there is no bar.
    cost : callable
        From a task to a number. The costliest go first.
    """
    if not tasks:
        return []
    world = communicator.world()
    order = sorted(range(len(tasks)), key=lambda index: -cost(tasks[index]))
    own: dict[int, Any] = {}

    def succeeds(index: int) -> bool:
        own[index] = _attempt(lambda: function(tasks[index]))
        return not isinstance(own[index], PycoreError)

    if world is None or world.rank == 0:
        with Progress(label) as progress:
            dispatch.lead(world, order, succeeds, progress)
    else:
        dispatch.follow(world, order, succeeds)

    outcomes = {index: outcome for part in from_each(own) for index, outcome in part.items()}
    return [_unless_failed(outcomes[index]) for index in sorted(outcomes)]


def fail(report: Callable[[], object], status: int, *, patience_seconds: float = 0.0) -> NoReturn:
    """End all ranks. If all fail within the patience, rank 0 reports. Otherwise this rank does."""
    world = communicator.world_if_started()
    if world is None:
        report()
        raise SystemExit(status)

    together = completes(world.failures.Ibarrier(), patience_seconds)
    if not together or world.rank == 0:
        report()
    if not together:
        world.failures.Abort(status)
    raise SystemExit(status)


def _attempt(function: Callable[[], Result]) -> Result | PycoreError:
    try:
        return function()
    except PycoreError as error:
        return error


def _unless_failed(outcome: Result | PycoreError) -> Result:
    if isinstance(outcome, PycoreError):
        raise outcome
    return outcome
