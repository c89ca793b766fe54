"""What a search returns.

Positions are Galactic, angles are in degrees, and amplitudes are in ΔT/T. For a template t of unit
amplitude, the map d and its covariance C, q = tᵀC⁻¹d is the matched filter and F = tᵀC⁻¹t the
Fisher information. N̄ is the expected number of sources on the whole sphere. Two results are equal
if their numbers are: their arrays and their models' functions are not compared.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from matplotlib.figure import Figure

from pycore.arrays import Real
from pycore.contract import Result
from pycore.runtime.storage import stored
from pycore.sky.observation import Observation
from pycore.sources.model.limits import Limits
from pycore.sources.model.models import SourceModel
from pycore.sources.population.densities import bounded_sides, measured_interval, over_numbers
from pycore.sources.settings import SearchSettings

Reason = Literal["masked", "outside the prior", "unconfirmed", "duplicate"]


@stored
@dataclass(frozen=True)
class PatchShape:
    """A disc of the map whose covariance was factorised for a candidate.

    Attributes
    ----------
    nside : int
        Its HEALPix resolution.
    radius_deg : float
        Its angular radius.
    pixels : int
        How many it holds.
    """

    nside: int
    radius_deg: float
    pixels: int


@stored
class Draws(NamedTuple):
    """Points of equal weight, spread over a candidate's posterior.

    Attributes
    ----------
    directions : ndarray
        The centres, as Galactic unit vectors [draw, 3].
    sizes_deg : ndarray
        The sizes.
    amplitudes : ndarray
        In ΔT/T, as [draw, profile]. A second profile is the edge's. Those of a feature too strong
        for the prior lie outside it.
    """

    directions: Real
    sizes_deg: Real
    amplitudes: Real


@stored
@dataclass(frozen=True, repr=False)
class Candidate:
    """A feature of the map that may be a source, and the evidence that it is one.

    Its position, size and amplitudes are those of the posterior's peak. One that lies on an end of
    its prior is no measurement.

    Attributes
    ----------
    lon_deg, lat_deg : float
        The Galactic longitude and latitude of its centre.
    size_deg : float
        Its angular size, as its model defines that. For a bubble it is the radius.
    amplitude : float
        In ΔT/T, within the prior. It is negative for a cold spot.
    edge_amplitude : float
        The step at its edge in ΔT/T, within the prior. Zero for a model with no edge.
    significance : float
        The signed signal-to-noise ratio q/√F, for the matched filter q and the Fisher information
        F. With an edge it is √(qᵀF⁻¹q), with the sign of the term that gives more of it. It does
        not allow for having searched the sky.
    unmasked_share : float
        F over its value with no mask and the median noise.
    ln_evidence_ratio, ln_evidence_ratio_error : float
        ln ρ and its numerical error. The evidence ratio ρ is the likelihood with a source over
        that with none, integrated over the part of the prior within the limits. The centre's
        prior is 1/(4π f_sky) per steradian. A shared amplitude is averaged over its prior.
    limits : Limits
        The centres and sizes that ρ is integrated over.
    patches : tuple of PatchShape
        Those that its likelihood used, if it needed any.
    draws : Draws
        From its posterior.
    ln_magnitude_ratio : ndarray or None
        If the sources share an amplitude ε: ln ρ(ε) − ln ρ, on `Population.amplitudes`.
    merged_limits : tuple of Limits
        Those of other candidates that proved to be the same feature. ρ is over the union.
    fitted_amplitude, fitted_amplitude_error : float or None
        The least-squares fit q/F and its error 1/√F, in ΔT/T, at the peak's centre and size. With
        an edge, the error allows for that too. The prior does not bound it.
        None in a result of format 1.
    fitted_edge_amplitude, fitted_edge_amplitude_error : float or None
        The same for the edge, which is fitted jointly. None for a model with no edge.
    """

    lon_deg: float
    lat_deg: float
    size_deg: float
    amplitude: float
    edge_amplitude: float
    significance: float
    unmasked_share: float
    ln_evidence_ratio: float
    ln_evidence_ratio_error: float
    limits: Limits
    patches: tuple[PatchShape, ...]
    draws: Draws = field(compare=False)
    ln_magnitude_ratio: Real | None = field(compare=False)
    merged_limits: tuple[Limits, ...] = ()
    fitted_amplitude: float | None = None
    fitted_amplitude_error: float | None = None
    fitted_edge_amplitude: float | None = None
    fitted_edge_amplitude_error: float | None = None

    def __repr__(self) -> str:
        return (
            f"Candidate(lon_deg={self.lon_deg:.1f}, lat_deg={self.lat_deg:.1f}, "
            f"size_deg={self.size_deg:.1f}, amplitude={self.amplitude:.1e}, "
            f"ln_evidence_ratio={self.ln_evidence_ratio:.2f})"
        )


@stored
@dataclass(frozen=True)
class Dropped:
    """A peak of the filtered map that did not become a candidate.

    Attributes
    ----------
    lon_deg, lat_deg : float
        Its Galactic longitude and latitude.
    size_deg : float
        Its angular size.
    significance : float
        Its signed signal-to-noise ratio.
    reason : {"masked", "outside the prior", "unconfirmed", "duplicate"}
        The mask hides too much of it; its sizes lie outside the prior; the map of `confirm_with`
        does not show it; or it is the same feature as a candidate.
    """

    lon_deg: float
    lat_deg: float
    size_deg: float
    significance: float
    reason: Reason


@stored
@dataclass(frozen=True)
class Census:
    """The posterior of a population with every source counted (Feeney et al. 2013, eq. 5).

    Attributes
    ----------
    ln_bayes_factor, ln_bayes_factor_error : float
        ln B of a population over none, and its numerical error.
    upper95, upper95_error : float
        The 95% upper limit on N̄, the expected number of sources on the whole sphere, and its
        numerical error. It is no limit if `stacked` is true, or if `density` is still high at the
        prior's end.
    stacked : bool
        Whether a feature is too strong for one source of the prior, so that several are counted
        for it.
    probabilities : tuple of float
        For each candidate that was given, that its limits hold a source if the population exists.
    expected_numbers : ndarray
        The values of N̄ at which the posterior is tabulated. They are not evenly spaced.
    density : ndarray
        The posterior density of N̄. If the sources share an amplitude ε it is the joint one,
        [N̄, ε], with ε evenly spaced over the model's `amplitude_range`.
    """

    ln_bayes_factor: float
    ln_bayes_factor_error: float
    upper95: float
    upper95_error: float
    stacked: bool
    probabilities: tuple[float, ...]
    expected_numbers: Real = field(repr=False, compare=False)
    density: Real = field(repr=False, compare=False)


@stored
@dataclass(frozen=True, repr=False)
class Population:
    """What the map says of all the sources of one model together.

    Every source is counted, seen or not (Feeney et al. 2013, eq. 5), unless `no_verdict_reason`
    says why only the candidates are (their eq. 31). N̄ is the expected number of sources on the
    whole sphere. ε is the amplitude in ΔT/T, for a model whose sources share one.

    Attributes
    ----------
    ln_bayes_factor, ln_bayes_factor_error : float or None
        ln B of a population over none, and its numerical error. For a list of candidates or a
        result of format 1 they are eq. 31's. They are None for a blind search with no verdict.
    no_verdict_reason : str or None
        A sentence, if ln B is no verdict on the population.
    total_number_upper95, total_number_upper95_error : float or None
        The 95% upper limit on N̄ and its numerical error. None if there is no verdict, or if the
        sources are stacked.
    total_number_limit_is_priors : bool or None
        True if the prior's end sets that number, which is then no limit.
    stacked : bool
        Whether a feature is too strong for one source of the prior, so that several are counted
        for it.
    amplitude_interval95 : (float, float) or None
        The central 95% interval of ε, if the data bound it on both sides.
    probabilities : tuple of float
        For each candidate, that it is a source if the population exists.
    expected_numbers : ndarray
        The values of N̄ at which the posteriors are tabulated. They are not evenly spaced.
    amplitudes : ndarray or None
        Those of ε, if there is one.
    density : ndarray
        The posterior density of N̄, or the joint one as [N̄, ε].
    number_density : ndarray
        The posterior density of N̄ alone.
    paper_ln_bayes_factor, paper_ln_bayes_factor_error : float
        ln B and its numerical error from the candidates alone, by eq. 31.
    paper_density : ndarray
        Eq. 31's posterior density of the expected number of detectable sources.
    expected_number_upper95 : float
        Its 95% upper limit.
    expected_number_limit_is_priors : bool
        True if the prior's end sets that number, which is then no limit.
    expected_number_interval68 : (float, float)
        Its shortest 68% interval.
    """

    ln_bayes_factor: float | None
    ln_bayes_factor_error: float | None
    amplitude_interval95: tuple[float, float] | None
    probabilities: tuple[float, ...]
    expected_numbers: Real = field(compare=False)
    amplitudes: Real | None = field(compare=False)
    density: Real = field(compare=False)
    expected_number_upper95: float
    expected_number_interval68: tuple[float, float]
    paper_ln_bayes_factor: float
    paper_ln_bayes_factor_error: float
    paper_density: Real = field(compare=False)
    no_verdict_reason: str | None
    total_number_upper95: float | None = None
    total_number_upper95_error: float | None = None
    stacked: bool = False

    @property
    def number_density(self) -> Real:
        """The posterior density of the expected number alone, on `expected_numbers`."""
        return over_numbers(self.density, self.amplitudes)

    @property
    def total_number_limit_is_priors(self) -> bool | None:
        """Whether the prior's end sets `total_number_upper95`. None if that is None."""
        if self.total_number_upper95 is None:
            return None
        return not bounded_sides(self.number_density).above

    @property
    def expected_number_limit_is_priors(self) -> bool:
        """Whether the prior's end sets `expected_number_upper95`."""
        return not bounded_sides(self.paper_density).above

    def __repr__(self) -> str:
        if self.no_verdict_reason is not None:
            value = f"{self.paper_ln_bayes_factor:.2f} ± {self.paper_ln_bayes_factor_error:.2f}"
            return f"Population(no verdict, paper_ln_bayes_factor={value})"
        value = f"{self.ln_bayes_factor:.2f} ± {self.ln_bayes_factor_error:.2f}"
        if self.total_number_upper95 is None or self.total_number_limit_is_priors:
            limit = "no limit on the expected number"
        else:
            limit = f"total_number_upper95={self.total_number_upper95:.2f}"
        return f"Population(ln_bayes_factor={value}, {limit})"

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """For `open_run`: the fields of format 1, which had eq. 31 alone, as today's.

        Parameters
        ----------
        fields : dict
            As they were stored.
        version : int
            The file's format.
        """
        numbers = fields["expected_numbers"]
        amplitudes = fields["amplitudes"]
        return fields | {
            "amplitude_interval95": measured_interval(numbers, amplitudes, fields["density"]),
            "paper_ln_bayes_factor": fields["ln_bayes_factor"],
            "paper_ln_bayes_factor_error": fields["ln_bayes_factor_error"],
            "paper_density": over_numbers(fields["density"], amplitudes),
            "no_verdict_reason": (
                "An earlier pycore made this result, and it counted the candidates alone."
            ),
        }


@stored
@dataclass(frozen=True)
class OneSource:
    """The evidence for exactly one source, anywhere on the sphere.

    Attributes
    ----------
    ln_bayes_factor, ln_bayes_factor_error : float
        ln B of one source over none, and its numerical error.
    """

    ln_bayes_factor: float
    ln_bayes_factor_error: float


@stored
@dataclass(frozen=True, repr=False)
class ModelResult:
    """The search for one model of source. `print` and a notebook show its table.

    Attributes
    ----------
    model : SourceModel
        What was looked for.
    candidates : tuple of Candidate
        The best first, or in the order of their list. Tables and figures number them from 1, so
        candidate 1 is ``candidates[0]``.
    dropped : tuple of Dropped
        The peaks that did not become candidates.
    thresholds : dict
        From each filter's size in degrees to the significance that makes a candidate. It is empty
        for a blind search with ``method="whole_sky"``.
    population : Population
        The posterior of all its sources together.
    one_source : OneSource or None
        Only from a blind search with ``method="whole_sky"``.
    blind : bool
        False if the candidates came from a list.
    settings : SearchSettings or None
        Those of the search. None in a result of format 1, whose summary holds them.
    ln_bayes_factor, ln_bayes_factor_error : float or None
        The population's, as in summary.json. They are a verdict only if
        ``population.no_verdict_reason`` is None.
    """

    model: SourceModel = field(compare=False)
    candidates: tuple[Candidate, ...]
    dropped: tuple[Dropped, ...]
    thresholds: dict[float, float]
    population: Population
    one_source: OneSource | None = None
    blind: bool = False
    settings: SearchSettings | None = None

    @property
    def ln_bayes_factor(self) -> float | None:
        """ln B of a population over none: see `Population`."""
        return self.population.ln_bayes_factor

    @property
    def ln_bayes_factor_error(self) -> float | None:
        """The numerical error of ln B."""
        return self.population.ln_bayes_factor_error

    def summary(self) -> dict[str, Any]:
        """This model's part of summary.json.

        Returns
        -------
        dict
            What stands there under ``sources.<model>``.
        """
        summary: dict[str, Any] = self._alone().summary()[self.model.name]
        return summary

    def figures(self, observation: Observation) -> dict[str, Figure]:
        """This model's figures. They may be restyled and saved.

        Parameters
        ----------
        observation : Observation
            The sky that was searched.

        Returns
        -------
        dict of matplotlib.figure.Figure
            By the names of their files, such as "bubble_candidates".
        """
        return self._alone().figures(observation)

    def __repr__(self) -> str:
        return repr(self._alone())

    def _alone(self) -> "SearchResult":
        return SearchResult({self.model.name: self})

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """For `open_run`: the fields of format 1 as today's.

        That did not record whether a search was blind, so only what a list cannot give shows it.

        Parameters
        ----------
        fields : dict
            As they were stored.
        version : int
            The file's format.
        """
        blind = fields["dropped"] or fields.get("one_source") or not fields["candidates"]
        return fields | {"blind": bool(blind)}


class SearchResult(Result, dict[str, ModelResult]):
    """What `search` returns: a dict of each model's `ModelResult`, by the model's name.

    `print` and a notebook show the command's table. It compares, copies and pickles as a dict does.
    Each model has a Bayes factor of its own, as in ``results["bubble"].ln_bayes_factor``.

    Attributes
    ----------
    settings : SearchSettings or None
        Those of the search. None if its models do not share any, as in a result of format 1.
    """

    @property
    def settings(self) -> SearchSettings | None:
        """The settings that all its models share, if there are any."""
        each = [result.settings for result in self.values()]
        are_shared = each and all(settings == each[0] for settings in each)
        return each[0] if are_shared else None

    def copy(self) -> "SearchResult":
        """A shallow copy.

        Returns
        -------
        SearchResult
            It holds the same `ModelResult` for each name.
        """
        return SearchResult(self)
