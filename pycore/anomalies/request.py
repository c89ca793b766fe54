"""All that the analysis is asked, beside the observation and the seed."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pycore.anomalies.settings import AnomalySettings
from pycore.contract import Earlier
from pycore.simulations.library import Simulations
from pycore.sky.observation import Observation


class Supplied(NamedTuple):
    """The user's simulations, and the unscreened observation that they are made to match."""

    simulations: Simulations
    observation: Observation


@dataclass(frozen=True)
class Request:
    """The settings, any simulations, and the results whose explanations are to be tried."""

    settings: AnomalySettings
    supplied: Supplied | None = None
    earlier: Earlier = field(default_factory=Earlier)

    @classmethod
    def loaded(cls, settings: AnomalySettings) -> Self:
        """With the functions of the user's statistics, from any files that the settings name."""
        own = tuple(each.loaded() for each in settings.own)
        return cls(settings.model_copy(update={"own": own}))

    @property
    def skies(self) -> int:
        """The number of null skies."""
        return self.supplied.simulations.count if self.supplied else self.settings.drawn_skies
