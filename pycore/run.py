"""The command line: mpirun python -m pycore.run config.yaml"""

import argparse
import gc
import os
import signal
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from pycore.errors import ConvergenceError, Crash, InputError, PycoreError
from pycore.execution import Executor, Invocation, Order, tell
from pycore.inputs.config import Config, config_of, read_tree
from pycore.output.folder import Mode
from pycore.output.provenance import code_identity
from pycore.output.run import REPORT
from pycore.plan import describe
from pycore.runtime import progress, ranks, screen
from pycore.study.runner import Study
from pycore.study.variations import is_study, variations_of

# The launcher kills all ranks once one ends, so the others let rank 0 have its say.
GRACE_SECONDS = 5.0
# How long a rank that has met a user's mistake waits for the others to meet it too.
PATIENCE_SECONDS = 10.0

STATUS_CRASHED = 1
STATUS_BAD_INPUT = 2
STATUS_NOT_CONVERGED = 3
# The shell's convention: this plus the signal's number.
STATUS_SIGNALLED = 128


class Command:
    """One run of the command. Every MPI rank makes one, and only rank 0 prints and writes."""

    def __init__(self, *, owns_process: bool) -> None:
        self._executor = Executor(self._on_lost, owns_process=owns_process)

    def run(self, config_path: Path, output: Path | None, mode: Mode, *, check: bool) -> None:
        """Check all that can be checked and print the plan. Then, unless `check`, do the work."""
        # At once, or the files might no longer be those that were imported.
        invocation = Invocation(config_path, mode, check, code=ranks.on_root(code_identity))
        tree = read_tree(config_path)
        if not is_study(tree):
            config = config_of(tree, config_path)
            self._run_one(Order(config, _folder(config, output), invocation), check=check)
            return

        variations = variations_of(tree, config_path)
        study = Study(variations, _folder(variations[0].config, output), invocation)
        study.check()
        if not check:
            study.run(self._executor)

    def on_signal(self, number: int, _frame: Any) -> NoReturn:
        """End at once, since MultiNest would swallow an exception. Finished pieces are on disk."""
        status = STATUS_SIGNALLED + number
        if not ranks.is_root():
            time.sleep(GRACE_SECONDS)
            os._exit(status)

        reason = f"stopped by {signal.Signals(number).name}"
        if self._executor.has_begun:
            reason += "; finished work is saved, and --resume continues it"
        self._stop(reason, status)

    def _run_one(self, order: Order, *, check: bool) -> None:
        job = order.load(known_hashes={})
        job.screen()
        ranks.on_root(lambda: tell(describe(job)))
        job.check()
        tell(*order.resumption_notes())
        if check:
            return

        results_path, error = self._executor.execute(order, job)
        if results_path is not None:
            report = results_path / REPORT
            tell(f"Open {report}. The figures, the tables and summary.json are beside it.")
        if error is not None:
            raise error

    def _on_lost(self, folder: Path) -> NoReturn:
        self._stop(f"lost its lock on the output folder {folder}", STATUS_BAD_INPUT)

    def _stop(self, reason: str, status: int) -> NoReturn:
        try:
            self._executor.release()
            progress.erase_bar()
            # Unbuffered, since a signal may come in the middle of another write.
            os.write(2, f"pycore: {reason}\n".encode(errors="backslashreplace"))
        finally:
            os._exit(status)


def _folder(config: Config, output: Path | None) -> Path:
    folder = output or config.output
    if folder is None:
        raise InputError("no output folder: set output in the config, or pass --output")
    return folder


def _status(error: PycoreError) -> int:
    if isinstance(error, Crash):
        return STATUS_CRASHED
    return STATUS_NOT_CONVERGED if isinstance(error, ConvergenceError) else STATUS_BAD_INPUT


def _parser() -> argparse.ArgumentParser:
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
    return parser


def _mode(options: argparse.Namespace) -> Mode:
    if options.resume:
        return "resume"
    return "force" if options.force else "new"


def _fail(message: str, status: int, patience_seconds: float = 0.0) -> NoReturn:
    ranks.fail(lambda: screen.complain(message), status, patience_seconds=patience_seconds)


def main(arguments: list[str] | None = None, *, owns_process: bool = False) -> None:
    """Run the command with these arguments, or with those of the process.

    Only if it `owns_process` does it tune the memory allocator, which cannot be undone.
    """
    screen.allow_any_encoding()
    options = _parser().parse_args(arguments)
    command = Command(owns_process=owns_process)
    try:
        ranks.start()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, command.on_signal)
        command.run(options.config, options.output, _mode(options), check=options.check)
    except PycoreError as error:
        _fail("pycore: " + " ".join(str(error).split()), _status(error), PATIENCE_SECONDS)
    except MemoryError:
        _fail("pycore: out of memory", STATUS_CRASHED)
    except Exception:
        _fail(traceback.format_exc().rstrip(), STATUS_CRASHED)


if __name__ == "__main__":
    # The collector would walk through all the modules again and again, and once more on exit.
    gc.freeze()
    main(owns_process=True)
    gc.freeze()
