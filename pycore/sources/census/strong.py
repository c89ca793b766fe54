"""The peaks that are too sharp for the grid, fitted together by least squares.

The fits only guide the chain: they say where it needs finer nodes, and what to turn down while it starts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from pycore.arrays import Complex, Real
from pycore.errors import ConvergenceError
from pycore.sky import harmonics
from pycore.sky.geometry import offset, pixel_directions
from pycore.sources.census.seen_templates import Place, SeenTemplates, product
from pycore.sources.model.models import SourceModel

# A peak is fitted if it is this significant, and one node of it holds this much of the one-source Bayes factor.
SHARP, LN_NOTABLE = 4.5, np.log(2e-3)
MOST_FITS, MOST_SWEEPS = 40, 8
# A fit is tried again if a new one shifts its significance by this much, and moves if χ² then falls by this much.
NOTABLE_SHIFT, NOTABLE_GAIN = 0.5, 1.0
# What is left of a fit matters where it raises a peak of this significance, between these correlations.
NOTABLE_PEAK, NEAR_CORRELATIONS = 2.5, (0.15, 0.6)
# The error in q/√F that a fit may leave when it is subtracted, were it this significant.
ACCURACY, VERY_STRONG = 0.1, 100.0


class Template(NamedTuple):
    place: Place
    filtered: Complex
    """At unit amplitude."""


@dataclass(frozen=True)
class StrongSources:
    templates: list[Template]
    overlaps: Real
    """G between them, exactly."""
    amplitudes: Real
    """Free of the prior."""
    residual: Complex
    """The filtered sky with them subtracted."""

    @property
    def roots(self) -> Real:
        return np.sqrt(self.overlaps.diagonal())

    @property
    def significances(self) -> Real:
        return np.abs(self.amplitudes) * self.roots

    def near_correlations(self, model: SourceModel) -> Real:
        """For each fit, how well a template must correlate with it to have a part in explaining it.

        What one source of the prior leaves of a fit is explained by others, which may be quite unlike it.
        """
        left = np.maximum(self.significances - model.amplitude_range[1] * self.roots, 1)
        return np.clip(NOTABLE_PEAK / left, *NEAR_CORRELATIONS)


def fit_strong_sources(instrument: SeenTemplates, filtered: Complex) -> StrongSources:
    """`filtered` is from InverseCovariance.filter, cut at the templates' band limit."""
    fits = StrongSources([], np.empty((0, 0)), np.empty(0), filtered)
    while (peak := _sharpest_peak(instrument, fits.residual)) is not None:
        if len(fits.templates) == MOST_FITS:
            raise ConvergenceError(
                f"over {MOST_FITS} sources of this kind are needed to fit the map's strong features"
            )
        place = _climb(instrument, fits.residual, peak)[0]
        fits = _fit(instrument, filtered, [*fits.templates, _template(instrument, place)])
        fits = _settle(instrument, filtered, fits)
    return fits


def _sharpest_peak(instrument: SeenTemplates, filtered: Complex) -> Place | None:
    grid, highest, place = instrument.grid, LN_NOTABLE, None
    for number, significance, ratios, ln_factor in grid.slices(filtered):
        sharp = np.flatnonzero((np.abs(significance) > SHARP) & (ratios > 0))
        if sharp.size:
            pixel = sharp[np.argmax(ratios[sharp])]
            if (ln_part := ln_factor + np.log(ratios[pixel])) > highest:
                highest = ln_part
                place = Place(
                    pixel_directions(grid.layers[number].nside, pixel),
                    float(grid.sizes_deg[number]),
                )
    return place


def _climb(instrument: SeenTemplates, filtered: Complex, start: Place) -> tuple[Place, float]:
    """The nearest peak of q²/F, and how much higher it is than the start."""
    lmax, metric = instrument.grid.lmax, instrument.metric(start.size_deg)
    filtered = harmonics.truncate(filtered, lmax)

    def moved(step: Real) -> Place:
        direction = offset(
            start.direction, np.hypot(*step[:2]) / metric.per_radian, np.arctan2(*step[:2])
        )
        size = start.size_deg * np.exp(step[2] / metric.per_ln_size)
        return Place(direction, float(np.clip(size, *instrument.model.size_range_deg)))

    def depth(step: Real) -> float:
        place = moved(step)
        information = instrument.rough_information(
            np.array([place.size_deg]), place.direction[None], lmax
        )[0, 0]
        return -(product(instrument.alm(place, lmax), filtered) ** 2) / information

    simplex = 0.2 * np.vstack([np.zeros(3), np.eye(3)])
    # Away from the prior's end, where a step would change nothing.
    simplex[3, 2] *= np.sign(np.mean(instrument.model.size_range_deg) - start.size_deg) or 1
    options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 0.05}
    best = minimize(depth, simplex[0], method="Nelder-Mead", bounds=[(-3, 3)] * 3, options=options)
    return moved(best.x), depth(simplex[0]) - best.fun


def _template(instrument: SeenTemplates, place: Place) -> Template:
    lmax = instrument.sky.lmax
    root = np.sqrt(
        instrument.rough_information(np.array([place.size_deg]), place.direction[None], lmax)[0, 0]
    )
    return Template(
        place,
        instrument.filter(instrument.alm(place, lmax), accuracy=ACCURACY * root / VERY_STRONG),
    )


def _fit(instrument: SeenTemplates, filtered: Complex, templates: list[Template]) -> StrongSources:
    q, overlaps = np.empty(len(templates)), np.empty((len(templates), len(templates)))
    for row, template in enumerate(templates):
        alm = instrument.alm(template.place, instrument.sky.lmax)
        q[row] = product(alm, filtered)
        overlaps[row] = [product(alm, other.filtered) for other in templates]
    amplitudes = np.linalg.lstsq(overlaps, q, rcond=1e-6)[0].astype(float)
    fitted = sum(
        amplitude * each.filtered for amplitude, each in zip(amplitudes, templates, strict=True)
    )
    return StrongSources(templates, overlaps, amplitudes, filtered - fitted)


def _settle(instrument: SeenTemplates, filtered: Complex, fits: StrongSources) -> StrongSources:
    """The newest fit's neighbours were placed without it, so each moves in turn to its peak given the others."""
    shifts = np.abs(fits.overlaps[-1] * fits.amplitudes[-1]) / fits.roots
    neighbours = np.flatnonzero(shifts > NOTABLE_SHIFT)
    for _ in range(MOST_SWEEPS if neighbours.size > 1 else 0):
        before = fits
        for index in neighbours:
            templates = list(fits.templates)
            alone = fits.residual + fits.amplitudes[index] * templates[index].filtered
            place, gain = _climb(instrument, alone, templates[index].place)
            if gain > NOTABLE_GAIN:
                templates[index] = _template(instrument, place)
                fits = _fit(instrument, filtered, templates)
        if fits is before:
            break
    return fits
