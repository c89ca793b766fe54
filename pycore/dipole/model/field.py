"""The sky's harmonic coefficients: drawn from the model, and drawn given the data."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import ModulatedField, Parameters
from pycore.dipole.settings import DipoleSettings
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.observation import Observation
from pycore.sky.simulate import noisy_map
from pycore.sky.solver.inverse_covariance import InverseCovariance, Signal

# A bound on a draw's error along its worst direction, in σ of the field's prior, which is all that a sweep uses it in.
DRAW_ACCURACY = 0.1


class SkyModel:
    """Coefficients reach the observation's lmax. The `low` ones, to lmax + 1, are those that modulation touches."""

    def __init__(self, observation: Observation, settings: DipoleSettings) -> None:
        require_resolved(observation, settings.lmax)
        self.observation, self.modulated = observation, ModulatedField(settings)
        self.degrees = harmonics.degrees_and_orders(observation.lmax)[0]
        self.low = np.flatnonzero(self.degrees <= settings.lmax + 1)
        self.transfer = observation.transfer[self.degrees]
        self.fiducial = observation.spectrum[: observation.lmax + 1]

    def draw_sky(
        self, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> tuple[Real, Complex]:
        """A map that is zero where masked, and the modulated coefficients in it."""
        alm = harmonics.draw_alm(spectrum, rng)
        alm[self.low] = self.modulated.modulate(alm[self.low], parameters)
        return noisy_map(self.observation, self.transfer * alm, rng), alm

    def covariance(self, spectrum: Real, parameters: Parameters) -> Signal:
        """Multiplies coefficients by the modulated sky's covariance."""
        variances = spectrum[self.degrees]

        def multiply(alm: Complex) -> Complex:
            result = variances * alm
            low = variances[self.low] * self.modulated.modulate(
                alm[self.low], parameters, transposed=True
            )
            result[self.low] = self.modulated.modulate(low, parameters)
            return result

        return multiply

    def observed_covariance(self, spectrum: Real, parameters: Parameters) -> Signal:
        """The same, through the beam."""
        covariance = self.covariance(spectrum, parameters)
        return lambda alm: self.transfer * covariance(self.transfer * alm)

    def draw_given_data(
        self,
        inverse: InverseCovariance,
        spectrum: Real,
        parameters: Parameters,
        rng: np.random.Generator,
    ) -> Complex:
        """An exact draw, whatever the last one was: a fresh sky, plus the Wiener filter of the data less its map."""
        pixels, alm = self.draw_sky(spectrum, parameters, rng)
        signal = self.observed_covariance(spectrum, parameters)
        filtered = inverse.filter(
            self.observation.data - pixels, accuracy=DRAW_ACCURACY, signal=signal
        )
        return alm + self.covariance(spectrum, parameters)(filtered)


def require_resolved(observation: Observation, lmax: int) -> None:
    highest = min(observation.lmax - 1, 3 * observation.nside - 1)
    if lmax > highest:
        raise InputError(
            f"the modulation's lmax is {lmax}, but this map holds the CMB only to l = {highest}"
        )
    if np.any(observation.spectrum[2 : lmax + 2] <= 0):
        raise InputError(f"the spectrum must be positive up to l = {lmax + 1}")
