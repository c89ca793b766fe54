"""The `dipole` section."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pycore.inputs.settings import Count, Latitude, Longitude, Number, Positive, Settings
from pycore.runtime.storage import stored

MAX_LMAX = 512
DEFAULT_SPECTRUM_BOUNDS = {"log_uniform": (0.01, 100.0), "uniform": (0.0, math.inf)}
Multipole = Annotated[Count, Field(ge=3, le=MAX_LMAX)]
Pivot = Annotated[Number, Field(ge=2, le=MAX_LMAX)]
Index = Annotated[Number, Field(ge=-4, le=0)]


@stored
class DipoleSettings(Settings):
    """docs/configuration.md explains each setting."""

    FREE_ON_RESUME = frozenset({"target_ess", "max_draws", "null_skies"})

    model: Literal["step", "power_law", "none"] = "step"
    lmax: Multipole = 64
    pivot: Pivot = 16.0
    alpha_range: tuple[Index, Index] = (-2.0, 0.0)
    prior: Literal["ball", "flat"] = "ball"
    spectrum: Literal["sampled", "fixed"] = "sampled"
    spectrum_prior: Literal["log_uniform", "uniform"] = "log_uniform"
    spectrum_bounds: tuple[Annotated[Number, Field(ge=0)], Positive] | None = None
    sampler: Literal["gibbs", "paper"] = "gibbs"
    integrator: Literal["leapfrog", "forest_ruth"] | None = None
    chains: Annotated[Count, Field(ge=4, le=1024)] = 4
    warmup: Annotated[Count, Field(ge=30)] = 60
    target_ess: Annotated[Count, Field(ge=50)] = 1000
    max_draws: Annotated[Count, Field(ge=100)] = 100_000
    null_skies: Annotated[Count, Field(ge=20, le=100_000)] = 200

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.alpha_range[0] >= self.alpha_range[1]:
            raise ValueError("alpha_range must rise")
        if self.spectrum_bounds and self.spectrum_bounds[0] >= self.spectrum_bounds[1]:
            raise ValueError("spectrum_bounds must rise")
        if self.spectrum == "fixed" and self.spectrum_bounds:
            raise ValueError("spectrum_bounds belongs to spectrum: sampled")
        if self.spectrum_prior == "log_uniform" and self.spectrum_factors[0] == 0:
            raise ValueError("spectrum_bounds must start above 0, unless spectrum_prior is uniform")
        if self.spectrum == "fixed" and self.model == "none":
            raise ValueError("with model: none and spectrum: fixed there is nothing to infer")
        return self

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 knew only the uniform prior on C_ℓ."""
        return {"spectrum_prior": "uniform"} | fields

    @property
    def question(self) -> dict[str, Any]:
        """The keys that say what is asked, and not how hard to work."""
        return self.model_dump(
            exclude={"sampler", "integrator", "chains", "warmup", *self.FREE_ON_RESUME}
        )

    @property
    def spectrum_factors(self) -> tuple[float, float]:
        """The ends of the prior on each C_ℓ, as multiples of the given spectrum."""
        return self.spectrum_bounds or DEFAULT_SPECTRUM_BOUNDS[self.spectrum_prior]

    @property
    def indices(self) -> tuple[float, float]:
        """The ends of the prior on α. A step has α = 0."""
        return self.alpha_range if self.model == "power_law" else (0.0, 0.0)

    @property
    def dimensions(self) -> int:
        return {"none": 0, "step": 3, "power_law": 4}[self.model]

    @property
    def forest_ruth(self) -> bool:
        return self.integrator == "forest_ruth" or (
            self.integrator is None and self.sampler == "paper"
        )


class PlantedModulation(Settings):
    amplitude: Annotated[Number, Field(ge=0, le=1)]
    lon_deg: Longitude
    lat_deg: Latitude
    lmax: Multipole
    alpha: Index = 0.0
    pivot: Pivot = 16.0
