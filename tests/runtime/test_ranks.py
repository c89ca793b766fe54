import json
import os

import pytest

from pycore import InputError
from pycore.runtime import ranks

PRELUDE = "import json, os, time; from pycore import InputError; from pycore.runtime import ranks; ranks.start()\n"


def test_costliest_first_and_results_in_order():
    started = []
    assert ranks.map_tasks(lambda x: started.append(x) or -x, [1, 3, 2], label="", cost=float) == [-1, -3, -2]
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
    assert python("-c", "import sys, pycore.run; sys.exit('mpi4py.MPI' in sys.modules)").returncode == 0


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
    tasks, on_root = zip(*json.loads(python("-c", PRELUDE + script, ranks=2).stdout), strict=True)
    assert tasks == tuple(range(8))
    assert sum(on_root) == 1


def test_a_failure_on_one_rank_ends_all(python):
    script = "time.sleep(300) if ranks.is_root() else ranks.fail(lambda: print('once', flush=True), 3)"
    done = python("-c", PRELUDE + script, ranks=2)
    assert done.returncode != 0
    assert done.stdout.count("once") == 1


def test_ranks_share_the_cores(python):
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    script = "from pycore.runtime.threads import *\nif ranks.is_root(): print(thread_count(), len(usable_cores()))"
    count, cores = map(int, python("-c", PRELUDE + script, ranks=2, env=environment).stdout.split())
    assert count == max(1, cores // 2)
