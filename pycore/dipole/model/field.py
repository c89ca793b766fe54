"""The field, which is the full sky's coefficients: drawn from the model, and drawn given a map."""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.lockstep import Request, Solving
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.settings import DipoleSettings
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation
from pycore.sky.simulate import draw_correlated_noise, noisy_map
from pycore.sky.solver.inverse_covariance import SignalCovariance
from pycore.sky.transform import transform

# A bound on a draw's error along its worst direction. It is in σ of the field's prior, which is
# all that a sweep uses the field in.
DRAW_ACCURACY = 0.1


class Fields(NamedTuple):
    """Coefficients in µK: the modulated CMB's with no beam, and any correlated noise's."""

    cmb: Complex
    noise: Complex | None


class SkyModel:
    """A modulated sky, as an instrument sees it.

    Coefficients are in µK and spectra in µK², and both run from ℓ = 0 to the instrument's lmax.

    Attributes
    ----------
    degrees, transfer : ndarray
        Each coefficient's ℓ, and its beam times pixel window.
    low : ndarray of int
        The coefficients that the modulation touches: those to the settings' lmax + 1.
    fiducial : ndarray
        The given spectrum.
    """

    def __init__(self, instrument: Instrument, settings: DipoleSettings) -> None:
        require_resolved(instrument, settings.lmax)
        self.instrument = instrument
        self.modulation = Modulation(settings)
        self.degrees = harmonics.degrees_and_orders(instrument.lmax)[0]
        self.low = np.flatnonzero(self.degrees <= settings.lmax + 1)
        self.transfer = instrument.transfer[self.degrees]
        self.fiducial = instrument.spectrum[: instrument.lmax + 1]
        self._masked = np.flatnonzero(~instrument.mask)

    def draw_sky(
        self, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> tuple[Real, Complex]:
        """A map that is zero where masked, and the modulated coefficients in it."""
        alm = self._draw_field(spectrum, parameters, rng)
        return noisy_map(self.instrument, self.transfer * alm, rng), alm

    def draw_sky_quickly(
        self, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> tuple[Real, Fields]:
        """The same by a transform in single precision, whose rounding is far under any noise."""
        instrument = self.instrument
        alm = self._draw_field(spectrum, parameters, rng)
        to_map = transform(instrument.nside, instrument.lmax, single=True)
        pixels = instrument.effective_noise.draw(rng)
        noise = draw_correlated_noise(instrument, rng)
        if noise is None:
            pixels += to_map.synthesise(alm[None], instrument.transfer[None])[0]
        else:
            pixels += to_map.synthesise((self.transfer * alm + noise)[None])[0]
        pixels[self._masked] = 0.0
        return pixels, Fields(alm, noise)

    def observed_covariance(self, spectrum: Real, parameters: Parameters) -> SignalCovariance:
        """The modulated sky's covariance, (I + M) C_ℓ (I + M)ᵀ, through the beam."""
        transfer = self.instrument.transfer
        multiply = self.modulation.covariance(spectrum, parameters, transfer, transfer)
        return SignalCovariance(spectrum * transfer**2, self.modulation.lmax + 1, multiply)

    def draw_given_data(
        self,
        observation: Observation,
        spectrum: Real,
        parameters: Parameters,
        rng: np.random.Generator,
    ) -> Solving[Fields]:
        """A constrained realisation: a new sky plus the Wiener filter of the data less its map."""
        pixels, drawn = self.draw_sky_quickly(spectrum, parameters, rng)
        signal = self.observed_covariance(spectrum, parameters)
        answer = yield Request(observation.data - pixels, signal, DRAW_ACCURACY)

        transfer = self.instrument.transfer
        wiener = harmonics.scale(answer.alm, spectrum * transfer)
        multiply = self.modulation.covariance(
            spectrum, parameters, transfer, np.ones(transfer.size)
        )
        wiener[self.low] = multiply(answer.alm[self.low])
        if drawn.noise is None:
            return Fields(drawn.cmb + wiener, None)
        noise_wiener = harmonics.scale(answer.alm, self.instrument.correlated_spectrum)
        return Fields(drawn.cmb + wiener, drawn.noise + noise_wiener)

    def _draw_field(
        self, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> Complex:
        alm = harmonics.draw_alm(spectrum, rng)
        alm[self.low] = self.modulation.apply(alm[self.low], parameters)
        return alm


def require_resolved(instrument: Instrument, lmax: int) -> None:
    """Raise InputError unless the map and spectrum hold all that a modulation to lmax touches."""
    # Correlated noise can take the instrument's lmax past the end of its beam.
    last_seen = np.flatnonzero(np.abs(instrument.transfer) > np.finfo(float).eps)[-1]
    highest = min(last_seen - 1, 3 * instrument.nside - 1)
    if lmax > highest:
        raise InputError(
            f"the modulation's lmax is {lmax}, but this map holds the CMB only to l = {highest}"
        )
    if np.any(instrument.spectrum[2 : lmax + 2] <= 0):
        raise InputError(f"the spectrum must be positive up to l = {lmax + 1}")
