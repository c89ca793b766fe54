"""G = tᵀC⁻¹t′ between any two nodes, closely enough for the chain. `reweighting` then corrects to the exact G.

A strong source makes a small error in G matter. So G is exact for the part of each template that lies in the span of
the strong sources, their slopes in centre and size, and any other templates that are given as anchors. For the rest
it is the full sky's, scaled by what the mask and the noise leave of each F. That keeps it positive.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky import harmonics
from pycore.sky.geometry import offset, separation
from pycore.sources.census.blocks import Blocks, Row
from pycore.sources.census.seen_templates import Place, SeenTemplates, product
from pycore.sources.census.strong import StrongSources

# A slope is the difference over this distance between unit templates.
SLOPE_STEP = 0.05
# Below these shares of F, a direction of the span is dropped as a repeat, or is taken to be hidden.
REPEATED, HIDDEN = 1e-6, 1e-4
NEARNESS_POWER = 8
# The solves' error in the likelihood's logarithm, at most, for a source of at least this significance.
LN_ACCURACY, LEAST_SIGNIFICANCE = 0.05, 10.0


class Overlaps(NamedTuple):
    """G_ij = root_i root_j (the full sky's correlation) + added_i·added_j − taken_i·taken_j."""

    information: Real
    roots: Real
    added: Real
    taken: Real


def model_overlaps(
    instrument: SeenTemplates,
    blocks: Blocks,
    strong: StrongSources,
    anchors: Sequence[Place],
    rough: Real,
) -> Overlaps:
    """`rough` is each node's F, from the maps of its share."""
    places = [
        place
        for template in strong.templates
        for place in _with_neighbours(instrument, template.place)
    ]
    places += anchors
    if not places:
        return Overlaps(rough, np.sqrt(rough), *np.empty((2, rough.size, 0)))
    lmax = instrument.grid.lmax
    rows = [
        Row(place.size_deg, lmax, place.direction[None], np.ones(1), np.ones(1)) for place in places
    ]
    units = np.array(
        [
            1 / np.linalg.norm(instrument.whitened(instrument.windows([p.size_deg], lmax)))
            for p in places
        ]
    )
    values, vectors = np.linalg.eigh(_correlations(instrument, rows, places))
    mixing = vectors[:, values > REPEATED] / np.sqrt(values[values > REPEATED])

    basis = list(
        (units[:, None] * mixing).T @ np.array([instrument.alm(place, lmax) for place in places])
    )
    strongest = strong.significances.max(initial=LEAST_SIGNIFICANCE)
    exact = _exact_parts(instrument, blocks, basis, accuracy=2 * LN_ACCURACY / strongest**2)
    full_sky = _correlations(instrument, blocks.rows, places) @ mixing
    exact_squares, spanned = np.sum(exact**2, axis=1), np.sum(full_sky**2, axis=1)
    # The rest of F is F less its exact part. Where the span nearly holds a template that is lost in the noise of the
    # share's maps, and the full sky's rest takes over, scaled as F is.
    spanned = np.minimum(spanned, 1 - np.finfo(float).eps)
    nearness = spanned**NEARNESS_POWER
    squares = (1 - nearness) * np.maximum(rough - exact_squares, 0) / (
        1 - spanned
    ) + nearness * rough
    roots = np.sqrt(squares)
    return Overlaps(
        exact_squares + squares * (1 - spanned), roots, exact, roots[:, None] * full_sky
    )


def _with_neighbours(instrument: SeenTemplates, place: Place) -> list[Place]:
    metric = instrument.metric(place.size_deg)
    aside = offset(place.direction, SLOPE_STEP / metric.per_radian, [0, np.pi / 2])
    smaller = place.size_deg * np.exp(-SLOPE_STEP / max(metric.per_ln_size, 1.0))
    return [
        place,
        *(Place(direction, place.size_deg) for direction in aside),
        Place(place.direction, smaller),
    ]


def _correlations(instrument: SeenTemplates, rows: list[Row], places: list[Place]) -> Real:
    """[node, place], on the full sky. The places' templates stop at the grid's band limit."""
    lmax = instrument.grid.lmax
    others = instrument.whitened(instrument.windows([place.size_deg for place in places], lmax))
    others /= np.linalg.norm(others, axis=1, keepdims=True) * harmonics.mode_density(lmax)
    parts = []
    for row in rows:
        own = instrument.whitened(instrument.windows([row.size_deg], row.lmax))[0]
        series = own[: lmax + 1] / np.linalg.norm(own) * others
        part = np.empty((len(row.directions), len(places)))
        for column, place in enumerate(places if part.size else ()):
            part[:, column] = harmonics.legendre_series(
                series[column], separation(row.directions, place.direction)
            )
        parts.append(part)
    return np.concatenate(parts)


def _exact_parts(
    instrument: SeenTemplates, blocks: Blocks, basis: list[Complex], *, accuracy: float
) -> Real:
    """[node, direction]: each template's coordinates in the span, orthonormal under C⁻¹."""
    filtered = [instrument.filter(alm, accuracy=accuracy) for alm in basis]
    gram = np.array([[product(alm, each) for each in filtered] for alm in basis])
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    return np.transpose([blocks.q(each) for each in filtered]) @ (
        vectors / np.sqrt(np.maximum(values, HIDDEN))
    )
