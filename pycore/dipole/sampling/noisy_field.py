"""Steps that hold the sum of the CMB and the correlated noise, in place of the CMB alone.

The data pin that sum, but not how it divides. A drawn CMB so fixes v and C_ℓ far more tightly than
they do, and steps that hold it creep.

Let n be the noise with the beam divided out, N_ℓ its spectrum, and W = C_ℓ/(C_ℓ + N_ℓ). For the
unmodulated sky s, the sum z = s + n is independent of the offset m = s/W − z. The two fields add to

    y = (I + M) s + n = (I + M W)(z + m) − m

So at fixed y and m, the density is that of a modulated field with the shape f W and the spectrum
C_ℓ + N_ℓ. The steps hold y, and m in units of its own rms. This is a change of variables, with no
approximation.
"""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.sampling.tuning import acceptance_probability
from pycore.sky import harmonics

# Each ln C_ℓ is proposed from its density in so many cells between the prior's ends.
CELLS = 128


class NoisyField(NamedTuple):
    """y in µK, and m over its rms. Both reach lmax + 1."""

    total: Complex
    offset: Complex


class NoisySteps:
    """Spectra are in µK² from ℓ = 0."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._modulation = problem.modulation
        self._degrees = problem.model.degrees[problem.model.low]
        self._noise = problem.mode_counts.shared_noise

        # Where only part of the noise is shared, that part is drawn given the whole.
        transfer = problem.observation.transfer[: self._noise.size]
        whole = problem.observation.correlated_spectrum[: self._noise.size]
        ratios = np.divide(self._noise, whole, where=whole > 0, out=np.zeros(whole.size))
        self._to_part = (ratios * transfer)[self._degrees]
        fractions = ratios * transfer**2
        self._part_scatter = self._noise * np.where(np.isclose(fractions, 1), 0.0, 1 - fractions)

        prior = problem.spectrum_prior
        self._rows = np.arange(prior.low.size)
        self._cell_width = prior.ln_range / CELLS
        centres = prior.low[:, None] * np.exp((np.arange(CELLS) + 0.5) * self._cell_width)
        self._cell_terms = self._spectrum_terms(centres.T)

    def join(
        self,
        unmodulated: Complex,
        cmb: Complex,
        noise: Complex,
        spectrum: Real,
        rng: np.random.Generator,
    ) -> NoisyField:
        """From s, (I + M) s and the noise as the map holds it, each in µK to lmax + 1."""
        part = self._to_part * noise
        if self._part_scatter.any():
            part += harmonics.draw_alm(self._part_scatter, rng)
        ratios, rms = self._ratios_and_rms(spectrum)
        offset = ratios[self._degrees] * unmodulated - part
        scales = np.divide(1, rms, where=rms > 0, out=np.zeros(rms.size))
        return NoisyField(cmb + part, scales[self._degrees] * offset)

    def condition_on(self, field: NoisyField, spectrum: Real) -> None:
        """Make the modulation's energies those of this field. Its `power` is then z's."""
        ratios, rms = self._ratios_and_rms(spectrum)
        offset = rms[self._degrees] * field.offset
        summed = spectrum[: ratios.size] + self._noise
        self._modulation.condition_on_noisy(field.total, summed, 1 / (1 + ratios), offset)

    def move_spectrum(
        self, field: NoisyField, spectrum: Real, parameters: Parameters, rng: np.random.Generator
    ) -> None:
        """Change all the sampled C_ℓ in place.

        z depends on them only through M W, so they are proposed as if it were that of the given
        spectrum. A Metropolis step then corrects for the difference.
        """
        problem = self._problem
        sampled = problem.sampled
        self.condition_on(field, problem.model.fiducial)
        if not np.isfinite(self._modulation.energy(parameters)):
            return
        power = self._modulation.last_power()[sampled]

        def neglected_energy(trial: Real) -> float:
            self.condition_on(field, trial)
            _, by_power = self._spectrum_terms(trial[sampled])
            return self._modulation.energy(parameters) - float(by_power @ power)

        proposed = spectrum.copy()
        proposed[sampled] = self._step_given_power(spectrum[sampled], power, rng)
        change = neglected_energy(proposed) - neglected_energy(spectrum)
        if rng.random() < acceptance_probability(change):
            spectrum[sampled] = proposed[sampled]

    def _step_given_power(self, current: Real, power: Real, rng: np.random.Generator) -> Real:
        """A Metropolis step of each C_ℓ, to a draw from the cells, which is nearly always taken."""
        low = self._problem.spectrum_prior.low
        constants, by_power = self._cell_terms
        in_cells = constants + by_power * power
        cumulative = np.cumsum(np.exp(in_cells.min(axis=0) - in_cells), axis=0)
        quantiles, within, chances = rng.random((3, power.size))
        cells = np.count_nonzero(cumulative < quantiles * cumulative[-1], axis=0)
        proposed = low * np.exp((cells + within) * self._cell_width)

        current_cells = (np.log(current / low) / self._cell_width).astype(int)
        both_cells = np.array([np.clip(current_cells, 0, CELLS - 1), cells])
        constants, by_power = self._spectrum_terms(np.array([current, proposed]))
        before, after = constants + by_power * power - in_cells[both_cells, self._rows]
        return np.where(np.log1p(-chances) < before - after, proposed, current)

    def _spectrum_terms(self, sampled: Real) -> tuple[Real, Real]:
        """a and b in the energy a + b Σ|z|² of each ln C_ℓ, which lie along the last axis."""
        problem = self._problem
        summed = sampled + self._noise[problem.sampled]
        constants = problem.mode_counts.modes / 2 * np.log(summed)
        return constants - problem.spectrum_prior.exponent * np.log(sampled), 0.5 / summed

    def _ratios_and_rms(self, spectrum: Real) -> tuple[Real, Real]:
        """N_ℓ/C_ℓ and the rms of m in µK, to lmax + 1."""
        ratios = np.zeros(self._noise.size)
        ratios[2:] = self._noise[2:] / spectrum[2 : ratios.size]
        return ratios, np.sqrt(self._noise * (1 + ratios))
