"""A move that scales one C_ℓ and its part of the field together (Jewell et al. 2009).

A multipole near the noise may have next to no power. A drawn field then pins its C_ℓ to within cosmic variance, and
Gibbs steps creep down that tail. At a fixed s_ℓm/√C_ℓ the data alone hold it, and ln L is quadratic in the scale.
"""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.sampling.chain import Problem
from pycore.sky import harmonics
from pycore.sky.marginalised import DipoleFit

# A multipole is moved if the data would be less than e to this power as likely with it as without.
FAINT_LN_RATIO = 20.0
MOST_MULTIPOLES = 6
# Each costs one transform, and then any number of these steps in the logarithm of the scale.
STEP_WIDTHS = np.tile([0.15, 0.5, 1.5], 3)
# Under a flat prior the modulation can be too strong to undo by iteration.
STRONGEST, UNDONE_TO = 0.6, 1e-6


class Rescaling:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        view, observation = problem.view, problem.model.observation
        signal_to_noise = problem.model.fiducial[problem.sampled] / view.noise
        ln_ratios = view.f_sky * view.modes * (signal_to_noise - np.log1p(signal_to_noise)) / 2
        self.multipoles = 2 + np.flatnonzero(ln_ratios < FAINT_LN_RATIO)
        self._weights = 1 / observation.white_variance
        self._dipole = DipoleFit(observation.nside, self._weights)

    def move(
        self, alm: Complex, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> None:
        """Changes the modulated field and the spectrum in place."""
        model, modulated = self._problem.model, self._problem.modulated
        strength = float(
            np.linalg.norm(parameters.vector) * modulated.shape(parameters.alpha).max()
        )
        if strength > STRONGEST:
            return
        observation, degrees = model.observation, model.degrees[model.low]
        unmodulated = alm[model.low]
        for _ in range(int(np.ceil(np.log(UNDONE_TO) / np.log(max(strength, UNDONE_TO))))):
            unmodulated = unmodulated + alm[model.low] - modulated.modulate(unmodulated, parameters)
        residual = observation.data - harmonics.synthesise(model.transfer * alm, observation.nside)

        for ell in rng.permutation(self.multipoles)[:MOST_MULTIPOLES]:
            part = modulated.modulate(np.where(degrees == ell, unmodulated, 0), parameters)
            template = self._dipole.removed(
                harmonics.synthesise(model.transfer[model.low] * part, observation.nside)
            )
            weighted = self._weights * template
            q, information = np.sum(weighted * residual), np.sum(weighted * template)
            scale = self._draw_scale(ell, float(spectrum[ell]), q, information, rng)
            spectrum[ell] *= scale**2
            alm[model.low] += (scale - 1) * part
            residual -= (scale - 1) * template

    def _draw_scale(
        self, ell: int, power: float, q: float, information: float, rng: np.random.Generator
    ) -> float:
        """By Metropolis steps from 1. A change c of the scale adds cq − c²F/2 to ln L."""
        prior = self._problem.spectrum_prior
        scale, ln_density = 1.0, 0.0
        factors = np.exp(STEP_WIDTHS * rng.standard_normal(STEP_WIDTHS.size))
        for factor, allowed_fall in zip(factors, rng.exponential(size=factors.size), strict=True):
            trial = scale * factor
            if not prior.low[ell - 2] <= power * trial**2 <= prior.high[ell - 2]:
                continue
            ln_trial = (
                (trial - 1) * q
                - (trial - 1) ** 2 * information / 2
                + 2 * prior.exponent * np.log(trial)
            )
            if ln_density - ln_trial < allowed_fall:
                scale, ln_density = trial, ln_trial
        return scale
