"""All that knows MPI. It starts on first use, and only under a launcher."""

import functools
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

from pycore.errors import InputError, PycoreError
from pycore.runtime import launcher, likeness, threads
from pycore.runtime.progress import Progress, log

Task = TypeVar("Task")
Result = TypeVar("Result")

POLL_SECONDS = 0.002
SILENT_WAIT_SECONDS = 60.0

_alone = False


def _world() -> Any:
    """The ranks that share this one's work, or None if there are no others."""
    return None if _alone else _all_ranks()


@functools.cache
def _all_ranks() -> Any:
    """A private communicator, or None when there is one rank."""
    if not launcher.may_have_other_ranks():
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"mpi4py finds no MPI library ({str(error).splitlines()[0]}): load the site's MPI, or pip install mpich"
        ) from None
    if MPI.COMM_WORLD.Get_size() == 1:
        if launcher.known_ranks() > 1:
            raise InputError(launcher.why_unconnected())
        return None
    if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
        raise InputError(
            "this MPI lacks MPI_THREAD_SERIALIZED, which lets rank 0 hand out tasks while it works"
        )
    world = MPI.COMM_WORLD.Dup()
    cores = threads.usable_cores()
    rivals = sum(
        bool(cores & other) for other in world.Split_type(MPI.COMM_TYPE_SHARED).allgather(cores)
    )
    threads.share_cores(rivals)
    return world


@functools.cache
def _failure_channel() -> Any:
    return _all_ranks() and _all_ranks().Dup()


def start() -> None:
    """Start MPI if there is a launcher, and share each node's cores among its ranks. Every rank must call it."""
    if not _alone:
        _failure_channel()


@contextmanager
def each_rank_alone() -> Iterator[None]:
    """Within the block this rank shares no work and waits for no other: it can analyse and write a sky of its own."""
    global _alone
    # Asking MPI who shares the node would wait for ranks that may never enter the block.
    if not _all_ranks.cache_info().currsize and launcher.known_ranks() > 1:
        threads.share_cores(launcher.known_ranks())
    outer, _alone = _alone, True
    try:
        yield
    finally:
        _alone = outer


def require_alike(**inputs: Any) -> None:
    """Start MPI, and refuse on all ranks unless they hold the same inputs, up to rounding. Every rank must call it."""
    start()
    if not (world := _world()):
        return
    own = likeness.sketch(inputs)
    if not _completes(arrival := world.Ibarrier(), SILENT_WAIT_SECONDS):
        log.warning(
            "pycore: rank %d is waiting for the others: every rank must make this call",
            world.Get_rank(),
        )
        arrival.Wait()
    unlike = likeness.first_unlike(world.bcast(own), own)
    for rank, name in enumerate(world.allgather(unlike)):
        if name is not None:
            raise InputError(
                f"{name} differs between ranks 0 and {rank}, which share one analysis: give all ranks the same, "
                "or, in a script, let each work on its own within `with pycore.each_rank_alone():`"
            )


def size() -> int:
    return _world().Get_size() if _world() else 1


def is_root() -> bool:
    return not _world() or _world().Get_rank() == 0


def on_root(function: Callable[[], Result]) -> Result:
    """Run on rank 0 alone, and give every rank its result or its PycoreError."""
    if not _world():
        return function()
    outcome = _world().bcast(_attempt(function) if is_root() else None)
    if isinstance(outcome, PycoreError):
        raise outcome
    return outcome


def from_root(value: Result) -> Result:
    """Rank 0's value, for a choice that rounding on unlike processors must not let the ranks make differently."""
    return on_root(lambda: value)


def from_each(value: Result) -> list[Result]:
    """Every rank's value, on every rank."""
    return _world().allgather(value) if _world() else [value]


def map_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    label: str,
    cost: Callable[[Task], float] = lambda task: 0.0,
) -> list[Result]:
    """[function(task) for task in tasks] on every rank, each task run by the rank that falls free, costliest first.

    Every rank must call this with the same tasks. A PycoreError in a task is raised on all ranks.
    """
    if not tasks:
        return []
    waiting = deque(sorted(range(len(tasks)), key=lambda index: -cost(tasks[index])))
    outcomes: dict[int, Any] = {}
    world = _world()

    def attempt(index: int) -> Any:
        return _attempt(lambda: function(tasks[index]))

    if is_root():
        progress = Progress(label, len(tasks))

        def record(index: int, outcome: Any) -> None:
            outcomes[index] = outcome
            progress.advance()
            if isinstance(outcome, PycoreError):
                waiting.clear()

        pool = ThreadPoolExecutor(1)
        serving = pool.submit(_serve, world, waiting, record) if world else None
        for index in _drain(waiting):
            record(index, attempt(index))
        if serving:
            serving.result()
        pool.shutdown()
    else:
        world.send(None, dest=0)
        while (index := world.recv(source=0)) is not None:
            world.send((index, attempt(index)), dest=0)

    if world:
        outcomes = world.bcast(outcomes)
    results = [outcomes[index] for index in sorted(outcomes)]
    for result in results:
        if isinstance(result, PycoreError):
            raise result
    return results


def _attempt(function: Callable[[], Result]) -> Result | PycoreError:
    try:
        return function()
    except PycoreError as error:
        return error


def _drain(waiting: deque[int]) -> Iterator[int]:
    with suppress(IndexError):  # two threads pop, so a test for emptiness would race
        while True:
            yield waiting.popleft()


def _serve(world: Any, waiting: deque[int], record: Callable[[int, Any], None]) -> None:
    """Answer the other ranks' requests. It sleeps between polls, since a blocking receive would take a core."""
    from mpi4py import MPI

    status, working = MPI.Status(), world.Get_size() - 1
    while working:
        message = world.improbe(status=status)
        if message is None:
            time.sleep(POLL_SECONDS)
            continue
        if (finished := message.recv()) is not None:
            record(*finished)
        index = next(_drain(waiting), None)
        world.send(index, dest=status.Get_source())
        working -= index is None


def _completes(request: Any, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (done := request.Test()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return done


def fail(report: Callable[[], object], status: int, *, patience_seconds: float = 0.0) -> NoReturn:
    """End all ranks. If they all fail within the patience, rank 0 alone reports; otherwise this rank does."""
    channel = _failure_channel() if _failure_channel.cache_info().currsize else None
    if not channel:
        report()
        raise SystemExit(status)
    together = _completes(channel.Ibarrier(), patience_seconds)
    if not together or is_root():
        report()
    if not together:
        channel.Abort(status)
    raise SystemExit(status)
