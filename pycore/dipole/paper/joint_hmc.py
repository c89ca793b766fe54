"""The sampler of Shaikh et al. 2019, section 4: one trajectory moves all the unknowns.

Its masses are diagonal, and suit the observed sky. Under a mask the field then moves far too
slowly. The noise must be white.
"""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.lockstep import Solving
from pycore.dipole.model.modulation import POSITION_SIZE, Parameters
from pycore.dipole.model.white_fit import WhiteFit
from pycore.dipole.sampling.chain import Chain, Problem, Record, Show, unshown
from pycore.dipole.sampling.tuning import acceptance_probability
from pycore.sky import harmonics
from pycore.sky.transform import transform

FIRST_STEP = 0.05
# An integrator's step is made of leapfrog steps, with these fractions of its length.
LEAPFROG = (1.0,)
_OUTER = 1 / (2 - 2 ** (1 / 3))
FOREST_RUTH = (_OUTER, 1 - 2 * _OUTER, _OUTER)
# A C_ℓ that starts on a bound may be past it by rounding, after ln and exp.
BOUND_SLACK = 1 + 1e-12
# Keeps a wild trajectory from overflowing.
HIGHEST_LN_SPECTRUM = 100


class JointSampler:
    """A point is a real vector: the position, ln C_ℓ, and the field's real and imaginary parts."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        observation = problem.observation
        self._fit = WhiteFit(observation)
        self._transform = transform(observation.nside, observation.lmax)
        self._multiplicities = harmonics.multiplicities(observation.lmax)

        variances = problem.model.fiducial[problem.model.degrees]
        has_power = variances > 0
        self._prior_precision = np.divide(
            1, variances, where=has_power, out=np.zeros(variances.size)
        )
        self._inverse_mass = self._inverse_masses()

    def warm_up(
        self, rng: np.random.Generator, show: Show = unshown
    ) -> Solving[tuple[Chain, Real]]:
        """A tuned chain, and the positions [draw, axis] from the later half of its warm-up."""
        problem = self.problem
        chain = problem.start(rng, step=FIRST_STEP)
        # Each chain gets a filling of the mask of its own.
        fields = yield from problem.draw_fields(chain, problem.parameters(chain.position), rng)
        chain.field = fields.cmb

        positions = []
        for _ in range(problem.settings.warmup):
            chain.tuning.adapt_step(self._move(chain, rng))
            positions.append(chain.position)
            show(len(positions) / problem.settings.warmup)
        return chain, np.array(positions[len(positions) // 2 :])

    def pool_tuning(self, chains: list[Chain], positions: Real) -> None:
        """Its masses are fixed, so there is nothing to pool."""

    def advance(
        self, chain: Chain, others: list[Parameters], rng: np.random.Generator
    ) -> Solving[Record]:
        """Move the chain in place by a trajectory, and record it with its energies at `others`."""
        yield from ()  # it needs no solve
        problem = self.problem
        acceptance = self._move(chain, rng)
        assert chain.field is not None
        problem.modulation.condition_on(chain.field[problem.model.low], chain.spectrum)
        power = problem.modulation.power(problem.parameters(chain.position))
        return problem.record(chain, chain.field, power, acceptance, others)

    def point(self, chain: Chain) -> Real:
        """Where the chain stands."""
        assert chain.field is not None
        ln_spectrum = np.log(chain.spectrum[self.problem.sampled])
        return np.concatenate([chain.position, ln_spectrum, chain.field.view(float)])

    def energy_and_gradient(self, point: Real) -> tuple[float, Real]:
        """−ln of the joint posterior (Shaikh et al. 2019, section 3.1), and its gradient."""
        problem = self.problem
        model = problem.model
        observation = problem.observation
        position, spectrum, alm = self._split(point)
        sampled = spectrum[problem.sampled]
        if not self._is_allowed(sampled):
            return np.inf, np.zeros(point.size)

        sky = self._transform.synthesise((model.transfer * alm)[None])[0]
        residual = self._fit.removed(observation.data - sky)
        weighted = residual * self._fit.weights
        data_energy = np.sum(residual * weighted) / 2

        # The low coefficients have the modulated field's density, and the rest an isotropic one.
        problem.modulation.condition_on(alm[model.low], spectrum)
        state = problem.modulation.state(position)
        by_field = self._prior_precision * alm
        by_field[model.low] = 0.0
        high_energy = np.sum(self._multiplicities * (by_field * alm.conj()).real) / 2
        by_field[model.low], power = problem.modulation.field_gradient_and_power()
        by_field -= model.transfer * self._transform.adjoint(weighted[None])[0]

        gamma_shapes = problem.spectrum_prior.gamma_shapes
        spectrum_energy = gamma_shapes @ np.log(sampled)
        by_spectrum = gamma_shapes - power[problem.sampled] / (2 * sampled)

        energy = state.energy + high_energy + data_energy + spectrum_energy
        by_parts = (self._multiplicities * by_field).view(float)
        return float(energy), np.concatenate([state.gradient, by_spectrum, by_parts])

    def _inverse_masses(self) -> Real:
        """About each coordinate's variance on a full sky. It is zero for one that must not move."""
        problem = self.problem
        settings = problem.settings
        of_position = np.zeros(POSITION_SIZE)
        of_position[: settings.dimensions] = 1.0

        of_spectrum = np.zeros(settings.lmax - 1)
        if settings.spectrum == "sampled":
            of_spectrum = 2 / problem.mode_counts.modes

        mean_weight = self._fit.weights[problem.observation.mask].mean()
        from_data = problem.model.transfer**2 * mean_weight / problem.observation.pixel_area
        precision = self._multiplicities * (self._prior_precision + from_data)
        has_power = self._prior_precision > 0
        of_real = np.divide(1, precision, where=has_power, out=np.zeros(precision.size))
        # The coefficients with m = 0, which count once, are real.
        of_imaginary = np.where(self._multiplicities == 2, of_real, 0.0)
        of_field = np.column_stack([of_real, of_imaginary]).ravel()
        return np.concatenate([of_position, of_spectrum, of_field])

    def _is_allowed(self, sampled: Real) -> bool:
        if self.problem.settings.spectrum == "fixed":
            return True
        prior = self.problem.spectrum_prior
        is_above_low = prior.low <= sampled * BOUND_SLACK
        is_below_high = sampled <= prior.high * BOUND_SLACK
        return bool(np.all(is_above_low & is_below_high))

    def _split(self, point: Real) -> tuple[Real, Real, Complex]:
        field_start = POSITION_SIZE + self.problem.settings.lmax - 1
        position, ln_spectrum, field = np.split(point, [POSITION_SIZE, field_start])
        spectrum = self.problem.model.fiducial.copy()
        spectrum[self.problem.sampled] = np.exp(np.minimum(ln_spectrum, HIGHEST_LN_SPECTRUM))
        return position, spectrum, field.view(complex)

    def _move(self, chain: Chain, rng: np.random.Generator) -> float:
        """Returns the probability of acceptance."""
        point = self.point(chain)
        step, steps = chain.tuning.trajectory(rng)
        integrator = FOREST_RUTH if self.problem.settings.forest_ruth else LEAPFROG

        # The momentum is held in units of the root of its mass.
        inverse_root = np.sqrt(self._inverse_mass)
        momentum = rng.standard_normal(point.size)
        energy, gradient = self.energy_and_gradient(point)
        total_before = energy + np.sum(momentum**2) / 2

        for fraction in integrator * steps:
            momentum -= fraction * step / 2 * inverse_root * gradient
            point += fraction * step * inverse_root * momentum
            energy, gradient = self.energy_and_gradient(point)
            if not np.isfinite(energy):
                return 0.0
            momentum -= fraction * step / 2 * inverse_root * gradient

        acceptance = acceptance_probability(energy + np.sum(momentum**2) / 2 - total_before)
        if rng.random() < acceptance:
            chain.position, chain.spectrum, chain.field = self._split(point)
        return acceptance
