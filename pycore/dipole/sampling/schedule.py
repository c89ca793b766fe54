"""Runs the chains in rounds, until the posterior and the Bayes factor have converged.

An *ensemble* is the posterior or a rung of the bridge, and has `chains` chains of its own. Rungs
are numbered from 0, at v = 0.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pycore.dipole.model.modulation import ISOTROPIC, Parameters
from pycore.dipole.paper.joint_hmc import JointSampler
from pycore.dipole.sampling import marginal
from pycore.dipole.sampling.bridge import PairingDensity, bayes_factors
from pycore.dipole.sampling.chain import Chain, Problem, Record, Sampler, joined
from pycore.dipole.sampling.gibbs import GibbsSampler
from pycore.dipole.sampling.goals import Assessment, Goal
from pycore.inference.convergence import Convergence
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.progress import Progress
from pycore.runtime.streams import stream

POSTERIOR = -1
# A chain's draws come in blocks of this many, each with its own random stream and checkpoint.
BLOCK_DRAWS = 25
# The draws at v = 0 that place the rungs, and the spread of ln(density ratio) between neighbours.
SCOUTING_DRAWS = 24
RUNG_SPREAD = 2.0
# Over all of a rung's chains.
FIRST_RUNG_DRAWS = 100
# A round adds at most this many times the draws so far, since short chains misjudge their needs.
MOST_GROWTH = 2
# For the sake of ln B, the posterior's chains grow only while under this many times a rung's.
POSTERIOR_OVER_RUNG = 2
# Until a goal can be measured, the progress bar takes the first round for this part of the work.
FIRST_ROUND_FRACTION = 0.5


class Outcome(NamedTuple):
    """The posterior's draws [chain, draw], how they stand, and the number made at the rungs."""

    record: Record
    assessment: Assessment
    rung_draws: int


def samplers(problem: Problem) -> tuple[Sampler, GibbsSampler]:
    """The sampler of the posterior, and that of the rungs."""
    if problem.settings.sampler == "paper":
        # The bridge needs one kind of energy from both, and the marginal move records another.
        return JointSampler(problem), GibbsSampler(problem, with_marginal_move=False)
    is_needed = marginal.is_needed(problem.mode_counts, problem.settings)
    gibbs = GibbsSampler(problem, with_marginal_move=is_needed)
    return gibbs, gibbs


class Schedule:
    """Each chain of each ensemble is a task. Every MPI rank calls each method.

    *Lengths* are the draws to add to each chain, by ensemble.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.settings = problem.settings
        self.seed = seed
        self.sampler, self.rung_sampler = samplers(problem)
        self.chains: dict[tuple[int, int], Chain] = {}
        self.records: dict[int, Record] = {}
        self.rungs: list[Parameters] = []

    def run(self) -> Outcome:
        """Warm up, and go on until every goal is met or `max_draws` is reached."""
        self.warm_up()
        wanted = {POSTERIOR: self.settings.target_ess // self.settings.chains}
        for rung in range(len(self.rungs)):
            wanted[rung] = FIRST_RUNG_DRAWS // self.settings.chains

        with Progress("Dipole chains") as progress:
            lengths = self._within_limit(wanted)
            self.advance(lengths, _shown(progress, 0.0, FIRST_ROUND_FRACTION, "the first draws"))
            assessment = ranks.from_root(self._assess())
            while lengths := self._within_limit(self._next_lengths(assessment)):
                self.advance(lengths, self._shown_for(progress, assessment.furthest_goal, lengths))
                assessment = ranks.from_root(self._assess())

        rung_draws = sum(self.records[rung].alpha.size for rung in range(len(self.rungs)))
        return Outcome(self.records[POSTERIOR], assessment, rung_draws)

    def warm_up(self) -> None:
        """Tune the posterior's chains, and place the rungs if there is to be a Bayes factor."""
        settings = self.settings

        def warm_up_chain(index: int) -> tuple[Chain, np.ndarray]:
            rng = stream(self.seed, "dipole warm-up", index)
            return remembered(f"warm-up-{index}", lambda: self.sampler.warm_up(rng))

        warmed = ranks.map_tasks(warm_up_chain, range(settings.chains), label="Dipole warm-up")
        self.chains = {(POSTERIOR, index): chain for index, (chain, _) in enumerate(warmed)}
        if settings.dimensions and settings.prior == "ball":
            positions = np.concatenate([positions for _, positions in warmed])
            self._pairing = PairingDensity(positions, settings.dimensions)
            centre = self.problem.parameters(positions.mean(axis=0))
            place_rungs = functools.partial(self._place_rungs, centre)
            self.rungs = ranks.on_root(lambda: remembered("rungs", place_rungs))

    def advance(
        self, lengths: dict[int, int], show: Callable[[float], None] = lambda done: None
    ) -> None:
        """Run one round. Lengths are multiples of BLOCK_DRAWS, and `show` hears the part done."""
        indices = range(self.settings.chains)
        tasks = [(ensemble, index) for ensemble in lengths for index in indices]

        # Each rank judges the round by its own part of it.
        all_draws = self.settings.chains * sum(lengths.values())
        own_draws = all_draws / min(ranks.size(), len(tasks))
        drawn = 0

        def count_block() -> None:
            nonlocal drawn
            drawn += BLOCK_DRAWS
            show(min(drawn / own_draws, 1.0))

        show(0.0)
        results = ranks.map_tasks(
            lambda task: self._extend(*task, lengths[task[0]], count_block),
            tasks,
            label=None,
            cost=lambda task: lengths[task[0]],
        )

        new_records = {}
        for task, (chain, record) in zip(tasks, results, strict=True):
            self.chains[task] = chain
            new_records[task] = record
        for ensemble in lengths:
            record = joined([new_records[ensemble, index] for index in indices])
            if ensemble in self.records:
                record = joined([self.records[ensemble], record], np.hstack)
            self.records[ensemble] = record

    def _extend(
        self, ensemble: int, index: int, length: int, count_block: Callable[[], None]
    ) -> tuple[Chain, Record]:
        # A rung's chain starts from the posterior's.
        chain = self.chains.get((ensemble, index), self.chains[POSTERIOR, index])
        first = self._length(ensemble) // BLOCK_DRAWS
        records = []
        for block in range(first, first + length // BLOCK_DRAWS):
            draw = functools.partial(self._draw_block, chain, ensemble, index, block)
            chain, record = remembered(f"draws-{ensemble + 1}-{index}-{block}", draw)
            records.append(record)
            count_block()
        return chain, joined(records, np.concatenate)

    def _draw_block(
        self, start: Chain, ensemble: int, index: int, block: int
    ) -> tuple[Chain, Record]:
        chain = copy.deepcopy(start)
        rng = stream(self.seed, "dipole", ensemble + 1, index, block)
        if ensemble == POSTERIOR:
            records = [self.sampler.advance(chain, self.rungs, rng) for _ in range(BLOCK_DRAWS)]
            return chain, joined(records)

        rung = self.rungs[ensemble]
        if block == 0:
            self.rung_sampler.settle_at(chain, rung, rng)
        records = [
            self.rung_sampler.advance_at(chain, rung, self._pairing.draw(rng), self.rungs, rng)
            for _ in range(BLOCK_DRAWS)
        ]
        return chain, joined(records)

    def _shown_for(
        self, progress: Progress, goal: Goal, lengths: dict[int, int]
    ) -> Callable[[float], None]:
        """The chains stop at the goal, or at `max_draws` if that comes first."""
        shortest = min(self._length(ensemble) for ensemble in lengths)
        start = max(goal.fraction, shortest * self.settings.chains / self.settings.max_draws)
        growth = max(length / self._length(ensemble) for ensemble, length in lengths.items())
        return _shown(progress, start, min(start * (1 + growth), 1.0), goal.note)

    def _length(self, ensemble: int) -> int:
        return self.records[ensemble].alpha.shape[1] if ensemble in self.records else 0

    def _place_rungs(self, centre: Parameters) -> list[Parameters]:
        """Evenly from v = 0 to the centre, and near enough for neighbours to overlap."""
        chain = copy.deepcopy(self.chains[POSTERIOR, 0])
        rng = stream(self.seed, "dipole rungs")
        self.rung_sampler.settle_at(chain, ISOTROPIC, rng)

        ends = [ISOTROPIC, centre]
        ln_ratios = []
        for _ in range(SCOUTING_DRAWS):
            record = self.rung_sampler.advance_at(chain, ISOTROPIC, chain.position, ends, rng)
            ln_ratios.append(np.diff(record.energies[1:]))

        gaps = round(float(np.std(ln_ratios)) / RUNG_SPREAD)
        fractions = np.linspace(0, 1, gaps + 1)
        return [Parameters(fraction * centre.vector, centre.alpha) for fraction in fractions]

    def _assess(self) -> Assessment:
        settings = self.settings
        record = self.records[POSTERIOR]
        rung_records = [self.records[rung] for rung in range(len(self.rungs))]

        parameters = record.spectrum
        if settings.dimensions:
            parameters = np.dstack([record.vector, record.alpha])[..., : settings.dimensions]
        bayes = None
        if self.rungs:
            bayes = bayes_factors([record, *rung_records], self._pairing, settings.pivot)
        spectrum = None
        rung_ess = {}
        if settings.dimensions and settings.spectrum == "sampled":
            spectrum = Convergence.of(record.spectrum)
            for rung, rung_record in enumerate(rung_records):
                rung_ess[rung] = Convergence.of(rung_record.spectrum).ess

        return Assessment(
            settings=settings,
            parameters=Convergence.of(parameters),
            masked_field=Convergence.of(record.masked_field),
            spectrum=spectrum,
            bayes=bayes,
            rung_ess=rung_ess,
        )

    def _next_lengths(self, assessment: Assessment) -> dict[int, int]:
        """What the goals call for. It is empty once all are met."""
        for_bayes = assessment.bayes_growth()
        growths = {POSTERIOR: assessment.posterior_growth()}
        if self._length(POSTERIOR) < POSTERIOR_OVER_RUNG * self._length(0):
            growths[POSTERIOR] = max(growths[POSTERIOR], for_bayes)
        for rung in range(len(self.rungs)):
            growths[rung] = max(assessment.rung_growth(rung), for_bayes)
        return {
            ensemble: int(min(growth, MOST_GROWTH) * self._length(ensemble))
            for ensemble, growth in growths.items()
            if growth > 0
        }

    def _within_limit(self, lengths: dict[int, int]) -> dict[int, int]:
        """Rounded up to whole blocks. Each ensemble has `max_draws` of its own."""
        longest = self.settings.max_draws // self.settings.chains
        allowed = {}
        for ensemble, length in lengths.items():
            wanted_blocks = max(math.ceil(length / BLOCK_DRAWS), 1)
            free_blocks = (longest - self._length(ensemble)) // BLOCK_DRAWS
            if ensemble not in self.records:
                # However low the limit, there must be something to report.
                free_blocks = max(free_blocks, 1)
            if free_blocks > 0:
                allowed[ensemble] = min(wanted_blocks, free_blocks) * BLOCK_DRAWS
        return allowed


def _shown(progress: Progress, start: float, end: float, note: str) -> Callable[[float], None]:
    """Goals are measured between rounds, so within one the bar moves to where it should end."""
    return lambda done: progress.update(start + done * (end - start), note=note)
