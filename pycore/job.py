"""A config's inputs, read and checked: the arguments that a script would pass to the analyses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pycore.analyses import ANALYSES
from pycore.calibration import pipeline as calibration
from pycore.calibration.cost import calibration_cost
from pycore.calibration.results import CALIBRATION
from pycore.calibration.simulations.library import Simulations, simulations_of
from pycore.contract import Cost, NotConverged, Result
from pycore.contract.cost import peak_gigabytes
from pycore.inputs.config import Config
from pycore.inputs.observe import observe
from pycore.runtime import checkpoint, memory, ranks
from pycore.sky.checks.screening import screen, screened
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored
from pycore.sky.transform import free_transforms

# A rank keeps C⁻¹ for later steps if it is expected to stay within this many GB,
ROOMY_GIGABYTES = 3.0
# and within this fraction of its share of the node.
ROOMY_FRACTION = 0.7
# Each template is held as it was read, and as it was checked or projected.
TEMPLATE_COPIES = 2


@dataclass(frozen=True)
class Job:
    """What one config asks for.

    Attributes
    ----------
    config : Config
        As it was read.
    observation : Observation
        The sky, before it is screened.
    origin : str
        Where its map came from, in words.
    requests : dict
        For each analysis that the config has a section for, by name.
    simulations : Simulations or None
        The user's own null skies, which are listed and not yet read.
    """

    config: Config
    observation: Observation
    origin: str
    requests: dict[str, Any]
    simulations: Simulations | None = None

    @classmethod
    def load(cls, config: Config) -> Self:
        """The analyses' small files come first, so that a mistake in one shows at once."""
        requests = {name: ANALYSES[name].load(section) for name, section in config.sections.items()}
        simulations = simulations_of(config.calibrate, config.sky)
        observation, origin = observe(config.sky, config.seed)
        return cls(config, observation, origin, requests, simulations)

    @property
    def steps(self) -> list[str]:
        """The names of the results to come, in order."""
        return self.config.results

    @cached_property
    def costs(self) -> list[Cost]:
        """Of each of the `steps`."""
        costs = []
        for name, request in self.requests.items():
            analysis = ANALYSES[name]
            if analysis.cost is None:
                costs.append(Cost(f"{analysis.title}: its time is not in the estimate", 0.0))
            else:
                costs.append(analysis.cost(self.observation, request))
        if self.config.calibrate is not None:
            settings = self.config.calibrate
            costs.append(
                calibration_cost(self.observation, settings, self.requests, self.simulations)
            )
        return costs

    @property
    def gigabytes(self) -> float:
        """The most that a rank is expected to hold."""
        templates = TEMPLATE_COPIES * self.observation.templates.nbytes / 1e9
        return peak_gigabytes(self.costs, self.observation.data.size) + templates

    def require_alike(self) -> None:
        """Refuse ranks that have read different things from the config's files."""
        ranks.require_alike(sky=self.observation, **self.requests)

    def screen(self) -> None:
        """Make the checks of the map, on all ranks at once. `check` raises any refusal."""
        screen(self.observation)

    def check(self) -> None:
        """Each analysis checks for itself too, but only once those before it have run."""
        screened(self.observation)
        for name, request in self.requests.items():
            ANALYSES[name].check(self.observation, request)
        if self.config.calibrate is not None:
            calibration.check_request(
                self.observation, self.config.calibrate, self.requests, self.simulations
            )

    def run(self, step: str) -> Result:
        """One of the `steps`. A result that has not converged is returned too, to be saved."""
        seed = self.config.seed
        if step != self.steps[0] and ranks.on_root(self._is_short_of_memory):
            as_stored(self.observation).workspace.free_inverse()
            free_transforms()
        with checkpoint.within(step):
            if step == CALIBRATION:
                assert self.config.calibrate is not None
                settings = self.config.calibrate
                return calibration.calibrate_requests(
                    self.observation, settings, self.requests, seed, self.simulations
                )
            try:
                return ANALYSES[step].run(screened(self.observation), self.requests[step], seed)
            except NotConverged as error:
                return error.result

    def _is_short_of_memory(self) -> bool:
        share = memory.node_gigabytes() / ranks.size_on_node()
        return self.gigabytes > min(ROOMY_GIGABYTES, ROOMY_FRACTION * share)
