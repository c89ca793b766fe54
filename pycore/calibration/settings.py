"""The `calibrate` section."""

from typing import Annotated, Any

from pydantic import Field, create_model, field_validator

from pycore.analyses import ANALYSES
from pycore.inputs.settings import Count, Positive, Settings
from pycore.runtime.storage import stored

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
class CalibrationSettings(Settings):
    """The keys of the config's `calibrate` section.

    Parameters
    ----------
    skies : int, default 200
        The number of null skies. No p-value is under 1/(skies + 1).
    inject : InjectionSettings, dict or bool, optional
        Plant signals too. True takes the defaults.
    """

    # Each piece's key says which skies and signals it holds.
    FREE_ON_RESUME = frozenset({"skies", "inject"})

    skies: Annotated[Count, Field(ge=10, le=100_000)] = 200
    inject: InjectionSettings | None = None

    @field_validator("inject", mode="before")
    @classmethod
    def _true_means_defaults(cls, section: Any) -> Any:
        if isinstance(section, bool):
            return {} if section else None
        return section
