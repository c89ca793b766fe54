"""Densities on the unit cube, each with a map that carries uniform points to its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import chdtrc, fdtri, gammaln, ndtr, ndtri

from pycore.arrays import Indices, Real

# Student's tails keep the weights bounded where a Gaussian's would not.
FREEDOM = 8
WIDENING, WIDE_SHARE = 1.8, 0.2
EDGE = 1e-12
MOST_COMPONENTS, EM_STEPS, FITTED_POINTS = 8, 20, 1500


class Proposal(Protocol):
    @property
    def dimensions(self) -> int: ...

    def carry(self, uniforms: Real) -> Real:
        """Rows that are uniform in the cube, as rows that follow this density."""

    def ln_density(self, cube: Real) -> Real: ...


@dataclass(frozen=True)
class Uniform:
    dimensions: int

    def carry(self, uniforms: Real) -> Real:
        return uniforms

    def ln_density(self, cube: Real) -> Real:
        return np.zeros(len(cube))


@dataclass(frozen=True)
class Product:
    first: Proposal
    second: Proposal

    @property
    def dimensions(self) -> int:
        return self.first.dimensions + self.second.dimensions

    def carry(self, uniforms: Real) -> Real:
        split = self.first.dimensions
        return np.hstack(
            [self.first.carry(uniforms[:, :split]), self.second.carry(uniforms[:, split:])]
        )

    def ln_density(self, cube: Real) -> Real:
        split = self.first.dimensions
        return self.first.ln_density(cube[:, :split]) + self.second.ln_density(cube[:, split:])


class Histogram:
    """Constant within each cell of a grid."""

    def __init__(self, edges: Sequence[Real], masses: Real) -> None:
        self.dimensions, self._edges, self._masses = len(edges), edges, masses
        self._cumulative = np.append(0.0, np.cumsum(masses, dtype=float))

    def carry(self, uniforms: Real) -> Real:
        """Each axis in turn, by its distribution within the cells that the earlier axes chose."""
        cube = np.empty_like(uniforms)
        first_cells = np.zeros(len(uniforms), int)
        stride = self._masses.size
        for axis, edges in enumerate(self._edges):
            stride //= edges.size - 1
            bounds = self._cumulative[first_cells[:, None] + stride * np.arange(edges.size)]
            chosen, within = _choose(bounds, uniforms[:, axis])
            cube[:, axis] = edges[chosen] + within * (edges[chosen + 1] - edges[chosen])
            first_cells += stride * chosen
        return cube

    def ln_density(self, cube: Real) -> Real:
        cells = [
            np.searchsorted(edges[1:-1], values)
            for edges, values in zip(self._edges, cube.T, strict=True)
        ]
        volumes = np.prod(
            [np.diff(edges)[index] for edges, index in zip(self._edges, cells, strict=True)], axis=0
        )
        return np.log(self._masses[tuple(cells)] / (volumes * self._cumulative[-1]))


@dataclass(frozen=True)
class Student:
    """In the cube's normal scores, where a direction that the data leave free is a unit Gaussian."""

    mean: Real
    root: Real

    @property
    def dimensions(self) -> int:
        return self.mean.size

    def carry(self, uniforms: Real) -> Real:
        """A Gaussian point keeps its direction, and moves to the same quantile of Student's radius."""
        normals = _scores(uniforms)
        squares = np.sum(normals**2, axis=1, keepdims=True)
        stretched = self.dimensions / fdtri(
            FREEDOM, self.dimensions, chdtrc(self.dimensions, squares)
        )
        steps = normals * np.sqrt(stretched / squares)
        return ndtr(self.mean + np.einsum("ij,nj->ni", self.root, steps))

    def ln_density(self, cube: Real) -> Real:
        return self.ln_density_of_scores(_scores(cube))

    def ln_density_of_scores(self, scores: Real) -> Real:
        steps = np.einsum("ij,nj->ni", self._whitener, scores - self.mean)
        falls = (
            (FREEDOM + self.dimensions)
            / 2
            * np.log1p(np.einsum("ni,ni->n", steps, steps) / FREEDOM)
        )
        return self._ln_peak - falls + np.einsum("ni,ni->n", scores, scores) / 2

    @cached_property
    def _whitener(self) -> Real:
        return np.linalg.inv(self.root).astype(float)

    @cached_property
    def _ln_peak(self) -> float:
        """Over the peak of a unit Gaussian."""
        ln_gammas = gammaln((FREEDOM + self.dimensions) / 2) - gammaln(FREEDOM / 2)
        return (
            ln_gammas
            - self.dimensions / 2 * np.log(FREEDOM / 2)
            - np.log(self.root.diagonal()).sum()
        )


@dataclass(frozen=True)
class Mixture:
    base: Proposal
    students: Sequence[Student]
    shares: Real
    """The base's comes first."""

    @property
    def dimensions(self) -> int:
        return self.base.dimensions

    def carry(self, uniforms: Real) -> Real:
        """Each part takes a slab of the first axis."""
        parts: list[Proposal] = [self.base, *self.students]
        bounds = np.tile(np.append(0.0, np.cumsum(self.shares)), (len(uniforms), 1))
        chosen, within = _choose(bounds, uniforms[:, 0])
        cube = np.column_stack([within, uniforms[:, 1:]])
        for index in np.unique(chosen):
            cube[chosen == index] = parts[index].carry(cube[chosen == index])
        return cube

    def ln_density(self, cube: Real) -> Real:
        return np.logaddexp.reduce(self.ln_terms(self.base.ln_density(cube), _scores(cube)))

    def widened(self) -> "Mixture":
        """A peak against a face of the cube has a long tail in normal scores, which wider copies cover."""
        wide, fitted = (
            [Student(each.mean, WIDENING * each.root) for each in self.students],
            self.shares[1:],
        )
        shares = np.r_[self.shares[0], (1 - WIDE_SHARE) * fitted, WIDE_SHARE * fitted]
        return Mixture(self.base, [*self.students, *wide], shares)

    def ln_terms(self, ln_base: Real, scores: Real) -> Real:
        return np.log(self.shares)[:, None] + [
            ln_base,
            *(each.ln_density_of_scores(scores) for each in self.students),
        ]


def fit_mixture(
    base: Proposal, cube: Real, weights: Real, least_base_share: float, rng: np.random.Generator
) -> Mixture:
    """Expectation–maximisation on weighted points (Cappé et al. 2008). Only the base's share changes."""
    picks = np.searchsorted(
        np.cumsum(weights),
        (np.arange(FITTED_POINTS) + rng.random()) / FITTED_POINTS * weights.sum(),
    )
    picks, repeats = np.unique(picks, return_counts=True)
    scores, ln_base, weights = (
        _scores(cube[picks]),
        base.ln_density(cube[picks]),
        repeats / FITTED_POINTS,
    )
    dimensions, effective = cube.shape[1], 1 / np.sum(weights**2)
    count = int(np.clip(effective / (8 * dimensions + 16), 1, MOST_COMPONENTS))

    overall = _fit_student(scores, weights, np.eye(dimensions), 1e-9)
    spread = overall.root @ overall.root.T
    students = [
        Student(mean, 0.7 * overall.root)
        for mean in rng.choice(scores, count, replace=False, p=weights)
    ]
    mixture = Mixture(base, students, np.full(count + 1, 1 / (count + 1)))
    for _ in range(EM_STEPS):
        terms = mixture.ln_terms(ln_base, scores)
        owned = weights * np.exp(terms - np.logaddexp.reduce(terms))
        # A component with few points would collapse onto them.
        kept = [row for row in owned[1:] if row.sum() * effective > dimensions + 2] or [weights]
        students = [
            _fit_student(scores, row, spread, 0.05 / (row.sum() * effective)) for row in kept
        ]
        shares = np.array([max(owned[0].sum(), 1e-3), *(row.sum() for row in kept)])
        mixture = Mixture(base, students, shares / shares.sum())
    shares = (1 - least_base_share) * mixture.shares
    shares[0] += least_base_share
    return Mixture(base, mixture.students, shares)


def _fit_student(scores: Real, weights: Real, floor: Real, floor_share: float) -> Student:
    """Its scale is the points' covariance, so it is a little wider than they are."""
    mean = np.einsum("n,ni", weights, scores) / weights.sum()
    offsets = (scores - mean) * np.sqrt(weights / weights.sum())[:, None]
    return Student(
        mean, np.linalg.cholesky(np.einsum("ni,nj", offsets, offsets) + floor_share * floor)
    )


def _choose(bounds: Real, uniforms: Real) -> tuple[Indices, Real]:
    """The interval that each uniform picks from its row of rising bounds, and its place there, uniform again."""
    targets = bounds[:, 0] + uniforms * (bounds[:, -1] - bounds[:, 0])
    chosen = np.sum(bounds[:, 1:-1] <= targets[:, None], axis=1)
    rows = np.arange(len(bounds))
    low, high = bounds[rows, chosen], bounds[rows, chosen + 1]
    return chosen, (targets - low) / (high - low)


def _scores(cube: Real) -> Real:
    return ndtri(np.clip(cube, EDGE, 1 - EDGE))
