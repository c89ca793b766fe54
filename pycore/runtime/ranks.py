"""Work shared among MPI ranks. With one rank, each of these simply does the work."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

from pycore.errors import InputError, PycoreError
from pycore.runtime import communicator, likeness
from pycore.runtime.communicator import World
from pycore.runtime.progress import Progress, log

Task = TypeVar("Task")
Result = TypeVar("Result")

# A blocking MPI call would take a core while it waits.
POLL_SECONDS = 0.002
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
    if not _completes(arrival, SILENT_WAIT_SECONDS):
        log.warning(
            "pycore: rank %d is waiting for the others: every rank must make this call", world.rank
        )
        arrival.Wait()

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


def is_root() -> bool:
    """Whether this is rank 0, or works alone."""
    return communicator.is_root()


def on_root(function: Callable[[], Result]) -> Result:
    """Run on rank 0 alone, and give every rank its result or its PycoreError."""
    world = communicator.world()
    if world is None:
        return function()
    outcome = _attempt(function) if world.rank == 0 else None
    return _unless_failed(world.work.bcast(outcome))


def from_root(value: Result) -> Result:
    """Rank 0's value, for a choice that unlike processors' rounding must not split the ranks on."""
    return on_root(lambda: value)


def from_each(value: Result) -> list[Result]:
    """Every rank's value, on every rank."""
    world = communicator.world()
    return [value] if world is None else world.work.allgather(value)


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

    Each task goes to the rank that falls free. A PycoreError in one is raised on all ranks.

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

    def attempt(index: int) -> Any:
        return _attempt(lambda: function(tasks[index]))

    outcomes: dict[int, Any] = {}
    if world is None or world.rank == 0:
        order = sorted(range(len(tasks)), key=lambda index: -cost(tasks[index]))
        with Progress(label) as progress:
            outcomes = _lead(world, _Queue(order, progress), attempt)
    else:
        _follow(world, attempt)

    if world is not None:
        outcomes = world.work.bcast(outcomes)
    return [_unless_failed(outcomes[index]) for index in sorted(outcomes)]


def fail(report: Callable[[], object], status: int, *, patience_seconds: float = 0.0) -> NoReturn:
    """End all ranks. If all fail within the patience, rank 0 reports. Otherwise this rank does."""
    world = communicator.world_if_started()
    if world is None:
        report()
        raise SystemExit(status)

    together = _completes(world.failures.Ibarrier(), patience_seconds)
    if not together or world.rank == 0:
        report()
    if not together:
        world.failures.Abort(status)
    raise SystemExit(status)


class _Queue:
    """Rank 0's list of the tasks that wait and of those that are done. Two threads use it."""

    def __init__(self, order: Sequence[int], progress: Progress) -> None:
        self.outcomes: dict[int, Any] = {}
        self._waiting = deque(order)
        self._total = len(order)
        self._progress = progress

    def take(self) -> int | None:
        with suppress(IndexError):  # a test for emptiness would race with the other thread
            return self._waiting.popleft()
        return None

    def record(self, index: int, outcome: Any) -> None:
        self.outcomes[index] = outcome
        if isinstance(outcome, PycoreError):
            self._waiting.clear()
        done = len(self.outcomes)
        self._progress.update(done / self._total, note=f"{done} of {self._total}")


def _lead(world: World | None, queue: _Queue, attempt: Callable[[int], Any]) -> dict[int, Any]:
    """Rank 0 works, while a second thread hands tasks to the others."""
    # No `with`: after a crash it would wait for the other ranks to finish all the tasks.
    pool = ThreadPoolExecutor(1)
    serving = None if world is None else pool.submit(_serve, world, queue)
    for index in iter(queue.take, None):
        queue.record(index, attempt(index))
    if serving is not None:
        serving.result()
    pool.shutdown()
    return queue.outcomes


def _serve(world: World, queue: _Queue) -> None:
    from mpi4py import MPI

    status = MPI.Status()
    working = world.size - 1
    while working:
        message = world.work.improbe(status=status)
        if message is None:
            time.sleep(POLL_SECONDS)
            continue

        finished = message.recv()
        if finished is not None:
            queue.record(*finished)
        index = queue.take()
        world.work.send(index, dest=status.Get_source())
        if index is None:
            working -= 1


def _follow(world: World, attempt: Callable[[int], Any]) -> None:
    """Each message to rank 0 returns an outcome, if there is one, and asks for a task."""
    world.work.send(None, dest=0)
    while (index := world.work.recv(source=0)) is not None:
        world.work.send((index, attempt(index)), dest=0)


def _attempt(function: Callable[[], Result]) -> Result | PycoreError:
    try:
        return function()
    except PycoreError as error:
        return error


def _unless_failed(outcome: Result | PycoreError) -> Result:
    if isinstance(outcome, PycoreError):
        raise outcome
    return outcome


def _completes(request: Any, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not request.Test():
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
