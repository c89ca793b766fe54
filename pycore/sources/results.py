"""What a search returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pycore.arrays import Real
from pycore.runtime.storage import stored
from pycore.sources.limits import Limits
from pycore.sources.models import SourceModel

Reason = Literal["masked", "outside the prior", "unconfirmed", "duplicate"]


@stored
@dataclass(frozen=True)
class PatchShape:
    nside: int
    radius_deg: float
    pixels: int


@stored
class Draws(NamedTuple):
    """Points of equal weight, spread over a posterior."""

    directions: Real
    """Galactic unit vectors."""
    sizes_deg: Real
    amplitudes: Real
    """[draw, profile]."""


@stored
@dataclass(frozen=True)
class Candidate:
    """Position, size and amplitudes are at the posterior's peak."""

    lon_deg: float
    lat_deg: float
    size_deg: float
    amplitude: float
    edge_amplitude: float
    significance: float
    """q/√F at the peak, signed."""
    unmasked_share: float
    """F at the peak, over its value with no mask and typical noise."""
    ln_evidence_ratio: float
    ln_evidence_ratio_error: float
    limits: Limits
    patches: tuple[PatchShape, ...]
    draws: Draws = field(repr=False, compare=False)
    ln_magnitude_ratio: Real | None = field(repr=False, compare=False)
    """With a shared amplitude, ln ρ(ε) − ln ρ on `population.magnitudes`."""
    merged_limits: tuple[Limits, ...] = ()
    """The limits of other candidates that proved to be the same feature. The evidence is over the union."""


@stored
@dataclass(frozen=True)
class Dropped:
    """A peak of the filters that is not counted."""

    lon_deg: float
    lat_deg: float
    size_deg: float
    significance: float
    reason: Reason


@stored
@dataclass(frozen=True)
class Population:
    expected_number_upper95: float
    expected_number_interval68: tuple[float, float]
    """The shortest interval."""
    ln_bayes_factor: float
    ln_bayes_factor_error: float
    amplitude_interval95: tuple[float, float] | None
    """The central interval of a shared amplitude."""
    probabilities: tuple[float, ...]
    """That each candidate is a source, if the population exists."""
    expected_numbers: Real = field(repr=False)
    amplitudes: Real | None = field(repr=False)
    density: Real = field(repr=False)
    """The posterior on the expected number, or on [expected number, amplitude]."""


@stored
@dataclass(frozen=True)
class OneSource:
    """One source anywhere on the sphere, over none."""

    ln_bayes_factor: float
    ln_bayes_factor_error: float


@stored
@dataclass(frozen=True)
class ModelResult:
    model: SourceModel = field(repr=False)
    candidates: tuple[Candidate, ...]
    dropped: tuple[Dropped, ...]
    thresholds: dict[float, float]
    population: Population
    one_source: OneSource | None = None
    """From a blind search by the whole-sky method."""
