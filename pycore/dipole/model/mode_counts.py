"""How much of the modulated sky a map shows. These are rough counts of modes, which only steer faster calculations."""

import numpy as np

from pycore.arrays import Real
from pycore.dipole.model.modulation import prior_radius, shape
from pycore.dipole.model.spectrum import SpectrumPrior
from pycore.dipole.settings import DipoleSettings
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation


class View:
    """Arrays by multipole run from ℓ = 2 to lmax."""

    def __init__(self, observation: Observation, settings: DipoleSettings) -> None:
        self._settings, self.f_sky, ell = (
            settings,
            observation.f_sky,
            np.arange(2, settings.lmax + 1),
        )
        directions = pixel_directions(observation.nside, np.flatnonzero(observation.mask))
        self.centre = directions.mean(axis=0)
        """The mean direction of the kept pixels. Its length is 0 for a whole sky, ½ for a half, and 1 for a spot."""
        offsets = directions - self.centre
        self._spread = np.einsum("pi,pj->ij", offsets, offsets) / len(offsets)
        self.modes = 2 * ell + 1.0
        response = np.maximum(observation.transfer[ell] ** 2, np.finfo(float).eps ** 2)
        self.noise = observation.typical_white_variance * observation.pixel_area / response
        """N_ℓ in µK², with the beam divided out."""
        self._seen = self.f_sky * self.modes / (1 + self.noise / observation.spectrum[ell]) ** 2
        # The precision that its prior gives ln C_ℓ is worth this many modes.
        self._prior_modes = 24 / SpectrumPrior(observation.spectrum, settings).ln_range ** 2
        if settings.spectrum == "fixed":
            self._prior_modes = np.inf
        self.measured_share = self._seen / (self._seen + self._prior_modes)
        """The share of each ln C_ℓ's precision that comes from the data."""

    def ln_gain(self, vector: Real, weights: Real) -> Real:
        """The logarithm of the factor by which a modulation with f(ℓ) = weights raises the kept sky's power."""
        return np.log(
            (1 + weights * (vector @ self.centre)) ** 2
            + weights**2 * (vector @ self._spread @ vector)
        )

    def spectrum_share(self) -> float:
        """Of a whole sky's information on ln C_ℓ, the least share that the data and the prior hold."""
        # Under a mask, neighbouring multipoles share their modes, which costs each another factor of f_sky.
        return float(np.min((self.f_sky * self._seen + self._prior_modes) / self.modes))

    def vector_share(self) -> float:
        """The same for v, along its worst direction, with the spectrum following it as far as it is free."""
        settings, alpha = self._settings, max(self._settings.indices)
        weights = 2 * shape(settings.lmax, settings.pivot, alpha)[2:-1] ** 2
        along_centre, held = (
            np.outer(self.centre, self.centre),
            self._seen * (1 - self.measured_share),
        )
        from_data = weights @ self._seen * self._spread + weights @ held * along_centre
        from_field = (
            weights @ self.modes * (np.eye(3) / 3 + self.measured_share.mean() * along_centre)
        )
        from_prior = 5 / prior_radius(settings, alpha) ** 2 * np.eye(3)
        return float(
            np.linalg.eigvals(
                np.linalg.solve(from_field + from_prior, from_data + from_prior)
            ).real.min()
        )
