"""The `calibrate` section."""

from typing import Annotated, Any

from pydantic import Field, create_model, field_validator

from pycore.analyses import ANALYSES
from pycore.inputs.settings import Count, Positive, Settings
from pycore.runtime.storage import stored
from pycore.simulations.settings import NullSkySettings, SimulationFiles

DEFAULT_SKIES = 200
MOST_SKIES = 100_000

Values = Annotated[tuple[Positive, ...], Field(min_length=1, max_length=50)]


@stored
class PlantedRange(Settings):
    """The grid on which one analysis' signal is planted.

    Parameters
    ----------
    amplitudes, sizes : sequence of float, optional
        In that analysis' units, which docs/configuration.md lists. By default they span its prior.
    """

    amplitudes: Values | None = None
    sizes: Values | None = None


class _InjectionCounts(Settings):
    skies: Annotated[Count, Field(ge=1, le=10_000)] = 20
    coverage_skies: Annotated[Count, Field(ge=1, le=10_000)] = 100
    false_alarm: Annotated[Positive, Field(le=0.5)] = 0.05


_RANGES: dict[str, Any] = {
    name: (PlantedRange, PlantedRange())
    for name, analysis in ANALYSES.items()
    if analysis.calibration and analysis.calibration.injection_limits
}
_WithRanges: Any = create_model("_WithRanges", __base__=_InjectionCounts, **_RANGES)


@stored
class InjectionSettings(_WithRanges):
    """Signals to plant in null skies, which show what the searches would have found.

    Parameters
    ----------
    skies : int, default 20
        For each size and amplitude.
    coverage_skies : int, default 100
        With random truths, on which the intervals' coverage is measured.
    false_alarm : float, default 0.05
        A signal is detected if its own p-value is at most this.
    **ranges : PlantedRange or dict
        Under an analysis' name, the amplitudes and sizes to plant for it.
    """


@stored
class CalibrationSettings(NullSkySettings):
    """The keys of the config's `calibrate` section.

    Parameters
    ----------
    skies : int, default 200
        The number of null skies. No p-value is under 1/(skies + 1). Of your own simulations it
        takes the first so many, and by default all.
    inject : InjectionSettings, dict or bool, optional
        Plant signals too. True takes the defaults.
    simulations : SimulationFiles or dict, optional
        Your own null skies, in place of pycore's.
    """

    # Each piece's key says which skies and signals it holds.
    FREE_ON_RESUME = frozenset({"skies", "inject", "simulations"})

    skies: Annotated[Count, Field(ge=10, le=MOST_SKIES)] | None = DEFAULT_SKIES
    inject: InjectionSettings | None = None
    simulations: SimulationFiles | None = None

    @property
    def drawn_skies(self) -> int:
        """The number of null skies that pycore draws, if it is given none."""
        return self.skies or DEFAULT_SKIES

    @field_validator("inject", mode="before")
    @classmethod
    def _true_means_defaults(cls, section: Any) -> Any:
        if isinstance(section, bool):
            return {} if section else None
        return section
