import json
import os
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pycore import InputError, open_run
from pycore.runtime import communicator, likeness, ranks
from tests.skies import make_sky

PRELUDE = """
import json, os, time
from pycore import InputError
from pycore.runtime import ranks
ranks.start()
"""


def test_costliest_first_and_results_in_order():
    started = []

    def negate(task):
        started.append(task)
        return -task

    assert ranks.map_tasks(negate, [1, 3, 2], label="", cost=float) == [-1, -3, -2]
    assert started == [3, 2, 1]


def test_an_error_stops_the_remaining_tasks():
    started = []

    def fail(task):
        started.append(task)
        raise InputError("bad")

    with pytest.raises(InputError, match="bad"):
        ranks.map_tasks(fail, [1, 2], label="")
    assert started == [1]


def test_import_does_not_start_mpi(python):
    done = python("-c", "import sys, pycore.run; sys.exit('mpi4py.MPI' in sys.modules)")
    assert done.returncode == 0


def test_tasks_reach_a_free_rank_while_rank_zero_is_busy(python, tmp_path):
    script = f"""
def work(task):
    if ranks.is_root():  # stays busy until the other rank has done all the rest
        while len(os.listdir({str(tmp_path)!r})) < 7:
            time.sleep(0.01)
    else:
        time.sleep(0.1)
        open(os.path.join({str(tmp_path)!r}, str(task)), "w").close()
    return task, ranks.is_root()
results = ranks.map_tasks(work, range(8), label="")
if not ranks.is_root():
    print(json.dumps(results))
"""
    done = python("-c", PRELUDE + script, ranks=2)
    tasks, on_root = zip(*json.loads(done.stdout), strict=True)
    assert tasks == tuple(range(8))
    assert sum(on_root) == 1


def test_a_failure_on_one_rank_ends_all(python):
    script = """
if ranks.is_root():
    time.sleep(300)
ranks.fail(lambda: print('once', flush=True), 3)
"""
    done = python("-c", PRELUDE + script, ranks=2)
    assert done.returncode != 0
    assert done.stdout.count("once") == 1


def test_ranks_divide_the_cores(python):
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    script = """
from pycore.runtime import threads
if ranks.is_root():
    print(threads.thread_count(), len(threads.usable_cores()))
"""
    done = python("-c", PRELUDE + script, ranks=2, env=environment)
    count, cores = map(int, done.stdout.split())
    assert count == max(1, cores // 2)


def test_unlike_inputs_are_refused_on_all_ranks_unless_each_works_alone(python, tmp_path):
    script = f"""
import pycore
from tests.skies import make_sky
rank = int(not ranks.is_root())
sky = make_sky(8)
rounded = sky.with_data(sky.data * (1 + 1e-12 * rank))
own = make_sky(8, seed=rank)
lines = []
for inputs in [
    dict(observation=rounded, seed=1, models=[pycore.sources.bubble()]),
    dict(observation=own),
    dict(observation=sky, seed=rank),
    dict(settings=pycore.dipole.DipoleSettings(lmax=10 + rank)),
]:
    try:
        lines.append(ranks.require_alike(**inputs))
    except InputError as error:
        lines.append(str(error).split(" differs between ranks 0 and 1")[0])
with pycore.each_rank_alone():
    for _ in range(1 + rank):
        ranks.require_alike(observation=own)
        assert ranks.map_tasks(lambda task: rank, range(3), label="") == [rank] * 3
    pycore.write_results({str(tmp_path)!r} + f"/{{rank}}", own, settings={{"lines": lines}})
assert ranks.size() == 2
"""
    done = python("-c", PRELUDE + script, ranks=2)
    assert done.returncode == 0, done.stderr
    for rank in 0, 1:
        run = open_run(tmp_path / str(rank))
        assert run.summary["settings"]["lines"] == [
            None,
            "observation.data",
            "seed",
            "settings.lmax",
        ]
        np.testing.assert_allclose(run.observation.data, make_sky(8, seed=rank).data)


def test_rounding_passes_and_the_smallest_real_difference_does_not():
    sky = make_sky(32)
    kept = np.flatnonzero(sky.mask)[500:502]

    def unlike(**changes):
        return likeness.first_unlike(
            likeness.sketch({"sky": sky}), likeness.sketch({"sky": replace(sky, **changes)})
        )

    def edited(array, places, values):
        array = array.copy()
        array[places] = values
        return array

    assert unlike(data=sky.data.astype(np.float32).astype(float)) is None
    assert unlike(data=edited(sky.data, kept[0], sky.data[kept[0]] + 0.01)) == "sky.data"
    assert unlike(data=edited(sky.data, kept, sky.data[kept[::-1]])) == "sky.data"
    assert unlike(mask=edited(sky.mask, kept[0], False)) == "sky.mask"
    louder = replace(sky.noise, variance=sky.noise.variance * 1.0001)
    assert unlike(noise=louder) == "sky.noise.variance"
    assert unlike(spectrum=edited(sky.spectrum, 2000, sky.spectrum[2000] * 1.001)) == "sky.spectrum"
    assert unlike(frame="ecliptic") == "sky.frame"


@pytest.fixture
def launched(monkeypatch):
    """Starts with the variables, as if MPI saw this process alone. Says whether MPI was asked."""

    def start(variables):
        asked = []
        world = SimpleNamespace(Get_size=lambda: asked.append(True) or 1)
        monkeypatch.setitem(
            sys.modules, "mpi4py", SimpleNamespace(MPI=SimpleNamespace(COMM_WORLD=world))
        )
        monkeypatch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))
        communicator._connect.__wrapped__()
        return bool(asked)

    return start


@pytest.mark.parametrize(
    ("variables", "starts_mpi"),
    [
        ("", False),
        ("PMI_SIZE=1 PMI_RANK=0 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1", False),
        ("SLURM_STEP_NUM_TASKS=4 OMPI_COMM_WORLD_SIZE=1", False),
        ("PMI_SIZE=", False),
        ("PMI_ID=0", True),
        ("PMI_SIZE=1 PALS_RANKID=0", True),
        ("PMIX_RANK=0", True),
    ],
)
def test_mpi_starts_if_there_may_be_other_ranks(launched, variables, starts_mpi):
    assert launched(variables) == starts_mpi


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ("PMI_SIZE=1 OMPI_COMM_WORLD_SIZE=4", r"OMPI_COMM_WORLD_SIZE=4\).*different MPIs"),
        ("PALS_RANKID=1", "different MPIs"),
        ("PMI_ID=0 MPI_LOCALNRANKS=2", "different MPIs"),
        ("SLURM_STEP_NUM_TASKS=4", "--mpi="),
        ("PMI_SIZE=1 SLURM_STEP_NUM_TASKS=4", "--mpi="),
    ],
)
def test_ranks_that_mpi_does_not_connect_are_refused(launched, variables, cause):
    with pytest.raises(InputError, match=cause):
        launched(variables)


def test_a_missing_mpi_library_gets_one_line(python, tmp_path):
    environment = os.environ | {"PMI_SIZE": "2", "MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")}
    done = python("-m", "pycore.run", "examples/quickstart.yaml", "--check", env=environment)
    assert done.returncode == 2
    assert done.stderr.startswith("pycore: mpi4py finds no MPI library")
    assert done.stderr.count("\n") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins threads")
@pytest.mark.parametrize(
    ("binding", "first"),
    [({"OMP_PROC_BIND": "true"}, "healpy, scipy.linalg, ducc0"), ({"OMP_PLACES": "threads"}, "os")],
)
def test_binding_openmp_threads_costs_no_cores(python, binding, first):
    script = f"""
import {first}
import os, pycore, camb, ducc0, threadpoolctl
counts = [len(os.sched_getaffinity(int(thread))) for thread in os.listdir("/proc/self/task")]
for library in threadpoolctl.threadpool_info():
    if library["user_api"] == "openmp":
        counts.append(library["num_threads"])
print({{*counts, ducc0.misc.thread_pool_size(), pycore.runtime.threads.thread_count()}})
"""
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    done = python("-c", script, env=environment | binding)
    assert done.stdout.strip() == str({len(os.sched_getaffinity(0))})
