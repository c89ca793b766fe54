"""The command line: mpirun python -m pycore.run config.yaml"""

import argparse
import logging
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from pycore.contract import NotConverged, Result
from pycore.contract.result import shortfalls_of
from pycore.errors import ConvergenceError, InputError, PycoreError
from pycore.inputs.config import Config, load_config
from pycore.job import Job
from pycore.output.folder import Mode
from pycore.output.manifest import Manifest
from pycore.output.provenance import InputFiles, code_identity, dotted, is_section
from pycore.output.run import REPORT, Run, planned_files
from pycore.output.run_folder import Request, RunFolder
from pycore.output.stored_run import publish
from pycore.plan import describe
from pycore.runtime import checkpoint, ranks
from pycore.runtime.progress import log

# The launcher kills all ranks once one ends, so the others let rank 0 have its say.
GRACE_SECONDS = 5.0


class Command:
    def __init__(self) -> None:
        self._output: RunFolder | None = None

    def run(self, config_path: Path, output: Path | None, mode: Mode, *, check: bool) -> None:
        code = ranks.on_root(
            code_identity
        )  # at once, or the files might no longer be those that were imported
        config = load_config(config_path)
        if (folder := output or config.output) is None:
            raise InputError("no output folder: set output in the config, or pass --output")
        ranks.require_alike(config=_without_paths(config), output=folder, mode=mode, check=check)
        inputs = InputFiles(config)
        request = Request(
            folder.absolute(),
            mode,
            planned_files(config),
            [config_path.absolute(), *inputs.paths.values()],
        )
        ranks.on_root(request.check)
        job = Job.load(config)
        hashes = ranks.on_root(inputs.hashes)
        inputs.require_unchanged()  # each rank has read them for itself
        job.require_alike()
        ranks.on_root(lambda: print(describe(job), flush=True))
        job.check()
        manifest = Manifest.of(config, hashes, code)
        ranks.on_root(lambda: _tell(request.resumption(manifest).notes))
        if check:
            return
        if ranks.is_root():
            log.addHandler(logging.StreamHandler())
            log.setLevel(logging.INFO)
        try:
            with checkpoint.kept_at(
                ranks.on_root(lambda: self._claim(request).open_checkpoint(manifest))
            ):
                self._analyse(job, hashes)
        finally:
            self._release()

    def on_signal(self, number: int, _frame: Any) -> NoReturn:
        """Each finished piece is on the disk already. An exception could be swallowed, by MultiNest for one."""
        if not ranks.is_root():
            time.sleep(GRACE_SECONDS)
            os._exit(128 + number)
        advice = "; finished work is saved, and --resume continues it" if self._output else ""
        self._stop(f"stopped by {signal.Signals(number).name}{advice}", 128 + number)

    def _analyse(self, job: Job, hashes: dict[str, str]) -> None:
        results: dict[str, Result] = {}
        failures: dict[str, PycoreError] = {}
        for step in job.steps:
            try:
                results[step] = job.run(step)
            except PycoreError as error:  # the other analyses' results are still worth having
                failures[step] = error
                continue
            if ranks.is_root():
                print(f"\n{results[step]}\n", flush=True)
        if results:
            ranks.on_root(lambda: self._publish(job, hashes, results, failures))
        if failures:
            raise next(iter(failures.values()))
        for name, result in results.items():
            if shortfalls_of(result):
                raise NotConverged(name, result)

    def _publish(
        self,
        job: Job,
        hashes: dict[str, str],
        results: dict[str, Result],
        failures: dict[str, PycoreError],
    ) -> None:
        assert self._output is not None
        record = {
            "failures": {name: str(error) for name, error in failures.items()},
            "seed": job.config.seed,
            "settings": job.config.model_dump(mode="json"),
            "input_sha256": hashes,
        }
        publish(self._output, Run(job.observation, results, record))
        _tell(self._output.notes)
        print(
            f"Open {self._output.results_path / REPORT}. The figures, the tables and summary.json are beside it."
        )

    def _claim(self, request: Request) -> RunFolder:
        lost = f"lost its lock on the output folder {request.folder}"
        self._output = RunFolder(request, on_lost=lambda: self._stop(lost, 2))
        return self._output

    def _release(self) -> None:
        if self._output is not None:
            self._output.release()

    def _stop(self, reason: str, status: int) -> NoReturn:
        self._release()
        try:
            os.write(2, f"pycore: {reason}\n".encode())
        finally:
            os._exit(status)


def _without_paths(config: Config) -> dict[str, Any]:
    """A rank may read its own copy of a file: what the files hold is compared once they are read."""
    settings = dotted(config.model_dump(exclude={"output"}))
    return {
        key: "a file" if isinstance(value, Path) else value
        for key, value in settings
        if not is_section(value)
    }


def _tell(notes: list[str]) -> None:
    for note in notes:
        print(note, flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pycore.run",
        description="Test a CMB map for departures from an isotropic Gaussian sky.",
    )
    parser.add_argument(
        "config", type=Path, help="a YAML file; paths in it are relative to its folder"
    )
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="in place of the config's output folder"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--resume", action="store_true", help="continue the run in the output folder, or start one"
    )
    modes.add_argument(
        "--force", action="store_true", help="start afresh, and replace an earlier run's results"
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="check the config and the inputs, print the plan and stop",
    )
    options, command = parser.parse_args(arguments), Command()
    mode: Mode = "resume" if options.resume else "force" if options.force else "new"
    try:
        ranks.start()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, command.on_signal)
        command.run(options.config, options.output, mode, check=options.check)
    except PycoreError as error:
        line = "pycore: " + " ".join(str(error).split())
        status = 3 if isinstance(error, ConvergenceError) else 2
        ranks.fail(lambda: print(line, file=sys.stderr, flush=True), status, patience_seconds=10)
    except MemoryError:
        ranks.fail(lambda: print("pycore: out of memory", file=sys.stderr, flush=True), 1)
    except Exception:
        ranks.fail(traceback.print_exc, 1)


if __name__ == "__main__":
    main()
