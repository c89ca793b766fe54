"""The default sampler. A sweep draws the field, moves the modulation by HMC, and draws each C_ℓ.

Where that would creep, each sweep starts with the marginal move, which has the field integrated
out. Under correlated noise the spectrum is drawn before the modulation, and both move with that
noise and the CMB held as one field.
"""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.field import Fields
from pycore.dipole.model.lockstep import Solving
from pycore.dipole.model.modulation import POSITION_SIZE, Parameters, State
from pycore.dipole.sampling.chain import Chain, Problem, Record, Show, unshown
from pycore.dipole.sampling.marginal import MarginalMove
from pycore.dipole.sampling.noisy_field import NoisySteps
from pycore.dipole.sampling.rescaling import Rescaling, faint_multipoles
from pycore.dipole.sampling.tuning import Tuning, acceptance_probability

FIRST_STEP = 0.3
# A refused trajectory spoils the overshoot, and short steps cost little beside a draw of the field.
LONGEST_OVERSHOOTING_STEP = 0.4
# They cost little beside a draw of the field, and give the tuning more to learn from.
WARMUP_TRAJECTORIES = 3
# A power law's posterior bends along the ball's surface, so one trajectory does not cross it, and
# none can overshoot.
POWER_LAW_TRAJECTORIES = 4
# It also has a narrow peak in α and a wide tail, which trajectories tuned to the peak cross slowly.
INDEX_JUMPS = 2
INDEX_JUMP_SD = 1.5
# Sweeps that settle a chain at a rung, for a full sky. The spectrum's level forgets its start at a
# rate of about f_sky in each, until the marginal move takes over.
RUNG_WARMUP = 10
LONGEST_RUNG_WARMUP = 30
# A trial costs a small part of a solve, or a whole one under the marginal move.
TRIALS = 12
MARGINAL_TRIALS = 3


class _Sweep(NamedTuple):
    field: Complex
    power: Real
    acceptance: float


class GibbsSampler:
    """Samples the posterior, or the field and the spectrum at a rung's fixed modulation.

    `trials` is the number of positions that the bridge should pair with each draw.
    """

    def __init__(self, problem: Problem, *, with_marginal_move: bool) -> None:
        self.problem = problem
        self.trials = MARGINAL_TRIALS if with_marginal_move else TRIALS
        self._is_power_law = problem.settings.model == "power_law"
        self._is_spectrum_sampled = problem.settings.spectrum == "sampled"
        self._marginal = MarginalMove(problem) if with_marginal_move else None
        self._marginal_at_rungs: dict[tuple[float, ...], MarginalMove] = {}
        self._rescaling = None
        if self._is_spectrum_sampled and faint_multipoles(problem).size:
            self._rescaling = Rescaling(problem)
        self._noisy = NoisySteps(problem) if problem.mode_counts.shared_noise.any() else None

    def warm_up(
        self, rng: np.random.Generator, show: Show = unshown
    ) -> Solving[tuple[Chain, Real]]:
        """A tuned chain, and the positions [draw, axis] from the later part of its warm-up."""
        chain = self.problem.start(rng, step=FIRST_STEP)
        length = self.problem.settings.warmup
        mass_updates = (length // 5, length // 2, 3 * length // 4)
        positions = []
        gradients: list[Real] = []
        marginal_gradients: list[Real] = []
        for iteration in range(length):
            if gradients and iteration in mass_updates:
                chain.tuning.adapt_mass(_settled(gradients))
                if self._marginal:
                    chain.marginal_tuning.adapt_mass(_settled(marginal_gradients))
            if self._marginal:
                acceptance, gradient = yield from self._marginal.move(chain, rng)
                chain.marginal_tuning.adapt_step(acceptance)
                marginal_gradients.append(gradient)
            yield from self._sweep(chain, rng, gradients)
            positions.append(chain.position)
            show(len(positions) / length)

        return chain, _settled(positions)

    def pool_tuning(self, chains: list[Chain], positions: Real) -> None:
        """Tune the step model's overshoot in place, from all the chains' warm-up [draw, axis]."""
        if self.problem.settings.model != "step":
            return
        mass = np.mean([chain.tuning.mass for chain in chains], axis=0)
        for chain in chains:
            chain.tuning.mass = mass
            chain.tuning.step = min(chain.tuning.step, LONGEST_OVERSHOOTING_STEP)
            chain.tuning.adapt_angles(positions)

    def advance(
        self, chain: Chain, others: list[Parameters], rng: np.random.Generator
    ) -> Solving[Record]:
        """Move the chain in place by one sweep, and record it with its energies at `others`."""
        if self._marginal:
            yield from self._marginal.move(chain, rng)
        sweep = yield from self._sweep(chain, rng, gradients=None)
        record = self.problem.record(chain, sweep.field, sweep.power, sweep.acceptance, others)
        if self._marginal and others:
            energies = yield from self._marginal.bridge_energies(chain, others, rng)
            return record._replace(energies=energies)
        return record

    def settle_at(self, chain: Chain, rung: Parameters, rng: np.random.Generator) -> Solving[None]:
        """Let the chain's spectrum forget the modulation that it came from."""
        if not self._is_spectrum_sampled:
            return
        sweeps = round(RUNG_WARMUP / self.problem.observation.f_sky)
        for _ in range(min(sweeps, LONGEST_RUNG_WARMUP)):
            yield from self._sweep_at(chain, rung, rng)

    def advance_at(
        self,
        chain: Chain,
        rung: Parameters,
        position: Real,
        others: list[Parameters],
        rng: np.random.Generator,
    ) -> Solving[Record]:
        """A sweep at a rung, recorded for the bridge beside a position that has no part in it."""
        sweep = yield from self._sweep_at(chain, rung, rng)
        chain.position = position
        record = self.problem.record(chain, sweep.field, sweep.power, sweep.acceptance, others)
        if self._marginal:
            energies = yield from self._marginal_at(rung).bridge_energies(chain, others, rng)
            return record._replace(energies=energies)
        return record

    def _marginal_at(self, rung: Parameters) -> MarginalMove:
        key = (*rung.vector, rung.alpha)
        if key not in self._marginal_at_rungs:
            self._marginal_at_rungs[key] = MarginalMove(self.problem, fixed=rung)
        return self._marginal_at_rungs[key]

    def _sweep_at(
        self, chain: Chain, rung: Parameters, rng: np.random.Generator
    ) -> Solving[_Sweep]:
        if self._marginal and self._is_spectrum_sampled:
            yield from self._marginal_at(rung).move(chain, rng)
        fields = yield from self._draw_fields(chain, rung, rng)
        power = self._draw_spectrum(chain, fields, rung, rng)
        return _Sweep(fields.cmb, power, acceptance=1.0)

    def _sweep(
        self, chain: Chain, rng: np.random.Generator, gradients: list[Real] | None
    ) -> Solving[_Sweep]:
        """In warm-up, there is a list to gather gradients in."""
        problem = self.problem
        fields = yield from self._draw_fields(chain, problem.parameters(chain.position), rng)
        if self._noisy:
            power = self._draw_spectrum(chain, fields, problem.parameters(chain.position), rng)
            acceptance = self._move_modulation(chain, rng, gradients)
        else:
            acceptance = self._move_modulation(chain, rng, gradients)
            power = self._draw_spectrum(chain, fields, problem.parameters(chain.position), rng)
        return _Sweep(fields.cmb, power, acceptance)

    def _draw_fields(
        self, chain: Chain, parameters: Parameters, rng: np.random.Generator
    ) -> Solving[Fields]:
        """The modulation is then conditioned on the CMB's."""
        problem = self.problem
        fields = yield from problem.draw_fields(chain, parameters, rng)
        if self._rescaling:
            self._rescaling.move(fields, chain.spectrum, parameters, rng)
        problem.modulation.condition_on(fields.cmb[problem.model.low], chain.spectrum)
        return fields

    def _move_modulation(
        self, chain: Chain, rng: np.random.Generator, gradients: list[Real] | None
    ) -> float:
        """Returns the trajectories' mean probability of acceptance."""
        if not self.problem.settings.dimensions:
            return 1.0
        trajectories = 1 if gradients is None else WARMUP_TRAJECTORIES
        if self._is_power_law:
            trajectories = POWER_LAW_TRAJECTORIES

        state = self.problem.modulation.state(chain.position)
        acceptances = []
        for _ in range(trajectories):
            if self._is_power_law:
                state = self._jump_in_index(state, rng)
            state, acceptance = self._follow_trajectory(state, chain.tuning, rng)
            acceptances.append(acceptance)
            if gradients is not None:
                chain.tuning.adapt_step(acceptance)
                gradients.append(state.gradient)
        chain.position = state.position
        return float(np.mean(acceptances))

    def _follow_trajectory(
        self, state: State, tuning: Tuning, rng: np.random.Generator
    ) -> tuple[State, float]:
        settings = self.problem.settings
        inverse_mass = np.linalg.inv(tuning.mass).astype(float)
        momentum = np.linalg.cholesky(tuning.mass) @ rng.standard_normal(POSITION_SIZE)
        momentum[settings.dimensions :] = 0.0
        step, steps = tuning.trajectory(rng)
        end, end_momentum = self.problem.modulation.trajectory(
            state, momentum, inverse_mass, step, steps, forest_ruth=settings.forest_ruth
        )

        kinetic_before = momentum @ inverse_mass @ momentum / 2
        kinetic_after = end_momentum @ inverse_mass @ end_momentum / 2
        kinetic_change = kinetic_after - kinetic_before
        acceptance = acceptance_probability(end.energy - state.energy + kinetic_change)
        if rng.random() < acceptance:
            return end, acceptance
        return state, acceptance

    def _jump_in_index(self, state: State, rng: np.random.Generator) -> State:
        for _ in range(INDEX_JUMPS):
            jump = np.array([0, 0, 0, rng.normal(0, INDEX_JUMP_SD)])
            end = self.problem.modulation.state(state.position + jump)
            if rng.random() < acceptance_probability(end.energy - state.energy):
                state = end
        return state

    def _draw_spectrum(
        self, chain: Chain, fields: Fields, parameters: Parameters, rng: np.random.Generator
    ) -> Real:
        """Returns the CMB's unmodulated power, and conditions the modulation on what is held."""
        problem = self.problem
        power = problem.modulation.power(parameters)
        if self._is_spectrum_sampled:
            sampled = problem.sampled
            chain.spectrum[sampled] = problem.spectrum_prior.draw(power[sampled], rng)

        cmb = fields.cmb[problem.model.low]
        if self._noisy is None or fields.noise is None:
            problem.modulation.condition_on(cmb, chain.spectrum)
            return power
        unmodulated = problem.modulation.last_unmodulated()
        noise = fields.noise[problem.model.low]
        held = self._noisy.join(unmodulated, cmb, noise, chain.spectrum, rng)
        if self._is_spectrum_sampled:
            self._noisy.move_spectrum(held, chain.spectrum, parameters, rng)
        self._noisy.condition_on(held, chain.spectrum)
        return power


def _settled(history: list[Real]) -> Real:
    """Without its first third, which remembers the start."""
    return np.array(history[len(history) // 3 :])
