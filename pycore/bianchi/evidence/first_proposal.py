"""The first proposal for a pattern, from its likelihood on a grid of shapes and orientations.

The grid is rough, but it covers the whole prior, where a sampler could miss a narrow peak.
"""

import functools
from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.evidence.grid import (
    ALPHA_CELLS,
    BETA_CELLS,
    CROWDING,
    PatternGrid,
    cell_centres,
    orientation_edges,
)
from pycore.bianchi.evidence.model import PatternModel
from pycore.inference.proposals import Histogram

# In Ω_m, Ω_k and x.
DECOUPLED_CELLS = (6, 9, 20)
# In x alone. Each is averaged over so many cosmologies.
COUPLED_CELLS = (32,)
COUPLED_COSMOLOGIES = 24
# The proposal's probabilities for the prior, the likelihood's square root and the likelihood.
PRIOR_PROBABILITY = 0.1
ROOT_PROBABILITY = 0.25
LIKELIHOOD_PROBABILITY = 0.65
# Keeps the likelihood within the range of single precision.
LOWEST_LN_ROOT = -30


def pattern_proposal(
    model: PatternModel, cosmologies: Real, rng: np.random.Generator
) -> tuple[PatternModel, Histogram]:
    """The model with α's seam opposite to the highest peak, and a proposal for the pattern's axes.

    `cosmologies` holds points of equal weight on the cosmology's axes.
    """
    cells = COUPLED_CELLS if model.coupled else DECOUPLED_CELLS
    repeats = COUPLED_COSMOLOGIES if model.coupled else 1
    shape_edges = [np.linspace(0, 1, count + 1) ** CROWDING for count in cells]
    cube = np.repeat(cell_centres(shape_edges), repeats, axis=0)
    cosmology = model.isotropic.space.place(rng.choice(cosmologies, len(cube))).parameters
    grid = PatternGrid(model, model.coefficients(model.shapes(cube, cosmology)))

    ln_ratios = grid.ln_ratios(model.isotropic.low_l.filtered)
    ln_ratios -= ln_ratios.max()
    roots = np.exp(np.maximum(ln_ratios / 2, LOWEST_LN_ROOT))
    roots = roots.reshape(-1, repeats, ALPHA_CELLS * BETA_CELLS)

    edges = shape_edges + orientation_edges()
    widths = [np.diff(each).astype(np.float32) for each in edges]
    by_prior = functools.reduce(np.multiply.outer, widths)
    by_root = roots.mean(axis=1).reshape(by_prior.shape) * by_prior
    by_likelihood = (roots**2).mean(axis=1).reshape(by_prior.shape) * by_prior
    masses = (
        PRIOR_PROBABILITY / by_prior.sum() * by_prior
        + ROOT_PROBABILITY / by_root.sum() * by_root
        + LIKELIHOOD_PROBABILITY / by_likelihood.sum() * by_likelihood
    )

    by_orientation = by_likelihood.reshape(-1, ALPHA_CELLS, BETA_CELLS).sum(axis=0)
    shift = int(np.argmax(by_orientation.max(axis=1))) - ALPHA_CELLS // 2
    turned = replace(model, alpha_start=shift / ALPHA_CELLS)
    return turned, Histogram(edges, np.roll(masses, -shift, axis=-2))
