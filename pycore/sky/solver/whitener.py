"""The rows of a sparse factor: how wide they need to be, and their weights."""

import numpy as np

from pycore.arrays import Indices, Real
from pycore.errors import InputError
from pycore.runtime.threads import thread_count
from pycore.sky.geometry import GOLDEN_RATIO
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.radial_table import radial_table
from pycore.sky.solver.stages import Groups, Stage
from pycore_kernels import sparse_factor
from pycore_kernels.sparse_factor import MAX_WIDTH, ROWS, WIDTH_STEP

# The variance of a constant that is added to the sky, over a pixel's. It is as good as infinite.
OFFSET_VARIANCE = 1e3
# Narrower rows would not reach all round their group.
LEAST_WIDTH = 32
# A stage that holds all the pixels is widened while the next steps would add this much to the log
# of a diagonal weight. That gain is the fall in the Kullback–Leibler divergence for each pixel.
WORTHWHILE_GAIN = 1.5e-3
# That is for the usual count of pixels. It grows as the root of the count, from a few up, since
# memory and the time to build then matter more.
USUAL_PIXELS = 150_000
FEW_PIXELS = 40_000
# Pixels lie in shells, so the gain from a single step is erratic.
STEPS_AHEAD = 2
# The groups of each pass on which widths are tried.
SAMPLE_SIZE = 16


class Whitener:
    """Works out a factor's rows, for these RING pixels of an instrument and their centres."""

    def __init__(self, instrument: Instrument, pixels: Indices, directions: Real) -> None:
        # The monopole and dipole are projected out anyway, so they may have any variance.
        spectrum = instrument.smooth_spectrum
        spectrum[:FIRST_MULTIPOLE] = spectrum[FIRST_MULTIPOLE]
        self._table = radial_table(spectrum)
        pixel_variance = instrument.smooth_variance + instrument.typical_white_variance
        self._table[:, 0] += OFFSET_VARIANCE * pixel_variance

        self._variance = instrument.white_variance[pixels]
        self._directions = directions

    def fill(self, stage: Stage, cells: Indices, groups: Groups) -> Real:
        """Fill the groups of these cells. Returns each one's sum of log diagonal weights."""
        counts = stage.choose_columns(cells, groups)
        precisions = np.empty(cells.size)
        sparse_factor.fill_weights(
            self._table,
            self._variance,
            self._directions,
            counts,
            groups,
            precisions,
            thread_count(),
        )
        if np.isnan(precisions).any():
            least_rms = np.sqrt(self._variance.min())
            raise InputError(
                f"a noise rms of {least_rms:.1g} uK is too low to keep the covariance regular"
            )
        return precisions

    def widths(self, stage: Stage) -> Indices:
        """The number of columns for each of the stage's groups."""
        pixel_count = len(self._directions)
        # A coarse stage costs little, and its errors slow a solve as much as any.
        share = ROWS * stage.cells.size / pixel_count
        worthwhile = WORTHWHILE_GAIN * share * np.sqrt(max(pixel_count, FEW_PIXELS) / USUAL_PIXELS)

        widths = np.empty(stage.cells.size, int)
        for each in np.unique(stage.passes):
            is_in_pass = stage.passes == each
            widths[is_in_pass] = self._width(stage, stage.cells[is_in_pass], worthwhile)
        return widths

    def _width(self, stage: Stage, cells: Indices, worthwhile: float) -> int:
        """The least width from which a sample of these cells would not gain `worthwhile`."""
        spread = np.arange(SAMPLE_SIZE) * GOLDEN_RATIO % 1
        sample = np.unique(cells[(spread * cells.size).astype(int)])

        precisions = {}
        for width in range(LEAST_WIDTH, MAX_WIDTH + 1, WIDTH_STEP):
            groups = Groups.empty(np.full(sample.size, width))
            precisions[width] = self.fill(stage, sample, groups).mean() / ROWS
            narrower = width - STEPS_AHEAD * WIDTH_STEP
            if narrower in precisions and precisions[width] - precisions[narrower] < worthwhile:
                return narrower
        return MAX_WIDTH
