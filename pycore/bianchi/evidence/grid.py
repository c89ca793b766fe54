"""The likelihood ratio of many shapes at every orientation, averaged over w and γ as if F did not depend on γ."""

import numpy as np

from pycore.arrays import Complex, Real, Single, product
from pycore.bianchi.pattern import amplitude
from pycore.bianchi.pattern import template
from pycore.bianchi.pattern.matched_filter import Fit
from pycore.bianchi.evidence.model import PatternModel
from pycore.sky import modes

# A cell in β is 4.5°, or a little under the half period of ℓ = 32. F varies slowly, and has a grid half as fine.
BETA_CELLS = 40
TABLE_SIZE = 96


def middles(edges: Real) -> Real:
    return (edges[1:] + edges[:-1]) / 2


def orientation_edges(beta_cells: int = BETA_CELLS) -> list[Real]:
    """On the cube's axes for α and β."""
    return [
        np.linspace(0, 1, 2 * beta_cells + 1),
        np.sin(np.linspace(0, np.pi / 2, beta_cells + 1)) ** 2,
    ]


class PatternGrid:
    """All that does not depend on the sky. `values` holds each shape's coefficients."""

    def __init__(self, model: PatternModel, values: Complex) -> None:
        likelihood, self._limits = model.background.low_l, model.settings.priors.vorticity
        alpha, beta = _orientations(model, BETA_CELLS)
        self._unit = template.rotate(
            np.ones((alpha.size, likelihood.lmax + 1), complex), alpha, beta
        )
        self._whitened = likelihood.whiten(values) * self._limits[1]
        information = likelihood.mean_information(
            values * self._limits[1], *_orientations(model, BETA_CELLS // 2)
        )
        strength = np.sqrt(np.maximum(information, 1e-12)).astype(np.float32)
        if strength.shape[1] > 1:
            strength = (
                strength.reshape(len(values), BETA_CELLS, -1).repeat(2, axis=1).repeat(2, axis=2)
            )
        self._strength = strength.reshape(len(values), -1)
        self._levels, self._columns = _tabulated(np.arcsinh(self._strength))

    def ln_ratios(self, filtered: Real, highest: float | None = None, power: float = 1.0) -> Single:
        """[shape, orientation], for a likelihood's y. `highest` cuts the vorticity's prior short.

        `power` multiplies the covariance.
        """
        whitened = self._whitened
        by_degree = (
            modes.sum_by_degree(self._unit * (filtered / np.sqrt(power)))
            .reshape(len(self._unit), -1)
            .T
        )
        in_phase = product(np.hstack([whitened.real, -whitened.imag]), by_degree).astype(np.float32)
        across = product(np.hstack([whitened.imag, whitened.real]), by_degree).astype(np.float32)

        # Millions of cells share one table, by significance and by the strongest pattern's signal-to-noise.
        significances, rows = _tabulated(np.sqrt(in_phase**2 + across**2) / self._strength)
        sigmas, strengths = (
            each.ravel()
            for each in np.meshgrid(
                significances, np.sinh(self._levels) / np.sqrt(power), indexing="ij"
            )
        )
        fit = Fit(
            np.c_[sigmas * strengths, np.zeros(sigmas.size)],
            strengths[:, None, None] ** 2 * np.eye(2),
        )
        limits = (
            self._limits[0] / self._limits[1],
            1.0 if highest is None else highest / self._limits[1],
        )
        table = amplitude.marginalise(fit, limits, np.zeros((sigmas.size, 2))).ln_ratio.astype(
            np.float32
        )
        return table[rows * TABLE_SIZE + self._columns]


def _tabulated(values: Single) -> tuple[Real, np.ndarray]:
    """An axis of the table, and each value's nearest place on it."""
    axis = np.linspace(0, max(values.max(), 1e-3), TABLE_SIZE)
    return axis, (values / np.float32(axis[1]) + 0.5).astype(np.int32)


def _orientations(model: PatternModel, beta_cells: int) -> tuple[Real, Real]:
    alpha, beta = np.meshgrid(*map(middles, orientation_edges(beta_cells)), indexing="ij")
    return model.angles(alpha.ravel(), beta.ravel())
