"""What a search returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pycore.arrays import Real
from pycore.contract import Result
from pycore.runtime.storage import stored
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.population.densities import measured_interval, over_numbers
from pycore.sources.settings import SearchSettings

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
    """Position, size and amplitudes are at the posterior's peak, which may lie on the prior's end."""

    lon_deg: float
    lat_deg: float
    size_deg: float
    amplitude: float
    edge_amplitude: float
    significance: float
    """q/√F at the peak, signed. With an edge it is √(qᵀF⁻¹q), with the sign of the term that gives more of it."""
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
    fitted_amplitude: float | None = None
    """q/F at the peak, which the prior does not bound. This and the next three are None in a result of format 1."""
    fitted_amplitude_error: float | None = None
    """At the peak's centre and size."""
    fitted_edge_amplitude: float | None = None
    fitted_edge_amplitude_error: float | None = None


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
class Census:
    """The posterior of a population with every source counted, seen or not (eq. 5)."""

    ln_bayes_factor: float
    """Of a population over none."""
    ln_bayes_factor_error: float
    upper95: float
    """The limit on N̄, the expected number of sources on the whole sphere."""
    upper95_error: float
    stacked: bool
    """Whether a feature is too strong for one source of the prior, so that several are counted for it."""
    probabilities: tuple[float, ...]
    """That each candidate's limits hold a source."""
    expected_numbers: Real = field(repr=False)
    density: Real = field(repr=False)
    """The posterior on the expected number, or on [expected number, `population.magnitudes`] if one is shared."""


@stored
@dataclass(frozen=True)
class Population:
    """Every source is counted (eq. 5), unless `no_verdict_reason` says why the candidates alone are (eq. 31)."""

    ln_bayes_factor: float | None
    """None for a blind search that has only eq. 31."""
    ln_bayes_factor_error: float | None
    amplitude_interval95: tuple[float, float] | None
    """The central interval of a shared amplitude, if the data bound it on both sides."""
    probabilities: tuple[float, ...]
    """That each candidate is a source, if the population exists."""
    expected_numbers: Real = field(repr=False)
    amplitudes: Real | None = field(repr=False)
    density: Real = field(repr=False)
    """The posterior on the expected number, or on [expected number, amplitude]."""
    expected_number_upper95: float
    """This and the next four are always the paper's, from eq. 31."""
    expected_number_interval68: tuple[float, float]
    """The shortest interval."""
    paper_ln_bayes_factor: float
    paper_ln_bayes_factor_error: float
    paper_density: Real = field(repr=False)
    """On the expected number."""
    no_verdict_reason: str | None
    total_number_upper95: float | None = None
    """From eq. 5. None if there is no verdict, or the sources are stacked."""
    total_number_upper95_error: float | None = None
    stacked: bool = False
    """As in `Census`."""

    @property
    def number_density(self) -> Real:
        return over_numbers(self.density, self.amplitudes)

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        amplitudes, interval = fields["amplitudes"], fields["amplitude_interval95"]
        if amplitudes is not None:
            interval = measured_interval(fields["expected_numbers"], amplitudes, fields["density"])
        return fields | {
            "amplitude_interval95": interval,
            "paper_ln_bayes_factor": fields["ln_bayes_factor"],
            "paper_ln_bayes_factor_error": fields["ln_bayes_factor_error"],
            "paper_density": over_numbers(fields["density"], amplitudes),
            "no_verdict_reason": "An earlier pycore made this result, and it counted the candidates alone.",
        }


@stored
@dataclass(frozen=True)
class OneSource:
    """One source anywhere on the sphere, over none."""

    ln_bayes_factor: float
    ln_bayes_factor_error: float


@stored
@dataclass(frozen=True, repr=False)
class ModelResult:
    model: SourceModel = field(repr=False)
    candidates: tuple[Candidate, ...]
    dropped: tuple[Dropped, ...]
    thresholds: dict[float, float]
    population: Population
    one_source: OneSource | None = None
    """From a blind search by the whole-sky method."""
    blind: bool = False
    """False for a list of candidates."""
    settings: SearchSettings | None = None
    """None in results of format 1."""

    @property
    def ln_bayes_factor(self) -> float | None:
        return self.population.ln_bayes_factor

    @property
    def ln_bayes_factor_error(self) -> float | None:
        return self.population.ln_bayes_factor_error

    def __repr__(self) -> str:
        return repr(SearchResult({self.model.name: self}))

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 did not record whether a search was blind, so only what a list cannot give shows it."""
        return fields | {
            "blind": bool(fields["dropped"] or fields.get("one_source") or not fields["candidates"])
        }


class SearchResult(Result, dict[str, ModelResult]):
    """A dict of each model's result, by the model's name."""

    @property
    def settings(self) -> SearchSettings | None:
        return next(iter(self.values())).settings
