"""The `calibrate` section."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    create_model,
    field_validator,
    model_validator,
)

from pycore.analyses import ANALYSES
from pycore.inputs.settings import ConfigPath, Count, Positive, Settings
from pycore.inputs.sky_parts import AnyFrame, BeamSettings, Column, spelt
from pycore.runtime.storage import stored
from pycore.sky.spellings import Ordering, ordering_named

DEFAULT_SKIES = 200
MOST_SKIES = 100_000

Values = Annotated[tuple[Positive, ...], Field(min_length=1, max_length=50)]
# It is kept as text, since a Path among the settings is taken for one file that must exist.
Pattern = Annotated[ConfigPath, AfterValidator(str), PlainSerializer(str)]
Patterns = Annotated[
    tuple[Pattern, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given),
    Field(min_length=1),
]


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


class SimulationFormat(Settings):
    """How your own simulations differ from the map. By default they do not.

    Parameters
    ----------
    field : int or str, optional
        The files' column. By default it is that of `sky.field`, or in a script the first.
    unit : str, optional
        By default it is the header's, or else `sky.unit`. That of arrays is µK.
    ordering : {"ring", "nested"}, optional
        By default it is the header's, or else `sky.ordering`. That of arrays is RING.
    frame : {"galactic", "equatorial", "ecliptic"}, optional
        It overrides the header, and must be the map's.
    beam : dict, optional
        Theirs, in the form of `sky.beam`. They are smoothed from it to the map's.
    pixel_window : bool, optional
        Whether they hold that of their own Nside. By default they do if the map does.
    smooth_noise : bool, optional
        By default the noise files are smoothed with the CMB. False says that they hold the noise
        as the map does, and are only averaged to its Nside.
    check_power : bool, optional
        False takes them whatever their spectrum. By default it is `sky.check_power`.
    """

    field: Column | None = None
    unit: str | None = None
    ordering: Annotated[Ordering, spelt(ordering_named)] | None = None
    frame: AnyFrame | None = None
    beam: BeamSettings | None = None
    pixel_window: bool | None = None
    smooth_noise: bool | None = None
    check_power: bool | None = None


class SimulationFiles(SimulationFormat):
    """The keys of ``calibrate.simulations``: your own null skies, as HEALPix FITS files.

    Parameters
    ----------
    cmb : str or sequence of str
        A pattern such as ``sims/cmb_*.fits``, or a list of patterns or files. Each pattern's files
        are taken in the order of their names, in which 9 comes before 10.
    noise : str or sequence of str, optional
        The same for the noise, which is added. If there are fewer, they are reused in turn. Leave
        it out if the `cmb` files hold both.
    """

    cmb: Patterns
    noise: Patterns | None = None


@stored
class CalibrationSettings(Settings):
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

    @model_validator(mode="before")
    @classmethod
    def _all_simulations_by_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("simulations"):
            return {"skies": None, **given}
        return given

    @field_validator("inject", mode="before")
    @classmethod
    def _true_means_defaults(cls, section: Any) -> Any:
        if isinstance(section, bool):
            return {} if section else None
        return section
