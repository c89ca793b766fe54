"""The mean of a Gaussian likelihood over a ball, by a saddle-point expansion."""

import numpy as np
from scipy.optimize import brentq

from pycore.arrays import Real


def ln_mean_in_ball(slope: Real, fisher: Real, radius: float) -> float:
    """ln of the mean of exp(slope·v − v·fisher·v/2) over a ball in three dimensions, to about 0.01.

    The integral's Laplace transform in radius² is a Gaussian integral, exp(K). That is inverted at
    K's saddle point, with the next term of the expansion (Daniels 1954).
    """
    curvatures, axes = np.linalg.eigh(fisher * radius**2 / 2)
    squares = (radius * slope @ axes) ** 2 / 4

    def derivative(order: int, rate: float) -> float:
        """K's, without its sign, its linear term and a factor of (order − 1)!."""
        widths = 1 / (rate + curvatures)
        return float(rate**-order + np.sum(widths**order * (0.5 + order * squares * widths)))

    beyond_saddle = 4 + 2 * np.sqrt(squares.sum())
    rate = brentq(lambda each: derivative(1, each) - 1, 1.0, beyond_saddle)
    ln_gaussians = squares / (rate + curvatures) + np.log(np.pi / (rate + curvatures)) / 2
    ln_peak = rate - np.log(rate) + np.sum(ln_gaussians)

    second = derivative(2, rate)
    third = 2 * derivative(3, rate)
    fourth = 6 * derivative(4, rate)
    correction = fourth / (8 * second**2) - 5 * third**2 / (24 * second**3)
    ln_integral = ln_peak + correction - np.log(2 * np.pi * second) / 2
    return float(ln_integral - np.log(4 * np.pi / 3))
