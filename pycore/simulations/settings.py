"""The key `simulations`, of any section that takes the user's own null skies."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from pycore.inputs.settings import ConfigPath, Settings
from pycore.inputs.sky_parts import AnyFrame, BeamSettings, Column, spelt
from pycore.sky.spellings import Ordering, ordering_named

# It is kept as text, since a Path among the settings is taken for one file that must exist.
Pattern = Annotated[ConfigPath, AfterValidator(str), PlainSerializer(str)]
Patterns = Annotated[
    tuple[Pattern, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given),
    Field(min_length=1),
]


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
    """The keys of ``simulations``: your own null skies, as HEALPix FITS files.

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


class NullSkySettings(Settings):
    """A section that has the keys `skies` and `simulations`."""

    @model_validator(mode="before")
    @classmethod
    def _all_simulations_by_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("simulations"):
            return {"skies": None, **given}
        return given
