"""The `sources` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pycore.inputs.settings import (
    ConfigPath,
    Count,
    Latitude,
    Longitude,
    Number,
    Positive,
    Settings,
)
from pycore.inputs.sky_section import SkySettings
from pycore.runtime.storage import stored


@stored
class ThresholdSettings(Settings):
    skies: Annotated[Count, Field(ge=1, le=10_000)] = 50
    false_per_size: Annotated[Positive, Field(le=20)] = 1.0


@stored
class SearchSettings(Settings):
    """How the search works; docs/configuration.md explains each setting."""

    method: Literal["corrected", "whole_sky", "paper"] = "corrected"
    integrator: Literal["quadrature", "multinest"] = "quadrature"
    tolerance: Annotated[Positive, Field(ge=0.005, le=1)] = 0.05
    patch_memory_mb: Annotated[Positive, Field(ge=1)] | None = None
    patch_radius_deg: Annotated[Positive, Field(le=180)] | None = None
    live_points: Annotated[Count, Field(ge=50, le=20_000)] = 500
    variance_skies: Annotated[Count, Field(ge=16, le=10_000)] = 96
    information_skies: Annotated[Count, Field(ge=16, le=10_000)] = 192
    ln_peak_floor: Annotated[Number, Field(ge=-8, le=10)] = -5.0
    min_unmasked_share: Annotated[Positive, Field(ge=0.05, le=0.9)] = 0.25
    recalibrate: ThresholdSettings | None = None
    expected_number_max: Annotated[Positive, Field(le=1000)] = 10.0

    @model_validator(mode="after")
    def _suit_the_method(self) -> Self:
        if self.patch_radius_deg is not None and self.method != "paper":
            raise ValueError("patch_radius_deg belongs to method: paper")
        if self.recalibrate is not None and self.method == "whole_sky":
            raise ValueError("recalibrate sets thresholds, and method: whole_sky has none")
        return self

    @property
    def patch_bytes(self) -> float:
        return 1e6 * (self.patch_memory_mb or (1000 if self.method == "paper" else 80))


class SourcesSection(SearchSettings):
    """The settings, and the keys that stand for arguments of `search`."""

    models: Annotated[tuple[Literal["bubble", "texture"], ...], Field(min_length=1)] = (
        "bubble",
        "texture",
    )
    bubble_edge: bool = False
    candidates: ConfigPath | None = None
    confirm_with: SkySettings | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.models)) < len(self.models):
            raise ValueError("models names a model twice")
        if self.confirm_with and self.confirm_with.simulate:
            raise ValueError(
                "confirm_with needs a map: a second simulation would not show the same sky"
            )
        if self.candidates and (self.confirm_with or self.recalibrate):
            raise ValueError(
                "confirm_with and recalibrate belong to detection, which a list of candidates skips"
            )
        return self


class PlantedSource(Settings):
    model: Literal["bubble", "texture"]
    lon_deg: Longitude
    lat_deg: Latitude
    size_deg: Annotated[Number, Field(ge=0.01, le=90)]
    amplitude: Annotated[Number, Field(ge=-0.01, le=0.01)]
    edge_amplitude: Annotated[Number, Field(ge=-0.01, le=0.01)] = 0.0
