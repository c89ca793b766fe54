"""What a search says of all the sources of one model together."""

from dataclasses import dataclass, field
from typing import Any

from pycore.arrays import Real
from pycore.runtime.storage import stored
from pycore.sources.population.densities import bounded_sides, measured_interval, over_numbers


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
