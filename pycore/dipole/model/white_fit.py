"""The likelihood of a map given all its fields, which leave only white noise."""

import numpy as np

from pycore.arrays import Real
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import DipoleFit


class WhiteFit:
    """The fit of the monopole, the dipole and the templates, under the white noise alone.

    With them marginalised, a residual map r has χ² = Σ weights × removed(r)².

    Attributes
    ----------
    weights : ndarray
        Each pixel's inverse variance in 1/µK², and zero where masked.
    """

    def __init__(self, instrument: Instrument) -> None:
        self.weights = 1 / instrument.white_variance
        self._dipole = DipoleFit(instrument.nside, self.weights)
        # Orthonormal under the weights, and orthogonal to the monopole and dipole.
        self._templates: list[Real] = []
        for template in instrument.templates:
            # The second pass takes off what rounding left, if the template is much like the others.
            new_part = self.removed(self.removed(template))
            self._templates.append(new_part / np.sqrt(np.sum(self.weights * new_part**2)))

    def removed(self, pixels: Real) -> Real:
        """The map less its fit."""
        rest = self._dipole.removed(pixels)
        for template in self._templates:
            rest -= np.einsum("p,p,p", self.weights, template, rest) * template
        return rest
