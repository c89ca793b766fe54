"""A proposal fitted to weighted points, by expectation–maximisation (Cappé et al. 2008)."""

import numpy as np

from pycore.arrays import Indices, Real
from pycore.inference.proposals import Mixture, Proposal, Student, normal_scores

FITTED_POINTS = 1500
EM_STEPS = 20
MOST_COMPONENTS = 8
# A component needs two more effective points than it has axes. It starts with this many times more.
POINTS_MARGIN = 8
# Of a component at the start, relative to the spread of all points.
FIRST_SCALE = 0.7
# Added to covariances to keep them positive: to that of all points a variance, and to that of a
# component this many points' worth of the former.
LEAST_VARIANCE = 1e-9
PRIOR_POINTS = 0.05
LEAST_FITTED_BASE = 1e-3


def fit_mixture(
    base: Proposal, cube: Real, weights: Real, least_base: float, rng: np.random.Generator
) -> Mixture:
    """`base` and Student's t components, for points [point, axis].

    The base keeps its shape, and a probability of at least `least_base`.
    """
    picks, weights = _resampled(weights, rng)
    scores = normal_scores(cube[picks])
    ln_base = base.ln_density(cube[picks])
    dimensions = cube.shape[1]
    effective = 1 / np.sum(weights**2)
    fewest_points = dimensions + 2

    overall = _fit_student(scores, weights, LEAST_VARIANCE * np.eye(dimensions))
    spread = overall.root @ overall.root.T
    count = int(np.clip(effective / (POINTS_MARGIN * fewest_points), 1, MOST_COMPONENTS))
    means = rng.choice(scores, count, replace=False, p=weights)
    students = [Student(mean, FIRST_SCALE * overall.root) for mean in means]
    mixture = Mixture(base, students, np.full(count + 1, 1 / (count + 1)))

    for _ in range(EM_STEPS):
        terms = mixture.ln_terms(ln_base, scores)
        owned = weights * np.exp(terms - np.logaddexp.reduce(terms))
        # A component with few points would collapse onto them.
        kept = [row for row in owned[1:] if row.sum() * effective > fewest_points] or [weights]
        students = [
            _fit_student(scores, row, PRIOR_POINTS / (row.sum() * effective) * spread)
            for row in kept
        ]
        masses = np.array([max(owned[0].sum(), LEAST_FITTED_BASE), *(row.sum() for row in kept)])
        mixture = Mixture(base, students, masses / masses.sum())

    probabilities = (1 - least_base) * mixture.probabilities
    probabilities[0] += least_base
    return Mixture(base, mixture.students, probabilities)


def _resampled(weights: Real, rng: np.random.Generator) -> tuple[Indices, Real]:
    """Systematic resampling: the distinct points that it picks, and their new weights."""
    levels = (np.arange(FITTED_POINTS) + rng.random()) / FITTED_POINTS * weights.sum()
    picks, repeats = np.unique(np.searchsorted(np.cumsum(weights), levels), return_counts=True)
    return picks, repeats / FITTED_POINTS


def _fit_student(scores: Real, weights: Real, added_covariance: Real) -> Student:
    """Its scale is the points' covariance, so it is a little wider than they are."""
    mean = np.einsum("n,ni", weights, scores) / weights.sum()
    offsets = (scores - mean) * np.sqrt(weights / weights.sum())[:, None]
    covariance = np.einsum("ni,nj", offsets, offsets) + added_covariance
    return Student(mean, np.linalg.cholesky(covariance))
