"""The modulation operator I + M, and the density of a modulated field.

M multiplies each multipole by f(ℓ), and then the sky by v·n (Shaikh et al. 2019, section 2).

A *position* is the sampler's four coordinates for v and α, which csrc/trajectory.h defines. An
*energy* is minus the logarithm of a density.
"""

from collections.abc import Callable
from typing import NamedTuple

import healpy
import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.settings import DipoleSettings
from pycore.errors import ConvergenceError
from pycore.runtime.storage import stored
from pycore_kernels.modulation import Kernel

# Three coordinates for v and one for α. Those that a model lacks stay at zero.
POSITION_SIZE = 4


@stored
class Parameters(NamedTuple):
    """A modulation: the vector v at the pivot, in the map's frame, and the index α."""

    vector: Real
    alpha: float


class State(NamedTuple):
    """A position, with its energy and that energy's gradient."""

    position: Real
    energy: float
    gradient: Real


ISOTROPIC = Parameters(np.zeros(3), 0.0)


class Modulation:
    """I + M, on coefficients in µK with the band limit lmax + 1.

    Densities are those of the field and the spectrum that were last given to `condition_on`.
    """

    def __init__(self, settings: DipoleSettings) -> None:
        self.lmax = settings.lmax
        self.size = healpy.Alm.getsize(self.lmax + 1)
        self._settings = settings
        self._last_alpha = np.nan
        self._last_shape = np.empty(0)

        # The kernel keeps these arrays: it reads the first two, and writes the others.
        ln_multipole = np.log(np.maximum(np.arange(self.lmax + 2), 1) / settings.pivot)
        self._inverse_spectrum = np.zeros(self.lmax + 2)
        kernel_shape = np.zeros(self.lmax + 2)
        self._power = np.zeros(self.lmax + 2)
        largest_amplitude = settings.prior_radius if settings.prior == "ball" else np.inf
        self._kernel = Kernel(
            ln_multipole,
            self._inverse_spectrum,
            kernel_shape,
            self._power,
            *settings.alpha_ends,
            settings.lmin,
            largest_amplitude,
        )

    def shape(self, alpha: float) -> Real:
        """f(ℓ) from ℓ = 0 to lmax + 1."""
        # A sweep asks for the same one many times.
        if alpha != self._last_alpha:
            self._last_alpha = alpha
            self._last_shape = self._settings.shape(alpha)
        return self._last_shape

    def apply(self, field: Complex, parameters: Parameters, *, transposed: bool = False) -> Complex:
        """(I + M) field, or its transpose's, with no monopole or dipole."""
        result = np.empty(self.size, complex)
        weights = self.shape(parameters.alpha)
        self._kernel.apply(parameters.vector, weights, transposed, field, result)
        return result

    def covariance(
        self, spectrum: Real, parameters: Parameters, before: Real, after: Real
    ) -> Callable[[Complex], Complex]:
        """The product with after (I + M) C_ℓ (I + M)ᵀ before. The two windows run from ℓ = 0."""
        weights = self.shape(parameters.alpha)

        def multiply(field: Complex) -> Complex:
            result = np.empty(self.size, complex)
            vector = parameters.vector
            self._kernel.covariance(vector, weights, spectrum, before, after, field, result)
            return result

        return multiply

    def condition_on(self, field: Complex, spectrum: Real) -> None:
        """Set the modulated field, and the unmodulated spectrum in µK² from ℓ = 0."""
        self._inverse_spectrum[2:] = 1 / spectrum[2 : self.lmax + 2]
        self._kernel.load(field)

    def condition_on_noisy(self, total: Complex, summed: Real, gain: Real, offset: Complex) -> None:
        """The same for a field with noise in it: y, C_ℓ + N_ℓ, W and m of sampling/noisy_field."""
        self._inverse_spectrum[2:] = 1 / summed[2:]
        self._kernel.load_with_mean(total + offset, gain, offset)

    def energy(self, parameters: Parameters) -> float:
        """−ln p(field | spectrum, parameters), less its term in the spectrum alone.

        It is infinite if the modulation cannot be undone.
        """
        weights = self.shape(parameters.alpha)
        return self._kernel.energy(parameters.vector, weights, False)[0]

    def energy_and_gradient(self, parameters: Parameters) -> tuple[float, Real]:
        """The same, and its gradient by v and α."""
        weights = self.shape(parameters.alpha)
        energy, gradient = self._kernel.energy(parameters.vector, weights, True)
        return energy, np.array(gradient)

    def power(self, parameters: Parameters) -> Real:
        """The sum over m of the unmodulated field's squares, in µK², from ℓ = 0 to lmax + 1."""
        if not np.isfinite(self.energy(parameters)):
            raise ConvergenceError(
                "the modulation could not be undone: its amplitude is too near to 1"
            )
        return self._power.copy()

    def last_power(self) -> Real:
        """`power`, where an energy was last taken."""
        return self._power.copy()

    def last_unmodulated(self) -> Complex:
        """The unmodulated field in µK, where an energy was last taken."""
        field = np.empty(self.size, complex)
        self._kernel.unmodulated(field)
        return field

    def field_gradient_and_power(self) -> tuple[Complex, Real]:
        """The energy's gradient by the field, and `power`, where a gradient was last taken."""
        gradient = np.empty(self.size, complex)
        self._kernel.field_gradient(gradient)
        return gradient, self._power.copy()

    def locate(self, position: Real) -> tuple[Parameters, float]:
        """The parameters at a position, and ln of the prior's density in the position."""
        vector, alpha, ln_prior = self._kernel.locate(position)
        return Parameters(np.array(vector), alpha), ln_prior

    def state(self, position: Real) -> State:
        """Its energy includes the prior's."""
        energy, gradient = self._kernel.evaluate(position)
        return State(position, energy, np.array(gradient))

    def trajectory(
        self,
        start: State,
        momentum: Real,
        inverse_mass: Real,
        step: float,
        steps: int,
        *,
        forest_ruth: bool,
    ) -> tuple[State, Real]:
        """The state and the momentum at the end of a Hamiltonian trajectory."""
        position = start.position.copy()
        momentum = momentum.copy()
        energy, gradient = self._kernel.run(
            inverse_mass,
            step,
            steps,
            forest_ruth,
            position,
            momentum,
            start.energy,
            start.gradient,
        )
        return State(position, energy, np.array(gradient)), momentum
