"""Importing this gives the process back all its cores, before any library counts them.

Asked to bind its threads, an OpenMP runtime pins the main thread to one core as it loads. healpy,
CAMB and the kernels each bring a runtime, so the first to load would leave one core to the others,
and to BLAS and ducc0.
"""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

from threadpoolctl import ThreadpoolController

BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}


def _cores_of_loaded_runtimes() -> set[int]:
    """A runtime's places still name the cores that the process had before it was pinned."""
    cores: set[int] = set()
    for controller in ThreadpoolController().select(user_api="openmp").lib_controllers:
        runtime = controller.dynlib
        for place in range(runtime.omp_get_num_places()):
            numbers = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, numbers)
            cores.update(numbers)
    return cores


def _unpin() -> bool:
    """Whether the process had lost cores."""
    if not hasattr(os, "sched_setaffinity") or BINDING_VARIABLES.isdisjoint(os.environ):
        return False
    # This is for the runtimes yet to load. It overrules the other two variables.
    os.environ["OMP_PROC_BIND"] = "false"

    left = os.sched_getaffinity(0)
    cores = left | _cores_of_loaded_runtimes()
    # Threads that have started since the pinning are on the main thread's core too.
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            if os.sched_getaffinity(int(thread.name)) == left:
                os.sched_setaffinity(int(thread.name), cores)
    return cores != left


WAS_PINNED = _unpin()
