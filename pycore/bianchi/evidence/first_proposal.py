"""The evidence on a grid of all shapes and orientations. It is rough, but misses no peak, and so makes the proposal."""

import functools
from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.evidence.grid import BETA_CELLS, PatternGrid, middles, orientation_edges
from pycore.inference.proposals import Histogram

# Cells in Ω_m, Ω_k and x, which crowd towards zero, where the pattern changes fastest.
SHAPE_CELLS, CROWDING = (6, 9, 20), 1.5
COUPLED_CELLS, COUPLED_COSMOLOGIES = 32, 24
# Shares of the proposal for the prior, for the likelihood's square root, and for the likelihood.
SHARES = 0.1, 0.25, 0.65


def scout(
    model: PatternModel, cosmologies: Real, rng: np.random.Generator
) -> tuple[PatternModel, Histogram]:
    """A proposal for the pattern's axes, and the model with α's seam moved opposite to the highest peak."""
    cells = (COUPLED_CELLS,) if model.coupled else SHAPE_CELLS
    edges = [np.linspace(0, 1, count + 1) ** CROWDING for count in cells]
    repeats = COUPLED_COSMOLOGIES if model.coupled else 1
    centres = np.stack(np.meshgrid(*map(middles, edges), indexing="ij"), axis=-1).reshape(
        -1, len(cells)
    )
    cube = np.repeat(centres, repeats, axis=0)
    draws = rng.choice(cosmologies, len(cube))
    values = model.coefficients(model.shapes(cube, model.background.space.place(draws).parameters))
    ln_ratios = PatternGrid(model, values).ln_ratios(model.background.low_l.filtered)

    edges += orientation_edges()
    volumes = functools.reduce(
        np.multiply.outer, [np.diff(each).astype(np.float32) for each in edges]
    )
    ln_ratios -= ln_ratios.max()
    roots = np.exp(np.maximum(ln_ratios / 2, -30)).reshape(-1, repeats, ln_ratios.shape[1])
    parts = (
        volumes,
        *(each.mean(axis=1).reshape(volumes.shape) * volumes for each in (roots, roots**2)),
    )
    masses = sum(share / part.sum() * part for share, part in zip(SHARES, parts, strict=True))

    by_orientation = parts[-1].reshape(-1, 2 * BETA_CELLS, BETA_CELLS).sum(axis=0)
    shift = int(np.argmax(by_orientation.max(axis=1))) - BETA_CELLS
    return replace(model, alpha_start=shift / (2 * BETA_CELLS)), Histogram(
        edges, np.roll(masses, -shift, axis=-2)
    )
