"""The modulation operator, and the density of a modulated field. csrc/trajectory.h defines the coordinates."""

from typing import NamedTuple

import healpy
import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from pycore.arrays import Complex, Real
from pycore.dipole.settings import DipoleSettings
from pycore.errors import ConvergenceError
from pycore.runtime.storage import stored
from pycore.runtime.threads import thread_count
from pycore_kernels.modulation import Kernel


@stored
class Parameters(NamedTuple):
    vector: Real
    """In the map's frame, at the pivot."""
    alpha: float


class State(NamedTuple):
    """A point in the sampler's coordinates, with minus the logarithm of its density."""

    position: Real
    energy: float
    gradient: Real


ISOTROPIC = Parameters(np.zeros(3), 0.0)


def shape(lmax: int, pivot: float, alpha: float | Real) -> Real:
    """f(ℓ) for ℓ ≤ lmax + 1, along the last axis."""
    ell = np.arange(lmax + 2)
    return ((ell >= 2) & (ell <= lmax)) * (np.maximum(ell, 1) / pivot) ** np.asarray(alpha)[
        ..., None
    ]


def ball_radius(pivot: float, alpha: float | Real) -> Real:
    """The largest amplitude at the pivot for which A(ℓ) ≤ ½ at every ℓ."""
    return 0.5 * (pivot / 2) ** np.asarray(alpha)


def prior_radius(settings: DipoleSettings, alpha: float) -> float:
    """The largest amplitude that the prior allows. A flat prior ends where I + M is singular, which m = 0 is first."""
    if settings.prior == "ball":
        return float(ball_radius(settings.pivot, alpha))
    ell, weights = np.arange(3, settings.lmax + 1), shape(settings.lmax, settings.pivot, alpha)
    couplings = ell * np.sqrt(weights[ell - 1] * weights[ell] / (4 * ell**2 - 1))
    return float(1 / eigvalsh_tridiagonal(np.zeros(ell.size + 1), couplings)[-1])


class ModulatedField:
    """Fields have the band limit lmax + 1. Densities are of the field and spectrum last given to `condition_on`."""

    def __init__(self, settings: DipoleSettings) -> None:
        self.lmax, self._pivot = settings.lmax, settings.pivot
        self._last_shape = np.nan, np.empty(0)
        self.size = healpy.Alm.getsize(self.lmax + 1)
        self._inverse_spectrum, self._power = np.zeros(self.lmax + 2), np.zeros(self.lmax + 2)
        ln_multipole = np.log(np.maximum(np.arange(self.lmax + 2), 1) / settings.pivot)
        arrays = ln_multipole, self._inverse_spectrum, np.zeros(self.lmax + 2), self._power
        self._kernel = Kernel(*arrays, *settings.indices, settings.prior == "ball")

    def shape(self, alpha: float) -> Real:
        if alpha != self._last_shape[0]:  # a solve asks for the same one at each iteration
            self._last_shape = alpha, shape(self.lmax, self._pivot, alpha)
        return self._last_shape[1]

    def modulate(
        self, field: Complex, parameters: Parameters, *, transposed: bool = False
    ) -> Complex:
        """(I + M) field, with no monopole or dipole."""
        result = np.empty(self.size, complex)
        self._kernel.apply(
            parameters.vector,
            self.shape(parameters.alpha),
            transposed,
            field,
            result,
            thread_count(),
        )
        return result

    def condition_on(self, field: Complex | None, spectrum: Real) -> None:
        """None keeps the field."""
        self._inverse_spectrum[2:] = 1 / spectrum[2 : self.lmax + 2]
        if field is not None:
            self._kernel.load(field)

    def energy(self, parameters: Parameters) -> float:
        """−ln p(field | spectrum, parameters), less its term in the spectrum alone."""
        return self._kernel.energy(
            parameters.vector, self.shape(parameters.alpha), False, thread_count()
        )[0]

    def energy_and_gradient(self, parameters: Parameters) -> tuple[float, Real]:
        value, gradient = self._kernel.energy(
            parameters.vector, self.shape(parameters.alpha), True, thread_count()
        )
        return value, np.array(gradient)

    def power(self, parameters: Parameters) -> Real:
        """Σ_m |s_ℓm|² of the unmodulated field."""
        if not np.isfinite(self.energy(parameters)):
            raise ConvergenceError(
                "the modulation could not be undone: its amplitude is too near to 1"
            )
        return self._power.copy()

    def field_gradient_and_power(self) -> tuple[Complex, Real]:
        """Where the gradient was last taken."""
        gradient = np.empty(self.size, complex)
        self._kernel.field_gradient(gradient)
        return gradient, self._power.copy()

    def locate(self, position: Real) -> tuple[Parameters, float]:
        """The parameters at a position, and the logarithm of the prior's density in these coordinates."""
        vector, alpha, ln_prior = self._kernel.locate(position)
        return Parameters(np.array(vector), alpha), ln_prior

    def state(self, position: Real) -> State:
        energy, gradient = self._kernel.evaluate(position, thread_count())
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
        position, momentum = start.position.copy(), momentum.copy()
        energy, gradient = self._kernel.run(
            inverse_mass,
            step,
            steps,
            forest_ruth,
            position,
            momentum,
            start.energy,
            start.gradient,
            thread_count(),
        )
        return State(position, energy, np.array(gradient)), momentum
