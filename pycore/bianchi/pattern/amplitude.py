"""The integral over the vorticity w and the angle γ.

The likelihood is a Gaussian in the amplitudes w (cos γ, sin γ) of the pattern's two templates.
"""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.inference.amplitude import Limits, ln_mean_ratio
from pycore.inference.low_l import MatchedFilter

# A peak in γ is 1/√(wq) radians wide, so the number of nodes grows as √(wq).
FEWEST_NODES = 8
NODES_PER_SHARPNESS = 4
MOST_NODES = 512


class Marginal(NamedTuple):
    """Each field has a value for each row of the matched filter.

    Attributes
    ----------
    ln_ratio : ndarray
        ln of the likelihood ratio, averaged over the priors of w and γ.
    gamma : ndarray
        A draw from the conditional posterior of γ, in radians.
    q, information : ndarray
        The matched filter and the Fisher information of w, at that γ.
    """

    ln_ratio: Real
    gamma: Real
    q: Real
    information: Real


def along(matched: MatchedFilter, gamma: Real) -> tuple[Real, Real]:
    """q and F of the vorticity, at the angles [row, node] in radians."""
    cos = np.cos(gamma)
    sin = np.sin(gamma)
    matrix = matched.information[:, None]
    information = (
        matrix[..., 0, 0] * cos**2 + 2 * matrix[..., 0, 1] * cos * sin + matrix[..., 1, 1] * sin**2
    )
    return matched.q[:, :1] * cos + matched.q[:, 1:] * sin, information


def marginalise(matched: MatchedFilter, limits: Limits, uniforms: Real) -> Marginal:
    """Exactly in w between its limits, and by the trapezoid rule in γ.

    Each row has two uniform numbers. The first shifts the nodes, which leaves no bias however sharp
    the peak is. The second draws a node.
    """
    sharpness = np.sqrt(limits[1] * np.linalg.norm(matched.q, axis=1).max(initial=0.0))
    count = min(int(FEWEST_NODES + NODES_PER_SHARPNESS * sharpness), MOST_NODES)
    gamma = (np.arange(count) + uniforms[:, :1]) * (2 * np.pi / count)

    q, information = along(matched, gamma)
    ln_terms = ln_mean_ratio(q, information, limits)
    highest = ln_terms.max(axis=1)
    cumulative = np.cumsum(np.exp(ln_terms - highest[:, None]), axis=1)

    rows = np.arange(len(q))
    nodes = np.sum(cumulative[:, :-1] < uniforms[:, 1:] * cumulative[:, -1:], axis=1)
    return Marginal(
        ln_ratio=highest + np.log(cumulative[:, -1] / count),
        gamma=gamma[rows, nodes],
        q=q[rows, nodes],
        information=information[rows, nodes],
    )
