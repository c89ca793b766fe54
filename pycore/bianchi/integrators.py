"""The evidence and the posterior of one model, by importance sampling or by MultiNest."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi import amplitude
from pycore.bianchi.background import Background
from pycore.bianchi.importance import Integral, Integrand, integrate
from pycore.bianchi.model import PatternModel
from pycore.bianchi.proposals import Product, Proposal, Uniform, fit_mixture
from pycore.bianchi.scouting import scout
from pycore.runtime.multinest import NestedRun, run_multinest

# The pattern's contours break into many islands. At MultiNest's usual efficiency its ellipsoids lose some of them.
SMOOTH_EFFICIENCY, PATTERN_EFFICIENCY = 0.1, 0.02


@dataclass(frozen=True)
class Sampled:
    """Points of the whole cube. Each of the integral's rows holds ln L."""

    integral: Integral
    nested: NestedRun | None = None
    vorticity_limit: tuple[float, float] | None = None
    """The 95% limit and its error, if there is a pattern."""


def by_quadrature(model: PatternModel, cosmology: Integral, rng: np.random.Generator) -> tuple[PatternModel, Sampled]:
    """`cosmology` is the posterior without a pattern. The model comes back with the cube that the points are in."""
    reach = model.background.reach(cosmology, rng)
    model, patterns = scout(model, reach, rng)
    cosmologies: Proposal = Uniform(model.cosmic_dimensions)
    if model.cosmic_dimensions:
        cosmologies = fit_mixture(cosmologies, reach, np.ones(len(reach)), 0.01, rng)
    integrand = functools.partial(_marginal, model, rng)
    integral = integrate(integrand, Product(cosmologies, patterns), model.settings.tolerance, rng)
    return model, _with_amplitudes(model, Sampled(integral), rng)


def by_multinest(model: PatternModel, rng: np.random.Generator) -> Sampled:
    """The pattern and the cosmology jointly. γ and w are integrated for it, which makes peaks easier to find."""
    integrand, dimensions = functools.partial(_marginal, model, rng), model.dimensions - 2
    found = _nested(integrand, dimensions, model.background, model.settings.live_points, PATTERN_EFFICIENCY, rng)
    return _with_amplitudes(model, found, rng)


def background_by_multinest(background: Background, live_points: int, rng: np.random.Generator) -> Sampled:
    return _nested(background.integrand, background.space.dimensions, background, live_points, SMOOTH_EFFICIENCY, rng)


def _marginal(model: PatternModel, rng: np.random.Generator, cube: Real) -> tuple[Real, Real]:
    """The integrand with γ and w integrated out. Each row holds what is needed to draw them."""
    found, fit = model.fit(cube)
    marginal = amplitude.marginalise(fit, model.settings.priors.vorticity, rng.random((len(fit.q), 2)))
    rows = np.column_stack([found.ln_likelihood, marginal.gamma, marginal.q, marginal.information])
    return found.spread(found.ln_density + found.ln_likelihood + marginal.ln_ratio, -np.inf), found.spread(rows, 0)


def _with_amplitudes(model: PatternModel, sampled: Sampled, rng: np.random.Generator) -> Sampled:
    integral, limits = sampled.integral, model.settings.priors.vorticity
    ln_likelihood, gamma, q, information = integral.rows.T
    vorticity = amplitude.draw_vorticity(q, information, limits, rng.random(q.size))
    cube = np.c_[integral.cube, gamma / (2 * np.pi), (vorticity - limits[0]) / np.ptp(limits)]
    ln_likelihood = ln_likelihood + vorticity * q - vorticity**2 * information / 2
    limit = amplitude.upper_limit95(q, information, integral.weights, limits)
    return Sampled(replace(integral, cube=cube, rows=ln_likelihood[:, None]), sampled.nested, limit)


def _nested(
    integrand: Integrand,
    dimensions: int,
    background: Background,
    live_points: int,
    efficiency: float,
    rng: np.random.Generator,
) -> Sampled:
    def at_point(point: Real) -> tuple[float, Real]:
        values, rows = integrand(point[None])
        return float(values[0]), rows[0]

    derived = at_point(np.full(dimensions, 0.5))[1].size
    run = run_multinest(
        at_point, dimensions=dimensions, derived=derived, live_points=live_points, rng=rng, efficiency=efficiency
    )
    # MultiNest spreads its prior over the points that it can use alone.
    with np.errstate(divide="ignore"):
        usable = np.isfinite(background.space.place(rng.random((2**17, background.space.dimensions))).ln_density)
    run = run.scaled(float(np.log(usable.mean())))
    return Sampled(Integral(run.ln_evidence, run.error, run.cube, run.derived, run.weights), run)
