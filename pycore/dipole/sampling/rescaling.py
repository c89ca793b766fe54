"""A move that scales one C_ℓ and its part of the field together (Jewell et al. 2009).

A multipole near the noise may have next to no power. A drawn field then pins its C_ℓ to within
cosmic variance, and Gibbs steps creep down that tail. At a fixed s_ℓm/√C_ℓ the data alone hold it,
and ln L is quadratic in the scale. Any correlated noise is held as it was drawn.
"""

import numpy as np

from pycore.arrays import Complex, Indices, Real
from pycore.dipole.model.field import Fields
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.model.white_fit import WhiteFit
from pycore.dipole.sampling.chain import Problem
from pycore.sky.transform import transform

# A multipole is faint if it is expected to raise ln L by less than this.
FAINT_LN_RATIO = 20.0
# Each multipole that is moved costs a transform.
MOST_MULTIPOLES = 6
# The Metropolis steps in the logarithm of its scale, which cost next to nothing.
STEP_WIDTHS = np.tile([0.15, 0.5, 1.5], 3)
# Under a flat prior, A(ℓ) can be too high for the modulation to be undone by iteration.
STRONGEST_AMPLITUDE = 0.6
UNDOING_TOLERANCE = 1e-6


def faint_multipoles(problem: Problem) -> Indices:
    """The multipoles ℓ that need the move."""
    counts = problem.mode_counts
    # Correlated noise that is held with the CMB needs no such move, and counts as signal.
    field_power = problem.model.fiducial[problem.sampled] / counts.field_fraction
    signal_to_noise = field_power / counts.unshared_noise
    ln_ratios = counts.f_sky * counts.modes * (signal_to_noise - np.log1p(signal_to_noise)) / 2
    return 2 + np.flatnonzero(ln_ratios < FAINT_LN_RATIO)


class Rescaling:
    """Each move takes a few of the faint multipoles, at random."""

    def __init__(self, problem: Problem) -> None:
        self.multipoles = faint_multipoles(problem)
        self._problem = problem
        self._fit = WhiteFit(problem.observation)

    def move(
        self, fields: Fields, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> None:
        """Change the modulated CMB, and the spectrum in µK², in place."""
        problem = self._problem
        if problem.strongest_amplitude(parameters) > STRONGEST_AMPLITUDE:
            return
        model = problem.model
        observation = problem.observation
        transfer = observation.transfer[None]
        to_map = transform(observation.nside, observation.lmax)
        alm, noise = fields
        smooth = model.transfer * alm if noise is None else model.transfer * alm + noise
        residual = observation.data - to_map.synthesise(smooth[None])[0]

        chosen = rng.permutation(self.multipoles)[:MOST_MULTIPOLES]
        unmodulated = self._undo(alm[model.low], parameters)
        alone = np.where(model.degrees[model.low] == chosen[:, None], unmodulated, 0)
        parts = np.array([problem.modulation.apply(each, parameters) for each in alone])
        top = problem.settings.lmax + 1
        part_maps = transform(observation.nside, top).synthesise(parts, transfer[:, : top + 1])

        for ell, part, part_map in zip(chosen, parts, part_maps, strict=True):
            template = self._fit.removed(part_map)
            weighted = self._fit.weights * template
            q = np.sum(weighted * residual)
            fisher = np.sum(weighted * template)

            scale = self._draw_scale(ell, float(spectrum[ell]), q, fisher, rng)
            spectrum[ell] *= scale**2
            alm[model.low] += (scale - 1) * part
            residual -= (scale - 1) * template

    def _undo(self, modulated: Complex, parameters: Parameters) -> Complex:
        """(I + M)⁻¹ modulated. Each iteration shrinks the error by the highest A(ℓ)."""
        shrinkage = max(self._problem.strongest_amplitude(parameters), UNDOING_TOLERANCE)
        iterations = int(np.ceil(np.log(UNDOING_TOLERANCE) / np.log(shrinkage)))
        field = modulated
        for _ in range(iterations):
            field = field + modulated - self._problem.modulation.apply(field, parameters)
        return field

    def _draw_scale(
        self, ell: int, power: float, q: float, fisher: float, rng: np.random.Generator
    ) -> float:
        """By Metropolis steps from 1. A change c of the scale adds cq − c²F/2 to ln L."""
        prior = self._problem.spectrum_prior
        factors = np.exp(STEP_WIDTHS * rng.standard_normal(STEP_WIDTHS.size))
        allowed_falls = rng.exponential(size=factors.size)

        scale = 1.0
        ln_density = 0.0
        for factor, allowed_fall in zip(factors, allowed_falls, strict=True):
            trial = scale * factor
            if not prior.low[ell - 2] <= power * trial**2 <= prior.high[ell - 2]:
                continue
            ln_likelihood = (trial - 1) * q - (trial - 1) ** 2 * fisher / 2
            ln_trial = ln_likelihood + 2 * prior.exponent * np.log(trial)
            if ln_density - ln_trial < allowed_fall:
                scale = trial
                ln_density = ln_trial
        return scale
