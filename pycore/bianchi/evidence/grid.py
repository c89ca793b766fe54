"""The likelihood ratio of many shapes at every orientation.

It is averaged over w and γ, as if the Fisher information F did not depend on γ.
"""

from collections.abc import Sequence

import numpy as np

from pycore.arrays import Complex, Real, Single, product
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.pattern import amplitude
from pycore.bianchi.pattern.matched_filter import mean_information, unit_templates, whitened
from pycore.inference.low_l import MatchedFilter
from pycore.sky import modes

# A cell is 4.5° wide, or a little under the half period of ℓ = 32.
BETA_CELLS = 40
ALPHA_CELLS = 2 * BETA_CELLS
# Shapes are spaced as this power of the cube's axes. They crowd towards zero in Ω_m, Ω_k and x,
# where the pattern changes fastest.
CROWDING = 1.5
# F varies slowly with the orientation, so its cells are this many times wider.
COARSENING = 2
TABLE_SIZE = 96
# These keep an unseen pattern from dividing by zero.
LEAST_INFORMATION = 1e-12
LEAST_TABLE_RANGE = 1e-3


def cell_centres(edges: Sequence[Real]) -> Real:
    """[cell, axis], for a grid with these edges on each axis. The last axis varies fastest."""
    middles = [(each[1:] + each[:-1]) / 2 for each in edges]
    return np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1).reshape(-1, len(edges))


def orientation_edges(coarsening: int = 1) -> list[Real]:
    """On the cube's axes for α and β. The cells are even in both angles."""
    half_beta = np.linspace(0, np.pi / 2, BETA_CELLS // coarsening + 1)
    return [np.linspace(0, 1, ALPHA_CELLS // coarsening + 1), np.sin(half_beta) ** 2]


class PatternGrid:
    """All that does not depend on the sky. `values` holds each shape's a_ℓ1 for unit vorticity."""

    def __init__(self, model: PatternModel, values: Complex) -> None:
        low_l = model.isotropic.low_l
        self._least_vorticity, self._most_vorticity = model.settings.priors.vorticity
        alpha, beta = model.angles(cell_centres(orientation_edges()))
        self._unit_templates = unit_templates(low_l.lmax, alpha, beta)
        self._whitened = whitened(low_l, values) * self._most_vorticity

        # A pattern's strength is its signal-to-noise at the highest vorticity.
        alpha, beta = model.angles(cell_centres(orientation_edges(COARSENING)))
        information = mean_information(low_l, values * self._most_vorticity, alpha, beta)
        strength = np.sqrt(np.maximum(information, LEAST_INFORMATION)).astype(np.float32)
        if strength.shape[1] > 1:
            coarse = strength.reshape(len(values), ALPHA_CELLS // COARSENING, -1)
            strength = coarse.repeat(COARSENING, axis=1).repeat(COARSENING, axis=2)
        self._strength = strength.reshape(len(values), -1)
        levels, self._columns = _tabulated(np.arcsinh(self._strength))
        self._table_strengths = np.sinh(levels)

    def ln_ratios(self, filtered: Real, highest: float | None = None, power: float = 1.0) -> Single:
        """[shape, orientation], for a likelihood's y.

        `highest` cuts the vorticity's prior short, and `power` multiplies the covariance.
        """
        overlaps = modes.sum_by_degree(self._unit_templates * (filtered / np.sqrt(power)))
        overlaps = overlaps.reshape(len(overlaps), -1).T
        real = self._whitened.real
        imaginary = self._whitened.imag
        in_phase = product(np.hstack([real, -imaginary]), overlaps).astype(np.float32)
        across = product(np.hstack([imaginary, real]), overlaps).astype(np.float32)

        # Millions of cells use one table, by significance and by strength.
        significances, rows = _tabulated(np.sqrt(in_phase**2 + across**2) / self._strength)
        top = self._most_vorticity if highest is None else highest
        limits = (self._least_vorticity / self._most_vorticity, top / self._most_vorticity)
        table = _ratio_table(significances, self._table_strengths / np.sqrt(power), limits)
        return table[rows * TABLE_SIZE + self._columns]


def _ratio_table(significances: Real, strengths: Real, limits: tuple[float, float]) -> Single:
    """ln of the mean likelihood ratio for each pair, with the strength varying fastest."""
    each_significance = np.repeat(significances, strengths.size)
    each_strength = np.tile(strengths, significances.size)
    q = np.c_[each_significance * each_strength, np.zeros(each_strength.size)]
    information = each_strength[:, None, None] ** 2 * np.eye(2)
    marginal = amplitude.marginalise(MatchedFilter(q, information), limits, np.zeros(q.shape))
    return marginal.ln_ratio.astype(np.float32)


def _tabulated(values: Single) -> tuple[Real, np.ndarray]:
    """An axis of the table, and each value's nearest place on it."""
    axis = np.linspace(0, max(values.max(), LEAST_TABLE_RANGE), TABLE_SIZE)
    return axis, (values / np.float32(axis[1]) + 0.5).astype(np.int32)
