"""Rough counts of the modes that a map shows. They steer the chains, and set no posterior."""

import numpy as np

from pycore.arrays import Real
from pycore.dipole.model.spectrum_prior import SpectrumPrior
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.dipole.settings import DipoleSettings
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument

# Correlated noise is shared up to this multiple of the given C_ℓ, lest rounding drown the CMB.
MOST_SHARED_NOISE = 1e4


class ModeCounts:
    """Arrays by multipole run from ℓ = 2 to lmax.

    Attributes
    ----------
    centre : ndarray
        The kept pixels' mean direction. Its length is 0 for a full sky, ½ for half, 1 for a spot.
    modes : ndarray
        2ℓ + 1.
    noise : ndarray
        The power of all the noise in µK², with the beam divided out.
    shared_noise : ndarray
        The correlated part of it that a sweep holds in one field with the CMB, from ℓ = 0 to
        lmax + 1.
    unshared_noise : ndarray
        The rest.
    field_fraction : ndarray
        The CMB's part of that field's power.
    measured_fraction : ndarray
        The fraction of each ln C_ℓ's precision that comes from the data, and not from its prior.
    """

    def __init__(self, instrument: Instrument, settings: DipoleSettings) -> None:
        self._settings = settings
        self.f_sky = instrument.f_sky

        directions = pixel_directions(instrument.nside, np.flatnonzero(instrument.mask))
        self.centre = directions.mean(axis=0)
        offsets = directions - self.centre
        self._spread = np.einsum("pi,pj->ij", offsets, offsets) / len(offsets)

        ell = np.arange(2, settings.lmax + 1)
        size = settings.lmax + 2
        response = np.maximum(instrument.transfer[:size] ** 2, np.finfo(float).eps ** 2)
        correlated = instrument.correlated_spectrum[:size] / response
        spectrum = instrument.spectrum[:size]
        self.shared_noise = np.minimum(correlated, MOST_SHARED_NOISE * spectrum)
        self.field_fraction = 1 / (1 + self.shared_noise[ell] / spectrum[ell])

        self.modes = 2 * ell + 1.0
        white_power = instrument.typical_white_variance * instrument.pixel_area
        self.unshared_noise = (white_power / response + (correlated - self.shared_noise))[ell]
        self.noise = self.unshared_noise + self.shared_noise[ell]
        self._seen = self.f_sky * self.modes / (1 + self.noise / instrument.spectrum[ell]) ** 2

        # A mode gives ln C_ℓ a precision of ½, and a uniform prior one of 12/range².
        self._prior_modes = 24 / SpectrumPrior(instrument.spectrum, settings).ln_range ** 2
        if settings.spectrum == "fixed":
            self._prior_modes = np.inf
        self.measured_fraction = self._seen / (self._seen + self._prior_modes)

    def ln_gain(self, vector: Real, weights: Real) -> Real:
        """ln of the factor by which a modulation with f(ℓ) = weights raises the kept power."""
        mean_factor = 1 + weights * (vector @ self.centre)
        factor_variance = weights**2 * (vector @ self._spread @ vector)
        return np.log(mean_factor**2 + factor_variance)

    def spectrum_share(self) -> float:
        """The share of a field's information that the data and prior hold, at the worst C_ℓ."""
        in_field = self.modes * self.field_fraction**2
        # A mask mixes neighbouring multipoles, which costs each another factor of f_sky.
        return float(np.min((self.f_sky * self._seen + self._prior_modes) / in_field))

    def vector_share(self) -> float:
        """The same for v along its worst direction, with the spectrum free to follow it."""
        settings = self._settings
        alpha = max(settings.alpha_ends)
        weights = 2 * settings.shape(alpha)[2:-1] ** 2

        # Along the centre, v only scales the kept sky. That shows as far as a prior holds C_ℓ.
        along_centre = np.outer(self.centre, self.centre)
        held = self._seen * (1 - self.measured_fraction)
        from_data = weights @ self._seen * self._spread + weights @ held * along_centre
        full_sky = np.eye(3) / 3 + self.measured_fraction.mean() * along_centre
        from_field = weights @ self._field_modes() * full_sky
        from_prior = 5 / radius_at_pivot(settings, alpha) ** 2 * np.eye(3)

        shares = np.linalg.eigvals(np.linalg.solve(from_field + from_prior, from_data + from_prior))
        return float(shares.real.min())

    def field_share(self) -> float:
        """The share of a noiseless full sky's information on v that a sweep's field holds."""
        weights = self._settings.shape(max(self._settings.alpha_ends))[2:-1] ** 2
        return float(weights @ self._field_modes() / (weights @ self.modes))

    def _field_modes(self) -> Real:
        """The noiseless modes that would tell as much of v as a sweep's field does."""
        return self.modes * self.field_fraction * (1 + self.field_fraction) / 2
