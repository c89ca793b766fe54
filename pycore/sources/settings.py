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

PATCH_MEGABYTES = 80
# There one patch gives q as well as F, so its resolution matters more.
PAPER_PATCH_MEGABYTES = 1000
LIST_SKIPS_DETECTION = (
    "confirm_with and recalibrate belong to detection, which a list of candidates skips"
)


@stored
class ThresholdSettings(Settings):
    """How the filters' thresholds are set on null skies, in place of the models' own.

    Attributes
    ----------
    skies : int
        The number of null skies, from 1 to 10,000. The default is 50.
    false_per_size : float
        The mean number of peaks that pass each filter's threshold on a null sky, before they are
        merged. It is at most 20, and 1 by default.
    """

    skies: Annotated[Count, Field(ge=1, le=10_000)] = 50
    false_per_size: Annotated[Positive, Field(le=20)] = 1.0


@stored
class SearchSettings(Settings):
    """How the source search works. F is a template's Fisher information, and ρ an evidence ratio.

    Attributes
    ----------
    method : {"corrected", "whole_sky", "paper"}
        "corrected", the default, takes the share of F that the mask leaves from a patch, and
        corrects ρ to the exact F. "whole_sky" takes that share from null skies, has no thresholds,
        and also gives the Bayes factor of one source anywhere. "paper" takes the whole likelihood
        from one degraded patch, as Feeney et al. 2013 do.
    integrator : {"quadrature", "multinest"}
        For each candidate's integral. The default is "quadrature".
    tolerance : float
        The error aimed for in each ln ρ and in the population's ln B, from 0.005 to 1. The default
        is 0.05. The error reached is always reported.
    patch_memory_mb : float or None
        The size in MB of one patch's covariance on each rank, at least 1. By default it is 80, or
        1000 for the method "paper".
    patch_radius_deg : float or None
        The patch's radius, for the method "paper" only. By default it suits each candidate.
    live_points : int
        For MultiNest, from 50 to 20,000. The default is 500.
    variance_skies : int
        The null skies that measure F for the filters and the population's grid, from 16 to 10,000.
        The default is 96.
    information_skies : int
        The same for the method "whole_sky" and for calibration. The default is 192.
    ln_peak_floor : float
        For the method "whole_sky": the least ln(f_sky ρ) that makes a peak a candidate, from −8 to
        10. The default is −5.
    min_unmasked_share : float
        A peak is dropped if the mask leaves it less than this share of F, from 0.05 to 0.9. The
        default is 0.25.
    recalibrate : ThresholdSettings or None
        It sets the thresholds on null skies. By default the models' own are used.
    expected_number_max : float
        The end of the uniform prior on the expected number of sources on the whole sphere, at most
        1000. The default is 10.

    Raises
    ------
    InputError
        If a value is out of range, or does not suit the method.
    """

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
        """The size of one patch's covariance: `patch_memory_mb` or its default, in bytes."""
        default = PAPER_PATCH_MEGABYTES if self.method == "paper" else PATCH_MEGABYTES
        return 1e6 * (self.patch_memory_mb or default)

    @property
    def share_skies(self) -> int:
        """The number of null skies that measure F in a search by this method."""
        return self.information_skies if self.method == "whole_sky" else self.variance_skies


class SourcesSection(SearchSettings):
    """The keys of `SearchSettings`, and those that stand for the other arguments of `search`.

    Attributes
    ----------
    models : tuple of {"bubble", "texture"}
        Each is searched for on its own. The default is both.
    bubble_edge : bool
        Whether the step z_crit at a bubble's edge is free. Bubbles then get no verdict on their
        population. The default is false.
    candidates : Path or None
        A list to measure in place of detection, as `read_candidates` reads it. There is then no
        verdict on the population. By default the search is blind.
    confirm_with : SkySettings or None
        A second `sky` section: another frequency's map, which must show each candidate too. There
        is then no verdict on the population. By default there is none.
    """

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
            raise ValueError(LIST_SKIPS_DETECTION)
        return self


class PlantedSource(Settings):
    """One entry of `sky.simulate.sources`.

    Attributes
    ----------
    model : {"bubble", "texture"}
        Its profile.
    lon_deg, lat_deg : float
        The Galactic position of its centre.
    size_deg : float
        From 0.01 to 90.
    amplitude : float
        ΔT/T with its sign, within ± 0.01.
    edge_amplitude : float
        ΔT/T of the step at a bubble's edge, within ± 0.01. The default is 0.
    """

    model: Literal["bubble", "texture"]
    lon_deg: Longitude
    lat_deg: Latitude
    size_deg: Annotated[Number, Field(ge=0.01, le=90)]
    amplitude: Annotated[Number, Field(ge=-0.01, le=0.01)]
    edge_amplitude: Annotated[Number, Field(ge=-0.01, le=0.01)] = 0.0
