"""The loop over null skies: shared among ranks, and saved in pieces.

A sky's values depend on its number alone. So a piece may be of any length, and is known by its
first sky. Each is as long as suits the pace of the last, and a later run follows the same chain.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pycore.anomalies.measure import Measure
from pycore.anomalies.skies.methods import Methods
from pycore.anomalies.skies.provider import BulkSkies
from pycore.arrays import Single
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.runtime.progress import Progress

# A killed run loses about so much work.
PIECE_SECONDS = 20.0
MOST_PIECE_BYTES = 8e6
# A short piece tells the pace only roughly, so the next is at most so many times as long.
MOST_GROWTH = 16
# The ranks wait for each other at the end of a piece, for about half a task.
TASKS_PER_RANK = 64


class Measured(NamedTuple):
    """The null skies' values, in the order of a `MeasureSet`'s descriptions.

    Attributes
    ----------
    statistics : ndarray
        [sky, statistic].
    scan_points : ndarray
        [sky, point], for the first skies only.
    """

    statistics: Single
    scan_points: Single


def measure_skies(
    measures: Sequence[Measure], skies: BulkSkies, count: int, *, scanned: int, key: str, label: str
) -> Measured:
    """The measures' values on the first `count` skies. Every MPI rank calls it.

    Parameters
    ----------
    measures : sequence of Measure
        Each is of the skies' instrument, or of its average in one step.
    skies : BulkSkies
        The library.
    count, scanned : int
        The number of skies, and of those among them that are scanned too.
    key : str
        Names the library in the checkpoint, with any change to its skies.
    label : str
        For the progress bar.
    """
    methods = Methods(measures, skies)
    together = methods.together
    columns = [
        (each.name, each.scan and each.scan.value)
        for each in together.statistics + together.scan_points
    ]
    grid = (skies.instrument.nside, skies.lmax)
    key += "-" + fingerprint({"columns": columns, "grid": grid})

    width = len(together.statistics)
    scanned = min(scanned, count)
    statistics = np.empty((count, width), np.float32)
    scan_points = np.empty((scanned, len(together.scan_points)), np.float32)
    # BLAS has only small products here, and its idle threads would take the kernels' cores.
    with threadpool_limits(1, "blas"), Progress(label) as progress:
        pieces = _Pieces(methods, key, count, progress)
        done = 0
        while done < count:
            scans = done < scanned
            piece = pieces.first_of(range(done, scanned if scans else count), scans)
            rows = slice(done, done + len(piece))
            statistics[rows] = piece[:, :width]
            if scans:
                scan_points[rows] = piece[:, width:]
            done = rows.stop
    return Measured(statistics, scan_points)


class _Pieces:
    """Recalls or computes each piece, on all ranks together."""

    def __init__(self, methods: Methods, key: str, count: int, progress: Progress) -> None:
        self._methods = methods
        self._key = key
        self._count = count
        self._progress = progress
        self._skies_per_rank = 1.0

    def first_of(self, numbers: range, scans: bool) -> Single:
        """[sky, number] for as many of these skies as one piece holds."""
        key = f"{self._key}-{'scanned' if scans else 'plain'}-{numbers.start}"
        piece = checkpoint.remembered_by_all(key, partial(self._computed, numbers, scans))
        self._show(min(numbers.start + len(piece), numbers.stop))
        return piece[: len(numbers)]

    def _computed(self, numbers: range, scans: bool) -> Single:
        method, numbers = self._methods.for_first_of(numbers)

        def task(batch: range) -> Single:
            values = method.values(batch, scans).astype(np.float32)
            self._show(batch.stop)
            return values

        blocks_per_rank = max(1, int(self._skies_per_rank / method.block_length))
        wanted = numbers[: blocks_per_rank * ranks.size() * method.block_length]
        per_task = max(1, blocks_per_rank // TASKS_PER_RANK) * method.block_length
        start = time.monotonic()
        piece = np.vstack(ranks.map_tasks(task, ranks.batches(wanted, per_task), label=None))

        seconds = max(ranks.from_root(time.monotonic() - start), PIECE_SECONDS / MOST_GROWTH)
        growth = min(PIECE_SECONDS / seconds, MOST_PIECE_BYTES / piece.nbytes)
        self._skies_per_rank = growth * len(wanted) / ranks.size()
        return piece

    def _show(self, done: int) -> None:
        self._progress.update(done / self._count, note=f"{done:,} of {self._count:,}")
