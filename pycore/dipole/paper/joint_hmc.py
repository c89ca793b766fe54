"""The sampler of Shaikh et al. 2019, section 4: one trajectory moves the field, the spectrum and the modulation.

Its masses are diagonal, and suit the observed sky. Under a mask the field then moves far too slowly.
"""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.sampling.chain import Chain, Problem, Record
from pycore.dipole.sampling.tuning import acceptance_probability
from pycore.sky import harmonics
from pycore.sky.marginalised import DipoleFit

_OUTER = 1 / (2 - 2 ** (1 / 3))
FOREST_RUTH = (_OUTER, 1 - 2 * _OUTER, _OUTER)


class JointSampler:
    """A point is one real vector: the modulation's position, ln C_ℓ, and the field's real and imaginary parts."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        model, settings, observation = problem.model, problem.settings, problem.model.observation
        self._weights = 1 / observation.white_variance
        self._dipole = DipoleFit(observation.nside, self._weights)
        self._multiplicity = harmonics.multiplicities(observation.lmax)
        self._counts = 2 * np.arange(2, settings.lmax + 1) + 1.0

        present = model.fiducial[model.degrees] > 0
        prior_precision = np.divide(
            1, model.fiducial[model.degrees], where=present, out=np.zeros(present.size)
        )
        self._prior_precision = prior_precision
        precision = (
            prior_precision
            + model.transfer**2 * self._weights[observation.mask].mean() / observation.pixel_area
        )
        field = np.divide(
            1, self._multiplicity * precision, where=present, out=np.zeros(present.size)
        )
        self._inverse_mass = np.concatenate(
            [
                np.arange(4) < settings.dimensions,
                2 / self._counts * (settings.spectrum == "sampled"),
                np.c_[field, field * (self._multiplicity == 2)].ravel(),
            ]
        )

    def warm_up(self, rng: np.random.Generator) -> tuple[Chain, Real]:
        problem = self.problem
        chain, positions = problem.start(rng, step=0.05), []
        # Each chain gets a filling of the mask of its own.
        chain.field = problem.model.draw_given_data(
            problem.inverse, chain.spectrum, problem.parameters(chain.position), rng
        )
        for _ in range(problem.settings.warmup):
            chain.tuning.adapt_step(self._move(chain, rng))
            positions.append(chain.position)
        return chain, np.array(positions[len(positions) // 2 :])

    def advance(self, chain: Chain, rungs: list[Parameters], rng: np.random.Generator) -> Record:
        problem, acceptance = self.problem, self._move(chain, rng)
        assert chain.field is not None
        problem.modulated.condition_on(chain.field[problem.model.low], chain.spectrum)
        power = problem.modulated.power(problem.parameters(chain.position))
        return problem.record(chain, chain.field, power, acceptance, rungs)

    def point(self, chain: Chain) -> Real:
        assert chain.field is not None
        return np.concatenate(
            [chain.position, np.log(chain.spectrum[self.problem.sampled]), chain.field.view(float)]
        )

    def energy_and_gradient(self, point: Real) -> tuple[float, Real]:
        problem, model = self.problem, self.problem.model
        position, spectrum, alm = self._split(point)
        values, prior = spectrum[problem.sampled], problem.spectrum_prior
        if problem.settings.spectrum == "sampled" and not np.all(
            (prior.low <= values * (1 + 1e-12)) & (values <= prior.high * (1 + 1e-12))
        ):
            return np.inf, np.zeros(point.size)
        residual = model.observation.data - harmonics.synthesise(
            model.transfer * alm, model.observation.nside
        )
        residual = self._dipole.removed(residual)
        weighted = residual * self._weights

        problem.modulated.condition_on(alm[model.low], spectrum)
        state = problem.modulated.state(position)
        by_field = self._prior_precision * alm
        by_field[model.low] = 0.0
        energy = (
            state.energy
            + np.sum(self._multiplicity * (by_field * alm.conj()).real) / 2
            + np.sum(residual * weighted) / 2
        )
        by_field[model.low], power = problem.modulated.field_gradient_and_power()
        by_field -= model.transfer * harmonics.synthesise_adjoint(weighted, model.observation.lmax)

        energy += prior.orders @ np.log(values)
        by_spectrum = prior.orders - power[problem.sampled] / (2 * values)
        return float(energy), np.concatenate(
            [state.gradient, by_spectrum, (self._multiplicity * by_field).view(float)]
        )

    def _split(self, point: Real) -> tuple[Real, Real, Complex]:
        position, ln_spectrum, field = np.split(point, [4, 4 + self._counts.size])
        spectrum = self.problem.model.fiducial.copy()
        spectrum[self.problem.sampled] = np.exp(np.minimum(ln_spectrum, 100))
        return position, spectrum, field.view(complex)

    def _move(self, chain: Chain, rng: np.random.Generator) -> float:
        point, (step, steps) = self.point(chain), chain.tuning.trajectory(rng)
        # The momentum is held in units of the root of its mass.
        reach = np.sqrt(self._inverse_mass)
        momentum = rng.standard_normal(point.size)
        energy, gradient = self.energy_and_gradient(point)
        start = energy + np.sum(momentum**2) / 2
        for fraction in (FOREST_RUTH if self.problem.settings.forest_ruth else (1.0,)) * steps:
            momentum -= fraction * step / 2 * reach * gradient
            point += fraction * step * reach * momentum
            energy, gradient = self.energy_and_gradient(point)
            if not np.isfinite(energy):
                return 0.0
            momentum -= fraction * step / 2 * reach * gradient
        acceptance = acceptance_probability(energy + np.sum(momentum**2) / 2 - start)
        if rng.random() < acceptance:
            chain.position, chain.spectrum, chain.field = self._split(point)
        return acceptance
