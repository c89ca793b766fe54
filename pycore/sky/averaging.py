"""Coarser pixels, by averaging the kept ones.

Nothing spreads from under the mask, and white noise stays white.
"""

import ducc0
import healpy
import numpy as np

from pycore.arrays import Flags, Indices, Real
from pycore.sky import windows
from pycore.sky.geometry import in_chunks
from pycore.sky.harmonics import mode_density
from pycore.sky.instrument import Instrument

# The shape of a partly masked pixel is resolved into at most so many cells along each side.
MOST_CELLS_PER_SIDE = 8


def child_pixels(fine_nside: int, nside: int) -> Indices:
    """A row for each RING pixel at `nside`, holding the RING pixels within it in NESTED order."""
    count = (fine_nside // nside) ** 2
    fine_grid = ducc0.healpix.Healpix_Base(fine_nside, "NEST")
    parents = healpy.ring2nest(nside, np.arange(12 * nside**2))

    children = np.empty((parents.size, count), np.int32)
    start = 0
    for rows in in_chunks(children):
        nested = parents[start : start + len(rows), None] * count + np.arange(count)
        rows[:] = fine_grid.nest2ring(nested)
        start += len(rows)
    return children


class Averager:
    """Makes an instrument's maps, which are zero where masked, into `averaged_instrument`'s."""

    def __init__(self, instrument: Instrument, nside: int) -> None:
        self._children = child_pixels(instrument.nside, nside)
        self._counts, self._keep = _kept_counts(instrument.mask[self._children])

    def __call__(self, pixels: Real) -> Real:
        sums = np.concatenate([pixels[rows].sum(axis=1) for rows in in_chunks(self._children)])
        return np.where(self._keep, sums / self._counts, 0.0)


def averaged_pixels(instrument: Instrument, pixels: Real, nside: int) -> Real:
    """A map that is zero where masked, as `averaged_instrument` sees it."""
    return pixels if nside >= instrument.nside else Averager(instrument, nside)(pixels)


def averaged_instrument(instrument: Instrument, nside: int) -> Instrument:
    """The instrument at a lower `nside`. A pixel is kept if at least half of it was."""
    children = child_pixels(instrument.nside, nside)
    kept = instrument.mask[children]
    counts, keep = _kept_counts(kept)
    noise = instrument.noise.degraded(children, keep, instrument.unresolved_variance)

    # Averaging point samples applies the coarse pixel's window less the fine one's.
    fine_window = windows.pixel_window(instrument.nside, instrument.lmax)
    beam = instrument.transfer / fine_window
    correlated = instrument.correlated_spectrum / fine_window**2

    partial = keep & (counts < kept.shape[1])
    if partial.any():
        sampling = np.zeros(keep.size)
        power = instrument.spectrum[: instrument.lmax + 1] * beam**2 + correlated
        sampling[partial] = _sampling_variance(instrument.nside, power, kept[partial], nside)
        noise = noise.plus(sampling)

    correlated *= windows.pixel_window(nside, instrument.lmax) ** 2
    return Instrument(
        mask=keep,
        noise=noise,
        beam=beam,
        spectrum=instrument.spectrum[: instrument.lmax + 1],
        pixel_window=True,
        frame=instrument.frame,
        noise_spectrum=correlated if instrument.noise_spectrum.size else instrument.noise_spectrum,
        templates=_averaged_templates(instrument, nside),
        template_names=instrument.template_names,
    )


def _averaged_templates(instrument: Instrument, nside: int) -> Real:
    if not instrument.template_names:
        return instrument.templates
    average = Averager(instrument, nside)
    return np.array([average(template * instrument.mask) for template in instrument.templates])


def _kept_counts(kept: Flags) -> tuple[Indices, Flags]:
    """Each coarse pixel's number of kept children, at least 1; and whether they are half of it."""
    counts = np.maximum(kept.sum(axis=1), 1)
    return counts, 2 * counts >= kept.shape[1]


def _sampling_variance(fine_nside: int, spectrum: Real, kept: Flags, nside: int) -> Real:
    """How far a field's mean over the kept part of a pixel strays from its mean over the whole.

    It is in µK² for each row of `kept` [coarse pixel, child], and takes the pixels as square. The
    field's `spectrum` is in µK², with no pixel window.
    """
    cells = min(fine_nside // nside, MOST_CELLS_PER_SIDE)
    kept_in_cell = kept.reshape(len(kept), cells**2, -1).sum(axis=2)
    # Each cell's weight in the mean over the kept part, less its weight in that over the whole.
    contrast = kept_in_cell / kept_in_cell.sum(axis=1, keepdims=True) - 1 / cells**2

    x, y, _ = healpy.pix2xyf(cells, np.arange(cells**2), nest=True)
    angles = np.hypot(x[:, None] - x, y[:, None] - y) * healpy.nside2resol(nside * cells)

    lmax = spectrum.size - 1
    power = spectrum * windows.pixel_window(nside * cells, lmax) ** 2
    covariance = np.polynomial.legendre.legval(np.cos(angles), mode_density(lmax) * power)
    return np.sum(contrast @ covariance * contrast, axis=1)
