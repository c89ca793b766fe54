"""The `sky` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pycore.config.base import AnyCase, ConfigPath, Count, Latitude, Number, Positive, Settings
from pycore.config.bianchi import Pattern
from pycore.config.dipole import Index, Multipole, Pivot


class BeamSettings(Settings):
    fwhm_arcmin: Annotated[Number, Field(ge=0)] | None = None
    file: ConfigPath | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("fwhm_arcmin", "file")
        return self


class NoiseSettings(Settings):
    rms_uK: Positive | None = None
    cl_uK2: Positive | None = None
    variance_map: ConfigPath | None = None
    hits_map: ConfigPath | None = None
    sigma0_uK: Positive | None = None
    field: Count | str | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("rms_uK", "cl_uK2", "variance_map", "hits_map")
        if (self.hits_map is None) != (self.sigma0_uK is None):
            raise ValueError("hits_map and sigma0_uK go together")
        if self.unit is not None and self.variance_map is None:
            raise ValueError("unit belongs to a variance_map")
        return self


class PlantedSource(Settings):
    model: Literal["bubble", "texture"]
    lon_deg: Number
    lat_deg: Latitude
    size_deg: Annotated[Positive, Field(le=90)]
    amplitude: Annotated[Number, Field(ge=-0.01, le=0.01)]
    edge_amplitude: Annotated[Number, Field(ge=-0.01, le=0.01)] = 0.0


class PlantedModulation(Settings):
    amplitude: Annotated[Number, Field(ge=0, le=1)]
    lon_deg: Number
    lat_deg: Latitude
    lmax: Multipole
    alpha: Index = 0.0
    pivot: Pivot = 16.0


class SimulationSettings(Settings):
    nside: Literal[8, 16, 32, 64, 128, 256, 512, 1024, 2048]
    galactic_cut_deg: Annotated[Number, Field(ge=0, lt=90)] = 0.0
    holes: Annotated[Count, Field(le=100_000)] = 0
    hole_radius_deg: Annotated[Positive, Field(le=90)] = 0.6
    noise_contrast: Positive = 1.0
    sources: Annotated[tuple[PlantedSource, ...], Field(max_length=1000)] = ()
    modulation: PlantedModulation | None = None
    pattern: Pattern | None = None


class SkySettings(Settings):
    map: ConfigPath | None = None
    simulate: SimulationSettings | None = None
    field: Count | str = 0
    unit: str | None = None
    ordering: Annotated[Literal["ring", "nested"], AnyCase] | None = None
    frame: Annotated[Literal["galactic", "equatorial", "ecliptic"], AnyCase] | None = None
    mask: ConfigPath | None = None
    mask_field: Count | str | None = None
    beam: BeamSettings
    pixel_window: bool = True
    noise: NoiseSettings
    check_power: bool = True
    spectrum: Annotated[Literal["wmap7", "wmap9", "planck2018"] | ConfigPath, Field(union_mode="left_to_right")] = (
        "planck2018"
    )

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self.require_one_of("map", "simulate")
        if self.simulate is not None and self.frame not in (None, "galactic"):
            raise ValueError("a simulated sky is in the galactic frame")
        return self
