"""The `calibrate` section."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from pycore.config.base import Count, Positive, Settings
from pycore.runtime.storage import stored

Values = Annotated[tuple[Positive, ...], Field(min_length=1, max_length=50)]


@stored
class PlantedRange(Settings):
    """None takes values that span the prior."""

    amplitudes: Values | None = None
    sizes: Values | None = None


@stored
class InjectionSettings(Settings):
    skies: Annotated[Count, Field(ge=1, le=10_000)] = 20
    coverage_skies: Annotated[Count, Field(ge=1, le=10_000)] = 100
    false_alarm: Annotated[Positive, Field(le=0.5)] = 0.05
    sources: PlantedRange = PlantedRange()
    dipole: PlantedRange = PlantedRange()
    bianchi: PlantedRange = PlantedRange()


@stored
class CalibrationSettings(Settings):
    """docs/configuration.md explains each setting."""

    skies: Annotated[Count, Field(ge=10, le=100_000)] = 200
    inject: InjectionSettings | None = None

    @field_validator("inject", mode="before")
    @classmethod
    def _true_means_defaults(cls, section: Any) -> Any:
        return ({} if section else None) if isinstance(section, bool) else section
