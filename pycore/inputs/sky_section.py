"""The `sky` section."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pycore.inputs.settings import (
    ConfigPath,
    Count,
    Number,
    Positive,
    Settings,
)
from pycore.sky.beams import MAX_FWHM_ARCMIN
from pycore.sky.noise_forms import MAX_RMS_UK
from pycore.sky.spectrum import BUILTIN_SPECTRA
from pycore.sky.spellings import Frame, Ordering, frame_named, ordering_named


def _spelt(meaning: Callable[[str], str | None]) -> BeforeValidator:
    """A word that is not known is passed on, to be refused beside the ones that are."""
    return BeforeValidator(lambda word: meaning(word) or word if isinstance(word, str) else word)


def _spectrum_named(word: str) -> str | None:
    return word.lower() if word.lower() in BUILTIN_SPECTRA else None


AnyFrame = Annotated[Frame, _spelt(frame_named)]
SpectrumName = Annotated[Literal["wmap7", "wmap9", "planck2018"], _spelt(_spectrum_named)]
Column = Count | str


class BeamSettings(Settings):
    fwhm_arcmin: Annotated[Number, Field(ge=0, le=MAX_FWHM_ARCMIN)] | None = None
    file: ConfigPath | None = None
    field: Column | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("fwhm_arcmin", "file")
        if self.field is not None and self.file is None:
            raise ValueError("field belongs to a file")
        return self


class NoiseSettings(Settings):
    rms_uK: Positive | None = None
    cl_uK2: Positive | None = None
    variance_map: ConfigPath | None = None
    hits_map: ConfigPath | None = None
    sigma0_uK: Annotated[Positive, Field(le=MAX_RMS_UK)] | None = None
    field: Column | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("rms_uK", "cl_uK2", "variance_map", "hits_map")
        if (self.hits_map is None) != (self.sigma0_uK is None):
            raise ValueError("hits_map and sigma0_uK go together")
        if self.unit is not None and self.variance_map is None:
            raise ValueError("unit belongs to a variance_map")
        return self


class SimulationSettings(Settings):
    nside: Literal[8, 16, 32, 64, 128, 256, 512, 1024, 2048]
    galactic_cut_deg: Annotated[Number, Field(ge=0, lt=90)] = 0.0
    holes: Annotated[Count, Field(le=100_000)] = 0
    hole_radius_deg: Annotated[Positive, Field(le=90)] = 0.6
    noise_contrast: Annotated[Number, Field(ge=1e-6, le=1e6)] = 1.0


class SkySettings(Settings):
    map: ConfigPath | None = None
    simulate: SimulationSettings | None = None
    field: Column = 0
    unit: str | None = None
    ordering: Annotated[Ordering, _spelt(ordering_named)] | None = None
    frame: AnyFrame | None = None
    mask: ConfigPath | None = None
    mask_field: Column | None = None
    mask_frame: AnyFrame | None = None
    beam: BeamSettings
    pixel_window: bool = True
    noise: NoiseSettings
    check_power: bool = True
    check_noise: bool = True
    spectrum: Annotated[SpectrumName | ConfigPath, Field(union_mode="left_to_right")] = "planck2018"
    spectrum_field: Column | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self.require_one_of("map", "simulate")
        if self.simulate is not None and self.frame not in (None, "galactic"):
            raise ValueError("a simulated sky is in the galactic frame")
        return self
