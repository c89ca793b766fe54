"""The search's statistic for calibration: the Bayes factor of one source anywhere, on the grid."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from pycore.arrays import Complex, Real
from pycore.contract import Axis, Description, InjectableStatistic, Signal, SkyView
from pycore.sky.geometry import random_direction
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.evidence_grid import EvidenceGrid, Slice
from pycore.sources.model.amplitude import probability_below
from pycore.sources.model.templates import template_map, template_windows
from pycore.sources.report import words

METHOD = (
    "The Bayes factor of one source anywhere, summed on the whole-sky grid at Nside {nside}, with "
    "F from {skies} skies and no peak refined. It stands in for the Bayes factor of the population."
)
# What is planted by default: these fractions of the largest amplitude, at the middles of so many
# equal steps in ln size.
AMPLITUDE_FRACTIONS = np.array([0.25, 0.5, 0.75, 1.0])
PLANTED_SIZES = 3
# So many nodes stand for a layer's posterior.
DRAWS_PER_LAYER = 64


class SourceStatistic(InjectableStatistic):
    """ln B for one model, with the grid that `inverse` gave."""

    def __init__(self, inverse: InverseCovariance, grid: EvidenceGrid) -> None:
        self.instrument = inverse.instrument
        self.fixed_by = inverse.instrument
        self._inverse = inverse
        self._grid = grid

        model = grid.model
        description = Description(
            name=f"sources_{model.name}",
            analysis="sources",
            title=f"one {model.name} anywhere",
            quantity="ln B",
            method=METHOD.format(nside=self.instrument.nside, skies=grid.shares.skies),
            stands_for=(f"sources.{model.name}.ln_bayes_factor",),
            scope=words.scope(model, blind=True),
            question=model.question,
        )
        self.descriptions = (description,)

        sizes = np.geomspace(*model.size_range_deg, 2 * PLANTED_SIZES + 1)[1::2]
        self.sizes = Axis("size [deg]", sizes.round(1))
        self.amplitudes = Axis("ΔT/T", model.largest_amplitude * AMPLITUDE_FRACTIONS)

    def measure(self, sky: SkyView) -> Real:
        return self.measure_block([sky])[0]

    def measure_block(self, skies: Sequence[SkyView]) -> Real:
        filtered = np.array([sky.filtered(self._inverse) for sky in skies])
        return self._grid.ln_bayes_factors(filtered)[:, None]

    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        model = self._grid.model
        window = template_windows(model, [size], self.instrument.lmax)[0, 0]
        sign = rng.choice(model.signs)
        pixels = sign * template_map(self.instrument, window, random_direction(rng))
        return Signal(pixels, size, truth=np.array([sign]))

    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        grid = self._grid
        amplitude = rng.uniform(*grid.model.amplitude_range)
        prior_below = np.append(0, np.cumsum([layer.prior_mass for layer in grid.layers]))
        size = float(np.interp(rng.random(), prior_below, grid.size_edges_deg))
        return amplitude, size

    def places(self, sky: SkyView, signal: Signal, amplitude: float) -> dict[str, float]:
        grid = self._grid
        signed_amplitude = amplitude * signal.truth[0]
        ln_sums = np.zeros(len(grid.layers))
        fainter = np.zeros(len(grid.layers))
        for each in grid.slices(sky.filtered(self._inverse)):
            ln_sums[each.number] = each.ln_sum()
            fainter[each.number] = self._probability_below(each, signed_amplitude)

        ln_cumulative = np.append(-np.inf, np.logaddexp.accumulate(ln_sums))
        smaller = np.exp(ln_cumulative - logsumexp(ln_sums))
        return {
            "amplitude": float(softmax(ln_sums) @ fainter),
            "size": float(np.interp(signal.size, grid.size_edges_deg, smaller)),
        }

    def _probability_below(self, sky_slice: Slice, amplitude: float) -> float:
        """Of a lower amplitude, given this layer's size."""
        cumulative = np.cumsum(sky_slice.ratios, dtype=float)
        quantiles = (np.arange(DRAWS_PER_LAYER) + 0.5) / DRAWS_PER_LAYER
        nodes = np.searchsorted(cumulative, quantiles * cumulative[-1])
        roots = self._grid.layers[sky_slice.number].roots(nodes)
        q = sky_slice.significance[nodes] * roots
        return probability_below(self._grid.model, q, roots**2, amplitude).mean()
