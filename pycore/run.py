"""The command line: mpirun python -m pycore.run config.yaml"""

import argparse
import logging
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pycore.config.file import load_config
from pycore.dipole import NotConverged
from pycore.errors import ConvergenceError, InputError, PycoreError
from pycore.job import Job
from pycore.output import bianchi_tables, dipole_tables, source_tables
from pycore.output.folder import check_folder, write_results
from pycore.runtime import ranks
from pycore.runtime.progress import log
from pycore.runtime.threads import thread_count


def run(config_path: Path, output: Path | None, *, force: bool, check: bool) -> None:
    ranks.start()
    config = load_config(config_path)
    folder = output or config.output
    if folder is None:
        raise InputError("no output folder: set output in the config, or pass --output")
    ranks.on_root(lambda: check_folder(folder, force=force))
    job = Job.load(config)
    if ranks.is_root():
        print(f"{job.plan()}\nRanks: {ranks.size()}, threads each: {thread_count()}", flush=True)
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
    if check:
        return
    analyses: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {
        "sources": (job.search_sources, source_tables.print_results),
        "dipole": (job.infer_dipole, dipole_tables.print_results),
        "bianchi": (job.infer_bianchi, bianchi_tables.print_results),
    }
    results, failures = {}, {}
    for name, (analyse, print_results) in analyses.items():
        try:
            results[name] = analyse()
        except PycoreError as error:  # the other analyses' results are still worth having
            failures[name] = error
        if results.get(name) and ranks.is_root():
            print()
            print_results(results[name])
    if any(results.values()):
        settings, failed = config.model_dump(mode="json"), {name: str(error) for name, error in failures.items()}
        write_results(folder, job.observation, **results, settings=settings, failures=failed, force=force)
        if ranks.is_root():
            print(f"The figures (*.png), summary.json and the tables are in {folder}")
    if failures:
        raise next(iter(failures.values()))
    if results["dipole"] and results["dipole"].shortfalls:
        raise NotConverged(results["dipole"])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pycore.run", description="Test a CMB map for sources, modulation and rotation."
    )
    parser.add_argument("config", type=Path, help="a YAML file; paths in it are relative to its folder")
    parser.add_argument("--output", type=Path, metavar="DIR", help="in place of the config's output folder")
    parser.add_argument("--force", action="store_true", help="replace an earlier run's results")
    parser.add_argument("--check", action="store_true", help="check the config and the inputs, print the plan and stop")
    options = parser.parse_args(arguments)
    try:
        run(options.config, options.output, force=options.force, check=options.check)
    except PycoreError as error:
        line = "pycore: " + " ".join(str(error).split())
        status = 3 if isinstance(error, ConvergenceError) else 2
        ranks.fail(lambda: print(line, file=sys.stderr, flush=True), status, patience_seconds=10)
    except MemoryError:
        ranks.fail(lambda: print("pycore: out of memory", file=sys.stderr, flush=True), 1)
    except KeyboardInterrupt:
        ranks.fail(lambda: print("pycore: interrupted", file=sys.stderr, flush=True), 130)
    except Exception:
        ranks.fail(traceback.print_exc, 1)


if __name__ == "__main__":
    main()
