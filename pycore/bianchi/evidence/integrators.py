"""The evidence and the posterior of one model, by importance sampling or by MultiNest."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.pattern import amplitude
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.evidence.first_proposal import scout
from pycore.inference.amplitude import draw_amplitude
from pycore.inference.importance import Integral, Integrand, integrate, weigh
from pycore.inference.multinest import NestedRun, run_multinest
from pycore.inference.proposals import Product, Proposal, Uniform, fit_mixture

# A run ends when its contour holds this share of the cube. At this efficiency an ellipsoid would have to be larger
# than the cube until then, so none cuts the contour.
LEAST_VOLUME, EFFICIENCY = 0.05, 0.01
# The importance sampling that shapes MultiNest's problem need only find a good proposal.
PILOT_TOLERANCE = 0.1


@dataclass(frozen=True)
class Sampled:
    """Points of the whole cube. Each of the integral's rows holds ln L."""

    integral: Integral
    nested: NestedRun | None = None
    vorticity_limit: tuple[float, float] | None = None
    """The 95% limit and its error, if there is a pattern."""


def by_quadrature(
    model: PatternModel, cosmology: Integral, tolerance: float, rng: np.random.Generator
) -> tuple[PatternModel, Sampled]:
    """`cosmology` is the posterior without a pattern. The model comes back with the cube that the points are in."""
    model, integral = _scouted(model, cosmology, tolerance, rng)
    return model, _with_amplitudes(model, Sampled(integral), rng)


def by_multinest(
    model: PatternModel, cosmology: Integral, rng: np.random.Generator
) -> tuple[PatternModel, Sampled]:
    """As `by_quadrature`, whose draws here only choose the coordinates that MultiNest works in."""
    model, pilot = _scouted(model, cosmology, PILOT_TOLERANCE, rng)
    sampled = nested(
        functools.partial(_marginal, model, rng), pilot, model.settings.live_points, rng
    )
    return model, _with_amplitudes(model, sampled, rng)


def nested(
    integrand: Integrand, pilot: Integral, live_points: int, rng: np.random.Generator
) -> Sampled:
    """The pilot's integral again, by MultiNest, with the pilot's proposal in the place of the prior.

    In the prior's own coordinates a pattern's contours are hundreds of thin islands. Ellipsoids cut off their shores,
    so the live points climb too fast and the evidence comes out high. Over the proposal the integrand is nearly flat,
    so the run can end while its new points still come from the whole cube.
    """
    dimensions = pilot.proposal.dimensions

    def at_point(uniforms: Real) -> tuple[float, Real]:
        ln_weights, cube, rows = weigh(integrand, pilot.proposal, uniforms[None])
        return float(ln_weights[0]), np.append(cube, rows)

    run = run_multinest(
        at_point,
        dimensions=dimensions,
        derived=dimensions + pilot.rows.shape[1],
        live_points=live_points,
        rng=rng,
        efficiency=EFFICIENCY,
        least_volume=LEAST_VOLUME,
    )
    cube, rows = np.hsplit(run.derived, [dimensions])
    return Sampled(
        Integral(run.ln_evidence, run.error, cube, rows, run.weights, pilot.proposal), run
    )


def _scouted(
    model: PatternModel, cosmology: Integral, tolerance: float, rng: np.random.Generator
) -> tuple[PatternModel, Integral]:
    reach = model.background.reach(cosmology, rng)
    model, patterns = scout(model, reach, rng)
    cosmologies: Proposal = Uniform(model.cosmic_dimensions)
    if model.cosmic_dimensions:
        cosmologies = fit_mixture(cosmologies, reach, np.ones(len(reach)), 0.01, rng)
    integrand = functools.partial(_marginal, model, rng)
    return model, integrate(integrand, Product(cosmologies, patterns), tolerance, rng)


def _marginal(model: PatternModel, rng: np.random.Generator, cube: Real) -> tuple[Real, Real]:
    """The integrand with γ and w integrated out. Each row holds what is needed to draw them."""
    found, fit = model.fit(cube)
    marginal = amplitude.marginalise(
        fit, model.settings.priors.vorticity, rng.random((len(fit.q), 2))
    )
    rows = np.column_stack([found.ln_likelihood, marginal.gamma, marginal.q, marginal.information])
    return found.spread(
        found.ln_density + found.ln_likelihood + marginal.ln_ratio, -np.inf
    ), found.spread(rows, 0)


def _with_amplitudes(model: PatternModel, sampled: Sampled, rng: np.random.Generator) -> Sampled:
    integral, limits = sampled.integral, model.settings.priors.vorticity
    ln_likelihood, gamma, q, information = integral.rows.T
    vorticity = draw_amplitude(q, information, limits, rng.random(q.size))
    cube = np.c_[integral.cube, gamma / (2 * np.pi), (vorticity - limits[0]) / np.ptp(limits)]
    ln_likelihood = ln_likelihood + vorticity * q - vorticity**2 * information / 2
    limit = amplitude.upper_limit95(q, information, integral.weights, limits)
    return Sampled(replace(integral, cube=cube, rows=ln_likelihood[:, None]), sampled.nested, limit)
