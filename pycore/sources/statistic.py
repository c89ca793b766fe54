"""The Bayes factor of one source anywhere, as the whole-sky grid sums it."""

import numpy as np
from scipy.special import logsumexp, softmax

from pycore.arrays import Complex, Real
from pycore.contract import Axis, Description, InjectableStatistic, Signal, SkyView
from pycore.sky.geometry import random_direction
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.evidence_grid import EvidenceGrid
from pycore.sources.model.amplitude import share_below
from pycore.sources.model.templates import template_map, template_windows
from pycore.sources.report import words

METHOD = (
    "The Bayes factor of one source anywhere, summed on the whole-sky grid at Nside {nside}, with F from {skies} "
    "skies and no peak refined. It stands in for the Bayes factor of the population."
)
DRAWS_PER_LAYER = 64


class SourceStatistic(InjectableStatistic):
    def __init__(self, inverse: InverseCovariance, grid: EvidenceGrid) -> None:
        self.inverse, self._grid, name = inverse, grid, grid.model.name
        method = METHOD.format(nside=inverse.instrument.nside, skies=grid.shares.skies)
        keys = (f"sources.{name}.ln_bayes_factor",)
        self.descriptions = (
            Description(
                f"sources_{name}",
                "sources",
                f"one {name} anywhere",
                "ln B",
                method,
                keys,
                scope=words.scope(grid.model, blind=True),
                question=grid.model,
            ),
        )
        self.instrument = inverse.instrument
        self.amplitudes = Axis(
            "ΔT/T", grid.model.amplitude_range[1] * np.array([0.25, 0.5, 0.75, 1.0])
        )
        self.sizes = Axis("size [deg]", np.geomspace(*grid.model.size_range_deg, 7)[1::2].round(1))

    def measure(self, sky: SkyView) -> Real:
        filtered = sky.filtered(self.inverse)
        return np.array([self._grid.ln_bayes_factor(filtered)])

    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        seen, model = self.inverse.instrument, self._grid.model
        window, sign = template_windows(model, [size], seen.lmax)[0, 0], rng.choice(model.signs)
        return Signal(
            sign * template_map(seen, window, random_direction(rng)), size, np.array([sign])
        )

    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        grid = self._grid
        below = np.append(0, np.cumsum([layer.prior_mass for layer in grid.layers]))
        return rng.uniform(*grid.model.amplitude_range), float(
            np.interp(rng.random(), below, grid.size_edges_deg)
        )

    def places(self, sky: SkyView, signal: Signal, amplitude: float) -> dict[str, float]:
        filtered = sky.filtered(self.inverse)
        grid, truth = self._grid, amplitude * signal.truth[0]
        ln_sums, below = np.zeros((2, len(grid.layers)))
        for each in grid.slices(filtered):
            layer, cumulative = grid.layers[each.number], np.cumsum(each.ratios, dtype=float)
            nodes = np.searchsorted(
                cumulative, (np.arange(DRAWS_PER_LAYER) + 0.5) / DRAWS_PER_LAYER * cumulative[-1]
            )
            roots = layer.roots(nodes)
            below[each.number] = share_below(
                grid.model, each.significance[nodes] * roots, roots**2, truth
            ).mean()
            ln_sums[each.number] = each.ln_sum()
        smaller = np.exp(np.append(-np.inf, np.logaddexp.accumulate(ln_sums)) - logsumexp(ln_sums))
        return {
            "amplitude": float(softmax(ln_sums) @ below),
            "size": float(np.interp(signal.size, grid.size_edges_deg, smaller)),
        }
