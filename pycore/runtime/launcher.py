"""What mpirun, srun and their like tell a process.

One launcher often runs within another, and the outer one's variables are still there. So any of
them can start MPI.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

SLURM_TASKS = "SLURM_STEP_NUM_TASKS"
MPIRUN_COUNTS = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE")
# Each variable that numbers a rank, and those by which the same launcher counts the ranks.
COUNTS_BY_NUMBER = {
    "PMI_RANK": ("PMI_SIZE",),
    "PMIX_RANK": ("OMPI_COMM_WORLD_SIZE", SLURM_TASKS),
    "PMI_ID": (),
    "PALS_RANKID": (),
}
# How the names of the processes start that pass their ranks' standard error on to their own.
MPIRUN_NAMES = ("mpirun", "mpiexec", "prterun", "orterun")
# Between mpirun and a rank there may be a proxy and a wrapper script or two.
GENERATIONS_TO_MPIRUN = 4
STANDARD_ERROR = 2


def may_have_other_ranks() -> bool:
    """False only where MPI need not start, as on a login node."""
    for number, counts in COUNTS_BY_NUMBER.items():
        if number in os.environ and not _values(*counts):
            return True
    return known_ranks() > 1


def known_ranks() -> int:
    """There are at least this many."""
    return max(_counts().values(), default=1)


def is_first_rank() -> bool:
    """Whether the launcher, if there is one, numbers this process 0."""
    return not any(_values(*COUNTS_BY_NUMBER).values())


def why_unconnected() -> str:
    """For a process that has other ranks, and that MPI sees alone."""
    counts = _counts()
    name = max(counts, key=counts.__getitem__)
    problem = f"started several ranks ({name}={os.environ[name]}) but mpi4py sees 1"
    if counts.get(SLURM_TASKS, 1) > 1:
        return f"srun {problem}: pass srun the --mpi= that suits mpi4py's MPI, such as pmix or pmi2"
    return f"the launcher {problem}: they use different MPIs"


def terminal() -> Path | None:
    """The terminal on which mpirun shows this rank's standard error, which is itself a pipe.

    None if there is no such terminal. It can be told only on Linux, and on mpirun's own node.
    """
    if not _values(*COUNTS_BY_NUMBER):
        return None
    with suppress(OSError):
        if not stat.S_ISFIFO(os.fstat(STANDARD_ERROR).st_mode):
            return None
        process = Path("/proc/self")
        for _ in range(GENERATIONS_TO_MPIRUN):
            process = _parent(process)
            if (process / "comm").read_bytes().decode(errors="replace").startswith(MPIRUN_NAMES):
                target = (process / "fd" / str(STANDARD_ERROR)).readlink()
                return target if str(target).startswith(("/dev/pts/", "/dev/tty")) else None
    return None


def _parent(process: Path) -> Path:
    after_name = (process / "stat").read_bytes().rpartition(b")")[2]
    _state, parent_id, *_rest = after_name.split()
    return Path("/proc", parent_id.decode())


def _counts() -> dict[str, int]:
    """The least number of ranks that each variable implies."""
    if _values(*MPIRUN_COUNTS):
        # Under an mpirun, Slurm's tasks are its daemons, or the shell that it was typed in.
        counts = _values("PMI_SIZE", *MPIRUN_COUNTS)
    else:
        counts = _values(SLURM_TASKS, "PMI_SIZE")
    numbers = _values(*COUNTS_BY_NUMBER)
    return counts | {name: number + 1 for name, number in numbers.items()}


def _values(*names: str) -> dict[str, int]:
    return {name: int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()}
