"""Runs the chains in rounds, until the posterior and the Bayes factor have converged."""

import copy
import functools
from dataclasses import dataclass

import numpy as np

from pycore.dipole.model.modulation import ISOTROPIC, Parameters
from pycore.dipole.paper.joint_hmc import JointSampler
from pycore.dipole.sampling.bridge import BLOCKS, BayesFactors, Proposal, bayes_factors
from pycore.dipole.sampling.chain import Chain, Problem, Record, Sampler, stack
from pycore.dipole.sampling.gibbs import GibbsSampler
from pycore.inference.convergence import (
    LEAST_SPECTRUM_ESS,
    MAX_RHAT,
    Convergence,
    spectrum_shortfalls,
)
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.progress import log
from pycore.runtime.streams import stream

MAX_LN_BAYES_ERROR = 0.1
# The error is itself uncertain by an eighth, and stopping on it favours low values.
AIMED_LN_BAYES_ERROR = 0.085
# The spread of the log density ratio between neighbouring rungs.
RUNG_SPREAD = 2.0
SCOUTING_DRAWS = 24
# Sweeps for a whole sky. The spectrum's level forgets its start at a rate of about f_sky in each, until the
# marginal move takes over.
RUNG_WARMUP, LONGEST_RUNG_WARMUP = 10, 30
# The error of ln B takes the stretches of a chain as independent, so each must outlast the chain's memory.
LEAST_RUNG_ESS = BLOCKS
BLOCK = 25
POSTERIOR = -1


@dataclass(frozen=True)
class Outcome:
    record: Record
    parameters: Convergence
    masked_field: Convergence
    spectrum: Convergence | None
    """Where it is sampled beside a modulation."""
    bayes: BayesFactors | None
    rung_ess: dict[int, float]
    """Of each rung's worst C_ℓ, where they are sampled. A rung's draws are otherwise independent."""
    rung_draws: int
    shortfalls: tuple[str, ...]


class Schedule:
    """Each chain of each state is a task. Its draws come in blocks, each with its own random stream and checkpoint."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.settings, self.seed = problem, problem.settings, seed
        self.gibbs = GibbsSampler(problem)
        self.sampler: Sampler = (
            self.gibbs if self.settings.sampler == "gibbs" else JointSampler(problem)
        )
        self.chains: dict[tuple[int, int], Chain] = {}
        self.records: dict[int, Record] = {}
        self.rungs: list[Parameters] = []

    def run(self) -> Outcome:
        self.warm_up()
        settings = self.settings
        lengths = {POSTERIOR: settings.target_ess // settings.chains}
        lengths |= dict.fromkeys(range(len(self.rungs)), 100 // settings.chains)
        while True:
            self.advance(self._within_limit(lengths))
            outcome = ranks.from_root(self._assess())
            bayes = outcome.bayes
            log.info(
                "Dipole: %d draws, ESS %.0f of %d, R-hat %.3f%s%s",
                outcome.record.alpha.size,
                outcome.parameters.ess,
                settings.target_ess,
                max(outcome.parameters.rhat, outcome.masked_field.rhat),
                f", ESS of C_l {outcome.spectrum.ess:.0f}" if outcome.spectrum else "",
                f", ln B {bayes.ln_values[0]:.2f} +- {max(bayes.errors):.2f}" if bayes else "",
            )
            if not (lengths := self._next_lengths(outcome)) or not self._within_limit(lengths):
                return outcome

    def warm_up(self) -> None:
        settings = self.settings
        warmed = ranks.map_tasks(
            lambda index: remembered(
                f"warm-up-{index}",
                lambda: self.sampler.warm_up(stream(self.seed, "dipole warm-up", index)),
            ),
            range(settings.chains),
            label="Dipole: chains to warm up",
        )
        self.chains = {(POSTERIOR, index): chain for index, (chain, _) in enumerate(warmed)}
        if settings.dimensions and settings.prior == "ball":
            positions = np.concatenate([positions for _, positions in warmed])
            self.proposal = Proposal(positions, settings.dimensions)
            centre = self.problem.parameters(positions.mean(axis=0))
            self.rungs = ranks.on_root(
                lambda: remembered("rungs", lambda: self._place_rungs(centre))
            )

    def advance(self, lengths: dict[int, int]) -> None:
        """Add so many draws, a multiple of BLOCK, to each chain of each state."""
        keys = [(state, index) for state in lengths for index in range(self.settings.chains)]
        results = ranks.map_tasks(
            lambda key: self._extend(*key, lengths[key[0]]),
            keys,
            label="Dipole: chains to extend",
            cost=lambda key: lengths[key[0]],
        )
        self.chains |= {key: chain for key, (chain, _) in zip(keys, results, strict=True)}
        for state in lengths:
            new = stack(
                [record for key, (_, record) in zip(keys, results, strict=True) if key[0] == state]
            )
            old = self.records.get(state)
            self.records[state] = (
                Record(*map(np.hstack, zip(old, new, strict=True))) if old else new
            )

    def _extend(self, state: int, index: int, length: int) -> tuple[Chain, Record]:
        chain, records = self.chains.get((state, index), self.chains[POSTERIOR, index]), []
        first = self._length(state) // BLOCK
        for block in range(first, first + length // BLOCK):
            draw = functools.partial(self._draw_block, chain, state, index, block)
            chain, record = remembered(f"draws-{state + 1}-{index}-{block}", draw)
            records.append(record)
        return chain, Record(*map(np.concatenate, zip(*records, strict=True)))

    def _draw_block(self, start: Chain, state: int, index: int, block: int) -> tuple[Chain, Record]:
        chain, rng = copy.deepcopy(start), stream(self.seed, "dipole", state + 1, index, block)
        if state == POSTERIOR:
            return chain, stack(
                [self.sampler.advance(chain, self.rungs, rng) for _ in range(BLOCK)]
            )
        if block == 0:
            self._settle(chain, self.rungs[state], rng)
        rung = self.rungs[state]
        records = [
            self.gibbs.record_at(chain, rung, self.proposal.draw(rng), self.rungs, rng)
            for _ in range(BLOCK)
        ]
        return chain, stack(records)

    def _settle(self, chain: Chain, rung: Parameters, rng: np.random.Generator) -> None:
        if self.settings.spectrum == "sampled":
            for _ in range(min(round(RUNG_WARMUP / self.problem.view.f_sky), LONGEST_RUNG_WARMUP)):
                self.gibbs.advance_at(chain, rung, rng)

    def _length(self, state: int) -> int:
        return self.records[state].alpha.shape[1] if state in self.records else 0

    def _place_rungs(self, centre: Parameters) -> list[Parameters]:
        chain, rng = copy.deepcopy(self.chains[POSTERIOR, 0]), stream(self.seed, "dipole rungs")
        self._settle(chain, ISOTROPIC, rng)
        ln_ratios = []
        for _ in range(SCOUTING_DRAWS):
            record = self.gibbs.record_at(
                chain, ISOTROPIC, chain.position, [ISOTROPIC, centre], rng
            )
            ln_ratios.append(np.diff(record.energies[1:]))
        gaps = round(float(np.std(ln_ratios)) / RUNG_SPREAD)
        return [
            Parameters(share * centre.vector, centre.alpha) for share in np.linspace(0, 1, gaps + 1)
        ]

    def _assess(self) -> Outcome:
        settings, record = self.settings, self.records[POSTERIOR]
        watched = np.concatenate([record.vector, record.alpha[..., None]], axis=-1)[
            ..., : settings.dimensions
        ]
        parameters, field = (
            Convergence.of(watched if settings.dimensions else record.spectrum),
            Convergence.of(record.probes),
        )
        states = [self.records[state] for state in sorted(self.records)]
        bayes = bayes_factors(states, self.proposal, settings.pivot) if self.rungs else None
        checks = {
            f"the effective sample size is {parameters.ess:.0f}, under {settings.target_ess}": parameters.ess
            < settings.target_ess,
            f"R-hat is {parameters.rhat:.3f}, over {MAX_RHAT}": parameters.rhat > MAX_RHAT,
            f"R-hat of the field under the mask is {field.rhat:.3f}, over {MAX_RHAT}": field.rhat
            > MAX_RHAT,
        }
        if bayes:
            error = bayes.errors[0]
            checks[f"the error of ln B is {error:.2f}, over {MAX_LN_BAYES_ERROR}"] = (
                not error <= MAX_LN_BAYES_ERROR
            )
        shortfalls = [text for text, failed in checks.items() if failed]
        spectrum, rung_ess = None, {}
        if settings.dimensions and settings.spectrum == "sampled":
            spectrum = Convergence.of(record.spectrum)
            shortfalls += spectrum_shortfalls(spectrum, settings.chains, settings.lmax - 1)
            rung_ess = {
                state: Convergence.of(self.records[state].spectrum).ess
                for state in range(len(self.rungs))
            }
        if (least := min(rung_ess.values(), default=np.inf)) < LEAST_RUNG_ESS:
            shortfalls.append(
                f"a rung of the bridge has an effective sample size of {least:.0f}, under {LEAST_RUNG_ESS}"
            )
        rung_draws = sum(each.alpha.size for each in states[1:])
        return Outcome(
            record, parameters, field, spectrum, bayes, rung_ess, rung_draws, tuple(shortfalls)
        )

    def _next_lengths(self, outcome: Outcome) -> dict[int, int]:
        """What each error calls for if it falls as the root of the draws, but at most twice as many again."""
        have = {state: self._length(state) for state in self.records}
        growth = dict.fromkeys(have, 0.0)
        growth |= {state: _growth(ess, LEAST_RUNG_ESS) for state, ess in outcome.rung_ess.items()}
        growth[POSTERIOR] = _growth(outcome.parameters.ess, self.settings.target_ess)
        if outcome.spectrum and spectrum_shortfalls(
            outcome.spectrum, self.settings.chains, self.settings.lmax - 1
        ):
            growth[POSTERIOR] = max(
                growth[POSTERIOR], _growth(outcome.spectrum.ess, LEAST_SPECTRUM_ESS), 0.25
            )
        if max(outcome.parameters.rhat, outcome.masked_field.rhat) > MAX_RHAT:
            growth[POSTERIOR] = max(growth[POSTERIOR], 0.25)
        if outcome.bayes and (excess := (outcome.bayes.errors[0] / AIMED_LN_BAYES_ERROR) ** 2) > 1:
            for state in range(len(self.rungs)):
                growth[state] = max(growth[state], 1.1 * excess - 1)
            if have[POSTERIOR] < 2 * have[0]:
                growth[POSTERIOR] = max(growth[POSTERIOR], 1.1 * excess - 1)
        return {
            state: int(min(share, 2) * have[state]) for state, share in growth.items() if share > 0
        }

    def _within_limit(self, lengths: dict[int, int]) -> dict[int, int]:
        """Each state has `max_draws` of its own."""
        allowed = {}
        for state, length in lengths.items():
            room = self.settings.max_draws // self.settings.chains - self._length(state)
            if blocks := min(
                max(-(-length // BLOCK), 1), max(room // BLOCK, not self._length(state))
            ):
                allowed[state] = blocks * BLOCK
        return allowed


def _growth(ess: float, target: float) -> float:
    """The share by which chains must grow to reach the target."""
    return 1.05 * target / max(ess, 1) - 1 if ess < target else 0.0
