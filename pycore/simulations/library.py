"""Which simulations there are, and how they pair. No map is read here."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.inputs.sky_maps import MapReading, inspect_temperature
from pycore.inputs.sky_section import SkySettings
from pycore.inputs.table_files import read_beam
from pycore.simulations.patterns import matching_files
from pycore.simulations.settings import SimulationFiles, SimulationFormat
from pycore.sky.beams import checked_beam
from pycore.sky.degrade import FINEST_NSIDE
from pycore.sky.instrument import MOST_LMAX_PER_NSIDE

ROLE = "the simulation"
# One alone has no others to give it a mean field.
FEWEST_SIMULATIONS = 2
MOST_SIMULATIONS = 100_000
# Smoothing reaches no further than any analysis' model of the sky.
HIGHEST_LMAX = MOST_LMAX_PER_NSIDE * FINEST_NSIDE

Part = Literal["cmb", "noise"]


class Section(Protocol):
    """Settings that may name simulations."""

    @property
    def skies(self) -> int | None: ...

    @property
    def simulations(self) -> SimulationFiles | None: ...

    @property
    def model_fields_set(self) -> set[str]: ...


@dataclass(frozen=True, eq=False)
class Simulations:
    """The user's null skies. Sky i is cmb[i] + noise[i mod `noise_count`].

    Attributes
    ----------
    maps : mapping
        For "cmb" and "noise", a sequence of paths, arrays or Observations, which may be lazy.
    count : int
        How many skies are used.
    format : SimulationFormat
        What the user says of them.
    reading : MapReading
        For their files.
    checked : set
        The hashes of the maps for which the first checks have passed.
    """

    maps: Mapping[Part, Sequence[Any]]
    count: int
    format: SimulationFormat
    reading: MapReading
    checked: set[str] = field(default_factory=set)

    @property
    def key(self) -> str:
        """Where the user gave them, such as "calibrate.simulations"."""
        return self.reading.section

    @property
    def noise_count(self) -> int:
        """How many maps of noise are used."""
        return min(len(self.maps["noise"]), self.count)

    @property
    def is_whole(self) -> bool:
        """Whether all that were given are used."""
        return self.count == len(self.maps["cmb"])

    @cached_property
    def beam(self) -> Real | None:
        """Theirs as B_ℓ from ℓ = 0, if it is stated apart."""
        if (stated := self.format.beam) is None:
            return None
        table = None if stated.file is None else read_beam(stated.file, stated.field)
        return checked_beam(stated.fwhm_arcmin, table, HIGHEST_LMAX)

    def listed_files(self, part: Part) -> list[Path]:
        """Those that are used and known without asking a lazy sequence for an item."""
        return _listed_files(self.maps[part], self.count)

    def listed_nside(self) -> int | None:
        """That of the first file, if there is one."""
        files = self.listed_files("cmb")
        return inspect_temperature(files[0], self.reading, ROLE)[0] if files else None


def simulations_of(
    settings: Section | None, sky: SkySettings | None, section: str = "calibrate"
) -> Simulations | None:
    """Those that the settings name, if any. `sky` stands in where they and a header are silent.

    `section` is the settings' name in messages.
    """
    if settings is None or (files := settings.simulations) is None:
        return None

    def matches(part: Part) -> list[Path]:
        patterns = getattr(files, part) or ()
        key = f"{section}.simulations.{part}"
        return [path for each in patterns for path in matching_files(each, key)]

    maps: dict[Part, list[Path]] = {"cmb": matches("cmb"), "noise": matches("noise")}
    return _paired(maps, settings.skies, files, sky, section)


def script_simulations(given: Any, settings: Section, section: str) -> Simulations | None:
    """From a script's argument `simulations`, or else from the settings."""
    if given is None:
        return simulations_of(settings, None, section)
    if settings.simulations is not None:
        raise InputError("give the simulations either in the settings or beside them, not both")
    keys = dict(given) if isinstance(given, Mapping) else {"cmb": given}
    if "cmb" not in keys:
        raise InputError("a dict of simulations needs the key 'cmb', and may have 'noise'")
    maps: dict[Part, Sequence[Any]] = {
        "cmb": _as_sequence(keys.pop("cmb"), "cmb"),
        "noise": () if keys.get("noise") is None else _as_sequence(keys["noise"], "noise"),
    }
    keys.pop("noise", None)
    skies = settings.skies if "skies" in settings.model_fields_set else None
    return _paired(maps, skies, SimulationFormat.model_validate(keys), None, section)


def _as_sequence(given: Any, part: Part) -> Sequence[Any]:
    key = f"simulations ({part})"
    if isinstance(given, str | os.PathLike):
        return matching_files(Path(given).expanduser(), key)
    if not (hasattr(given, "__len__") and hasattr(given, "__getitem__")):
        raise InputError(
            f"{key}: a {type(given).__name__} is no sequence of maps, which needs a length and "
            "an item for each index; a list will do"
        )
    if not len(given):
        raise InputError(f"{key}: it holds no map")
    return given


def _paired(
    maps: Mapping[Part, Sequence[Any]],
    skies: int | None,
    format: SimulationFormat,
    sky: SkySettings | None,
    section: str,
) -> Simulations:
    key = f"{section}.simulations"
    available = len(maps["cmb"])
    count = skies or available
    if len(maps["noise"]) > available:
        raise InputError(
            f"{key}: {available} maps of the CMB cannot be paired with {len(maps['noise'])} of "
            "noise; give as many of noise or fewer, which are then reused in turn"
        )
    if count > available:
        raise InputError(
            f"{section}.skies is {count}, but there are only {available} simulations: "
            "leave it out to use them all"
        )
    if not FEWEST_SIMULATIONS <= count <= MOST_SIMULATIONS:
        raise InputError(
            f"{key}: a p-value takes {FEWEST_SIMULATIONS} to {MOST_SIMULATIONS} simulations, "
            f"not {count}"
        )
    files = [path for each in maps.values() for path in _listed_files(each, len(each))]
    _require_each_once(files, key)
    return Simulations(maps, count, format, _reading(format, sky, key))


def _reading(format: SimulationFormat, sky: SkySettings | None, key: str) -> MapReading:
    """A file's own header is trusted over what the config says of the map's."""
    field = 0 if sky is None else sky.field
    return MapReading(
        section=key,
        field=field if format.field is None else format.field,
        unit=format.unit,
        ordering=format.ordering,
        frame=format.frame,
        fallback_unit=None if sky is None else sky.unit,
        fallback_ordering=None if sky is None else sky.ordering,
    )


def _listed_files(maps: Sequence[Any], count: int) -> list[Path]:
    if not isinstance(maps, list | tuple):
        return []
    return [Path(each) for each in maps[:count] if isinstance(each, str | os.PathLike)]


def _require_each_once(files: Sequence[Path], key: str) -> None:
    first_names: dict[str, Path] = {}
    for path in files:
        target = os.path.realpath(path)
        if target in first_names:
            alias = "" if first_names[target] == path else f", once as {first_names[target]}"
            raise InputError(
                f"{key}: {path} is given twice{alias}; each file may serve once, "
                "for the CMB or for the noise"
            )
        first_names[target] = path
