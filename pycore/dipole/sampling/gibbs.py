"""The default sampler: the field given all else, exactly; then the modulation by HMC; then the spectrum, exactly.

Where that would creep, each sweep starts with a move that has the field integrated out.
"""

import numpy as np
from scipy.linalg import inv

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import Parameters, State
from pycore.dipole.sampling import marginal
from pycore.dipole.sampling.chain import Chain, Problem, Record
from pycore.dipole.sampling.rescaling import Rescaling
from pycore.dipole.sampling.tuning import acceptance_probability

# They cost little beside a draw of the field, and give the tuning more to learn from.
WARMUP_TRAJECTORIES = 3
# A power law's posterior bends along the ball's surface, so one trajectory does not cross it, and none can overshoot.
POWER_LAW_TRAJECTORIES = 4
# It also has a narrow peak in the index and a wide tail, which trajectories tuned to the peak cross too slowly.
INDEX_JUMPS, INDEX_JUMP_SD = 2, 1.5


class GibbsSampler:
    def __init__(self, problem: Problem) -> None:
        self.problem, self._is_power_law = problem, problem.settings.model == "power_law"
        # The paper's sampler comes here only for its rungs, whose records must be of the same kind as its own.
        is_wanted = problem.settings.sampler == "gibbs" and marginal.is_needed(
            problem.view, problem.settings
        )
        self._marginal = marginal.MarginalMove(problem) if is_wanted else None
        self._rescaling = Rescaling(problem) if problem.settings.spectrum == "sampled" else None

    def warm_up(self, rng: np.random.Generator) -> tuple[Chain, Real]:
        chain, length = self.problem.start(rng, step=0.3), self.problem.settings.warmup
        positions, gradients = [], list[Real]()
        marginal_gradients = list[Real]()
        for iteration in range(length):
            if gradients and iteration in (length // 5, length // 2, 3 * length // 4):
                chain.tuning.adapt_mass(np.array(gradients[len(gradients) // 3 :]))
                if self._marginal:
                    chain.marginal_tuning.adapt_mass(np.array(marginal_gradients[iteration // 3 :]))
            if self._marginal:
                acceptance, gradient = self._marginal.move(chain, rng)
                chain.marginal_tuning.adapt_step(acceptance)
                marginal_gradients.append(gradient)
            self._sweep(chain, rng, gradients)
            positions.append(chain.position)
        settled = np.array(positions[length // 3 :])
        if not self._is_power_law:
            chain.tuning.adapt_angle(settled)
        return chain, settled

    def advance(self, chain: Chain, rungs: list[Parameters], rng: np.random.Generator) -> Record:
        if self._marginal:
            self._marginal.move(chain, rng)
        record = self.problem.record(chain, *self._sweep(chain, rng, None), rungs)
        if self._marginal and rungs:
            return record._replace(
                energies=self._marginal.bridge_energies(chain, chain.position, rungs, rng)
            )
        return record

    def advance_at(
        self, chain: Chain, fixed: Parameters, rng: np.random.Generator
    ) -> tuple[Complex, Real]:
        """A sweep with the modulation held fixed. Returns the field and its unmodulated power."""
        if self._marginal and self.problem.settings.spectrum == "sampled":
            marginal.MarginalMove(self.problem, fixed).move(chain, rng)
        return self._draw_field(chain, fixed, rng), self._update_spectrum(chain, fixed, rng)

    def record_at(
        self,
        chain: Chain,
        fixed: Parameters,
        position: Real,
        rungs: list[Parameters],
        rng: np.random.Generator,
    ) -> Record:
        """The same sweep, recorded for the bridge beside a position that has no part in it."""
        alm, power = self.advance_at(chain, fixed, rng)
        chain.position = position
        record = self.problem.record(chain, alm, power, 1.0, rungs)
        if self._marginal:
            energies = marginal.MarginalMove(self.problem, fixed).bridge_energies(
                chain, position, rungs, rng
            )
            return record._replace(energies=energies)
        return record

    def _sweep(
        self, chain: Chain, rng: np.random.Generator, gradients: list[Real] | None
    ) -> tuple[Complex, Real, float]:
        """It adapts if there is a list to gather gradients in."""
        problem, acceptances = self.problem, []
        alm = self._draw_field(chain, problem.parameters(chain.position), rng)
        if problem.settings.dimensions:
            state = problem.modulated.state(chain.position)
            fewest = 1 if gradients is None else WARMUP_TRAJECTORIES
            for _ in range(POWER_LAW_TRAJECTORIES if self._is_power_law else fewest):
                for _ in range(INDEX_JUMPS * self._is_power_law):
                    state = self._jump(state, rng)
                state, acceptance = self._move(state, chain, rng)
                acceptances.append(acceptance)
                if gradients is not None:
                    chain.tuning.adapt_step(acceptance)
                    gradients.append(state.gradient)
            chain.position = state.position
        power = self._update_spectrum(chain, problem.parameters(chain.position), rng)
        return alm, power, float(np.mean(acceptances or 1.0))

    def _draw_field(
        self, chain: Chain, parameters: Parameters, rng: np.random.Generator
    ) -> Complex:
        model = self.problem.model
        alm = model.draw_given_data(self.problem.inverse, chain.spectrum, parameters, rng)
        if self._rescaling and self._rescaling.multipoles.size:
            self._rescaling.move(alm, chain.spectrum, parameters, rng)
        model.modulated.condition_on(alm[model.low], chain.spectrum)
        return alm

    def _move(self, state: State, chain: Chain, rng: np.random.Generator) -> tuple[State, float]:
        settings, tuning = self.problem.settings, chain.tuning
        momentum, inverse_mass = (
            np.linalg.cholesky(tuning.mass) @ rng.standard_normal(4),
            inv(tuning.mass),
        )
        momentum[settings.dimensions :] = 0.0
        end, end_momentum = self.problem.modulated.trajectory(
            state, momentum, inverse_mass, *tuning.trajectory(rng), forest_ruth=settings.forest_ruth
        )
        kinetic_change = (
            end_momentum @ inverse_mass @ end_momentum - momentum @ inverse_mass @ momentum
        ) / 2
        acceptance = acceptance_probability(end.energy - state.energy + kinetic_change)
        return end if rng.random() < acceptance else state, acceptance

    def _jump(self, state: State, rng: np.random.Generator) -> State:
        end = self.problem.modulated.state(
            state.position + np.array([0, 0, 0, rng.normal(0, INDEX_JUMP_SD)])
        )
        return end if rng.random() < acceptance_probability(end.energy - state.energy) else state

    def _update_spectrum(
        self, chain: Chain, parameters: Parameters, rng: np.random.Generator
    ) -> Real:
        problem = self.problem
        power = problem.modulated.power(parameters)
        if problem.settings.spectrum == "sampled":
            chain.spectrum[problem.sampled] = problem.spectrum_prior.draw(
                power[problem.sampled], rng
            )
        return power
