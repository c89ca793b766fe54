"""The evidence and the posterior of one model, by importance sampling or by MultiNest."""

from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi import amplitude
from pycore.bianchi.background import Background
from pycore.bianchi.importance import Integral, integrate
from pycore.bianchi.model import PatternModel
from pycore.bianchi.proposals import Product, Proposal, Uniform, fit_mixture
from pycore.bianchi.scouting import scout
from pycore.runtime.multinest import NestedRun, run_multinest


@dataclass(frozen=True)
class Sampled:
    """Points of the whole cube. Each of the integral's rows holds ln L."""

    integral: Integral
    nested: NestedRun | None = None


def by_quadrature(model: PatternModel, cosmology: Integral, rng: np.random.Generator) -> tuple[PatternModel, Sampled]:
    """`cosmology` is the posterior without a pattern. The model comes back with the cube that the points are in."""
    limits = model.settings.priors.vorticity
    model, patterns = scout(model, cosmology, rng)
    cosmologies: Proposal = Uniform(model.cosmic_dimensions)
    if model.cosmic_dimensions:
        cosmologies = fit_mixture(cosmologies, cosmology.cube, cosmology.weights, 0.01, rng)

    def integrand(cube: Real) -> tuple[Real, Real]:
        found, fit = model.fit(cube)
        marginal = amplitude.marginalise(fit, limits, rng.random((len(fit.q), 2)))
        rows = np.c_[found.ln_likelihood, marginal.gamma, marginal.q, marginal.information]
        return found.spread(found.ln_density + found.ln_likelihood + marginal.ln_ratio, -np.inf), found.spread(rows, 0)

    integral = integrate(integrand, Product(cosmologies, patterns), model.settings.tolerance, rng)
    ln_likelihood, gamma, q, information = integral.rows.T
    vorticity = amplitude.draw_vorticity(q, information, limits, rng.random(q.size))
    cube = np.c_[integral.cube, gamma / (2 * np.pi), (vorticity - limits[0]) / np.ptp(limits)]
    ln_likelihood = ln_likelihood + vorticity * q - vorticity**2 * information / 2
    return model, Sampled(replace(integral, cube=cube, rows=ln_likelihood[:, None]))


def by_multinest(
    background: Background, model: PatternModel | None, live_points: int, rng: np.random.Generator
) -> Sampled:
    """All parameters jointly, as in the paper."""

    def ln_integrand(point: Real) -> tuple[float, Real]:
        if model is None:
            found = background.at(point[None])
            ln_likelihood, ln_density = (
                found.spread(each, -np.inf) for each in (found.ln_likelihood, found.ln_density)
            )
        else:
            ln_likelihood, _, ln_density = model.ln_likelihood(point[None])
        return float(ln_likelihood[0] + ln_density[0]), np.maximum(ln_likelihood, -1e99)

    dimensions = background.space.dimensions if model is None else model.dimensions
    periodic = () if model is None else (dimensions - 4, dimensions - 2)
    run = run_multinest(
        ln_integrand, dimensions=dimensions, derived=1, live_points=live_points, rng=rng, periodic=periodic
    )
    # MultiNest spreads its prior over the points that it can use alone.
    with np.errstate(divide="ignore"):
        usable = np.isfinite(background.space.place(rng.random((2**17, background.space.dimensions))).ln_density)
    run = run.scaled(float(np.log(usable.mean())))
    return Sampled(Integral(run.ln_evidence, run.error, run.cube, run.derived, run.weights), run)
