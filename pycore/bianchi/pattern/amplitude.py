"""The integral over the vorticity w and the angle γ, in which the likelihood is a Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from pycore.arrays import Real
from pycore.bianchi.pattern.matched_filter import Fit
from pycore.inference.amplitude import ln_mean_ratio


class Marginal(NamedTuple):
    ln_ratio: Real
    """The likelihood ratio, averaged over the priors of w and γ."""
    gamma: Real
    """A draw from the conditional posterior, with the q and F along it."""
    q: Real
    information: Real


def along(fit: Fit, gamma: Real) -> tuple[Real, Real]:
    """q and F at the angles [row, node], for unit vorticity."""
    cos, sin, matrix = np.cos(gamma), np.sin(gamma), fit.information[:, None]
    information = (
        matrix[..., 0, 0] * cos**2 + 2 * matrix[..., 0, 1] * cos * sin + matrix[..., 1, 1] * sin**2
    )
    return fit.q[:, :1] * cos + fit.q[:, 1:] * sin, information


def marginalise(fit: Fit, limits: tuple[float, float], uniforms: Real) -> Marginal:
    """By the trapezoid rule in γ. The first of two uniforms shifts the nodes, which leaves no bias at any sharpness."""
    sharpness = limits[1] * np.linalg.norm(fit.q, axis=1).max(initial=0.0)
    count = min(int(8 + 4 * np.sqrt(sharpness)), 512)
    gamma = (np.arange(count) + uniforms[:, :1]) * (2 * np.pi / count)
    q, information = along(fit, gamma)
    ln_terms = ln_mean_ratio(q, information, limits)
    highest = ln_terms.max(axis=1)
    cumulative = np.cumsum(np.exp(ln_terms - highest[:, None]), axis=1)
    chosen = (
        np.arange(len(q)),
        np.sum(cumulative[:, :-1] < uniforms[:, 1:] * cumulative[:, -1:], axis=1),
    )
    return Marginal(
        highest + np.log(cumulative[:, -1] / count), gamma[chosen], q[chosen], information[chosen]
    )


def upper_limit95(
    q: Real, information: Real, weights: Real, limits: tuple[float, float]
) -> tuple[float, float]:
    """On w, and its sampling error. Each weighted sample gives its whole conditional, which is steadier than a draw."""
    (low, high), ln_whole = limits, ln_mean_ratio(q, information, limits)
    weights, narrowest = weights / weights.sum(), 1e-6

    def shares_in_top(part: float) -> Real:
        return part * np.exp(
            ln_mean_ratio(q, information, (high - part * (high - low), high)) - ln_whole
        )

    def top_holding(share: float) -> float:
        def excess(part: float) -> float:
            return float(np.sum(weights * shares_in_top(part))) - share

        return narrowest if excess(narrowest) >= 0 else brentq(excess, narrowest, 1.0)

    part = top_holding(0.05)
    noise = float(np.linalg.norm(weights * (shares_in_top(part) - 0.05)))
    return high - part * (high - low), (top_holding(0.05 + noise) - top_holding(0.05 - noise)) * (
        high - low
    ) / 2
