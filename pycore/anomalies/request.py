"""All that the analysis is asked, beside the observation and the seed."""

from dataclasses import dataclass, field
from typing import NamedTuple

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

    @property
    def skies(self) -> int:
        """The number of null skies."""
        return self.supplied.simulations.count if self.supplied else self.settings.drawn_skies
