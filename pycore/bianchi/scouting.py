"""The evidence on a grid of all shapes and orientations. It is rough, but misses no peak, and so makes the proposal."""

import functools
from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi import amplitude, modes, template
from pycore.bianchi.likelihood import Fit, product
from pycore.bianchi.model import PatternModel
from pycore.bianchi.proposals import Histogram

# Cells in Ω_m, Ω_k and x, which crowd towards zero, where the pattern changes fastest.
SHAPE_CELLS, CROWDING = (6, 9, 20), 1.5
COUPLED_CELLS, COUPLED_COSMOLOGIES = 32, 24
# A cell in β is 4.5°, or a little under the half period of ℓ = 32. F varies slowly, and has a grid half as fine.
BETA_CELLS = 40
TABLE_SIZE = 96
# Shares of the proposal for the prior, for the likelihood's square root, and for the likelihood.
SHARES = 0.1, 0.25, 0.65


def scout(model: PatternModel, cosmologies: Real, rng: np.random.Generator) -> tuple[PatternModel, Histogram]:
    """A proposal for the pattern's axes, and the model with α's seam moved opposite to the highest peak."""
    cells = (COUPLED_CELLS,) if model.coupled else SHAPE_CELLS
    edges = [np.linspace(0, 1, count + 1) ** CROWDING for count in cells]
    repeats = COUPLED_COSMOLOGIES if model.coupled else 1
    middles = np.stack(np.meshgrid(*map(_middles, edges), indexing="ij"), axis=-1).reshape(-1, len(cells))
    cube = np.repeat(middles, repeats, axis=0)
    draws = rng.choice(cosmologies, len(cube))
    ln_ratios = _ln_ratios(
        model, model.coefficients(model.shapes(cube, model.background.space.place(draws).parameters))
    )

    edges += _orientation_edges(BETA_CELLS)
    volumes = functools.reduce(np.multiply.outer, [np.diff(each).astype(np.float32) for each in edges])
    ln_ratios -= ln_ratios.max()
    roots = np.exp(np.maximum(ln_ratios / 2, -30)).reshape(-1, repeats, ln_ratios.shape[1])
    parts = volumes, *(each.mean(axis=1).reshape(volumes.shape) * volumes for each in (roots, roots**2))
    masses = sum(share / part.sum() * part for share, part in zip(SHARES, parts, strict=True))

    by_orientation = parts[-1].reshape(-1, 2 * BETA_CELLS, BETA_CELLS).sum(axis=0)
    shift = int(np.argmax(by_orientation.max(axis=1))) - BETA_CELLS
    return replace(model, alpha_start=shift / (2 * BETA_CELLS)), Histogram(edges, np.roll(masses, -shift, axis=-2))


def _middles(edges: Real) -> Real:
    return (edges[1:] + edges[:-1]) / 2


def _orientation_edges(beta_cells: int) -> list[Real]:
    return [np.linspace(0, 1, 2 * beta_cells + 1), np.sin(np.linspace(0, np.pi / 2, beta_cells + 1)) ** 2]


def _orientations(model: PatternModel, beta_cells: int) -> tuple[Real, Real]:
    alpha, beta = np.meshgrid(*map(_middles, _orientation_edges(beta_cells)), indexing="ij")
    return model.angles(alpha.ravel(), beta.ravel())


def _ln_ratios(model: PatternModel, values: np.ndarray) -> np.ndarray:
    """[shape, orientation], as if F did not depend on γ."""
    likelihood, (lowest, highest) = model.background.low_l, model.settings.priors.vorticity
    alpha, beta = _orientations(model, BETA_CELLS)
    unit = template.rotate(np.ones((alpha.size, likelihood.lmax + 1), complex), alpha, beta)
    unit *= likelihood.filtered
    by_degree, whitened = modes.sum_by_degree(unit).reshape(alpha.size, -1).T, likelihood.whiten(values) * highest
    in_phase = product(np.hstack([whitened.real, -whitened.imag]), by_degree).astype(np.float32)
    across = product(np.hstack([whitened.imag, whitened.real]), by_degree).astype(np.float32)

    information = likelihood.mean_information(values * highest, *_orientations(model, BETA_CELLS // 2))
    strength = np.sqrt(np.maximum(information, 1e-12)).astype(np.float32)
    if strength.shape[1] > 1:
        strength = strength.reshape(len(values), BETA_CELLS, -1).repeat(2, axis=1).repeat(2, axis=2)
    strength = strength.reshape(len(values), -1)
    significance, level = np.sqrt(in_phase**2 + across**2) / strength, np.arcsinh(strength)

    # Millions of cells share one table, by significance and by the strongest pattern's signal-to-noise.
    axes = [np.linspace(0, max(each.max(), 1e-3), TABLE_SIZE) for each in (significance, level)]
    sigmas, strengths = (each.ravel() for each in np.meshgrid(axes[0], np.sinh(axes[1]), indexing="ij"))
    fit = Fit(np.c_[sigmas * strengths, np.zeros(sigmas.size)], strengths[:, None, None] ** 2 * np.eye(2))
    table = amplitude.marginalise(fit, (lowest / highest, 1.0), np.zeros((sigmas.size, 2))).ln_ratio.astype(np.float32)
    row, column = (
        (each / np.float32(axis[1]) + 0.5).astype(np.int32)
        for each, axis in zip((significance, level), axes, strict=True)
    )
    return table[row * TABLE_SIZE + column]
