"""What mpirun, srun and their like tell a process through its environment.

One launcher often runs within another, and the outer one's variables are still there. So any of them can start MPI.
"""

import os

SLURM_TASKS = "SLURM_STEP_NUM_TASKS"
MPIRUN_COUNTS = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE")
# Each variable that numbers a rank, and those by which the same launcher counts the ranks.
COUNTS_BY_NUMBER = {
    "PMI_RANK": ("PMI_SIZE",),
    "PMIX_RANK": ("OMPI_COMM_WORLD_SIZE", SLURM_TASKS),
    "PMI_ID": (),
    "PALS_RANKID": (),
}


def may_have_other_ranks() -> bool:
    """False only where MPI need not start, as on a login node."""
    uncounted = any(
        name in os.environ and not _values(*counts) for name, counts in COUNTS_BY_NUMBER.items()
    )
    return uncounted or known_ranks() > 1


def known_ranks() -> int:
    """There are at least this many."""
    return max(_counts().values(), default=1)


def why_unconnected() -> str:
    """For a process that has other ranks, and that MPI sees alone."""
    counts = _counts()
    name = max(counts, key=counts.__getitem__)
    problem = f"started several ranks ({name}={os.environ[name]}) but mpi4py sees 1"
    if counts.get(SLURM_TASKS, 1) > 1:
        return f"srun {problem}: pass srun the --mpi= that suits mpi4py's MPI, such as pmix or pmi2"
    return f"the launcher {problem}: they use different MPIs"


def _counts() -> dict[str, int]:
    """The least number of ranks that each variable implies."""
    # Under an mpirun, Slurm's tasks are its daemons, or the shell that it was typed in.
    counts = (
        _values("PMI_SIZE", *MPIRUN_COUNTS)
        if _values(*MPIRUN_COUNTS)
        else _values(SLURM_TASKS, "PMI_SIZE")
    )
    return counts | {name: number + 1 for name, number in _values(*COUNTS_BY_NUMBER).items()}


def _values(*names: str) -> dict[str, int]:
    return {name: int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()}
