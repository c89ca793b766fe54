"""Many candidates' evidence, spread over the ranks and kept in the checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pycore.runtime import checkpoint, ranks
from pycore.runtime.streams import stream
from pycore.sources.evidence.candidate import EvidenceTask
from pycore.sources.grid.shares import ShareMaps
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate
from pycore.sources.settings import SearchSettings

Evaluate = Callable[[Resolutions, EvidenceTask, SearchSettings, np.random.Generator], Candidate]

# A band's nodes, and so its cost, stop growing at a radius of about so many sizes.
COSTLIEST_RADIUS = 2


@dataclass(kw_only=True)
class Measurer:
    """It numbers a search's candidates as they come, and each number has its own random stream.

    Attributes
    ----------
    evaluate : callable
        The method, in the form of `candidate.evaluate`.
    share_maps : mapping
        By name, for the models that take the share of F from maps.
    """

    sky: Resolutions
    settings: SearchSettings
    seed: int
    evaluate: Evaluate
    share_maps: Mapping[str, ShareMaps]
    _measured: int = 0

    def measure(
        self, groups: Sequence[Sequence[EvidenceTask]], *, label: str
    ) -> list[list[Candidate]]:
        """Each group's candidates, under one progress bar. Every MPI rank calls it."""
        tasks = [task for group in groups for task in group]
        numbered = list(enumerate(tasks, start=self._measured))
        self._measured += len(tasks)

        candidates = ranks.map_tasks(
            lambda each: self._measure_one(*each),
            numbered,
            label=label,
            cost=lambda each: _relative_cost(each[1]),
        )
        in_order = iter(candidates)
        return [[next(in_order) for _ in group] for group in groups]

    def _measure_one(self, number: int, task: EvidenceTask) -> Candidate:
        name = task.model.name
        limits = task.region.limits
        task = task._replace(share_maps=self.share_maps.get(name))
        rng = stream(self.seed, "evidence", number)
        return checkpoint.remembered(
            f"evidence-{number}-{name}-{limits.lon_deg:.3f}-{limits.lat_deg:.3f}",
            lambda: self.evaluate(self.sky, task, self.settings, rng),
        )


def _relative_cost(task: EvidenceTask) -> float:
    """Each band has its own patches, and their nodes grow with the disc."""
    bands = task.region.limits.bands()
    return sum(1 + min(band.radius_deg / band.size_min_deg, COSTLIEST_RADIUS) for band in bands)
