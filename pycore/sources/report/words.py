"""The source search's results as sentences, which the command and the report share."""

import numpy as np

from pycore.inference.jeffreys import jeffreys_verdict
from pycore.sources.detection.features import STRONG
from pycore.sources.model.models import SourceModel, bubble, texture
from pycore.sources.population.densities import bounded_sides, over_amplitudes, quantiles
from pycore.sources.results import Candidate, Dropped, ModelResult, Population

# A peak within this fraction of the end of its range of sizes lies on it.
SIZE_RESOLUTION = 0.003
MOST_NOTABLE = 4
WHY_DROPPED = {
    "masked": "the mask hides too much of it, or a marginalised template does",
    "outside the prior": "its size is outside the prior",
    "unconfirmed": "the second map does not confirm it",
}


def scope(model: SourceModel, *, blind: bool) -> str:
    """What was tested."""
    smallest, largest = model.size_range_deg
    strongest = model.amplitude_range[1]
    where = "anywhere on the sky" if blind else "at its candidates alone"
    return (
        f"{model.name} sources of {smallest:g}° to {largest:g}° "
        f"with |ΔT/T| up to {strongest:g}, {where}"
    )


def size_definition(model: SourceModel) -> str:
    """What a source's size is (Feeney et al. 2013, eqs. 32 and 34)."""
    if model.profile is bubble().profile:
        return "the angular radius of its disc"
    if model.profile is texture().profile:
        return "the angle from its centre at which it has fallen to 44% of its peak"
    return "the angle that the model's own profile takes as its size"


def verdict(population: Population) -> str | None:
    """The Jeffreys scale's words for the population, if it has a verdict."""
    if population.no_verdict_reason is not None or population.ln_bayes_factor is None:
        return None
    return jeffreys_verdict(population.ln_bayes_factor, "a population")


def is_favoured(candidate: Candidate) -> bool:
    """Whether its evidence ratio is over 1."""
    return candidate.ln_evidence_ratio > 0


def is_strong(peak: Dropped) -> bool:
    """Whether it is too significant to be a chance peak."""
    return abs(peak.significance) >= STRONG


def numbered(result: ModelResult) -> dict[int, Candidate]:
    """The candidates, by the numbers that every table, sentence and figure gives them."""
    return dict(enumerate(result.candidates, start=1))


def notable(result: ModelResult) -> dict[int, Candidate]:
    """The best few that are favoured, best first, or else the best one."""
    ranked = sorted(numbered(result).items(), key=lambda item: -item[1].ln_evidence_ratio)
    favoured = [(number, each) for number, each in ranked if is_favoured(each)]
    return dict(favoured[:MOST_NOTABLE] or ranked[:1])


def at_prior_end(model: SourceModel, candidate: Candidate) -> list[str]:
    """The parameters whose peak lies on an end of their range, and so is no measurement."""
    weakest, strongest = model.amplitude_range
    all_limits = (candidate.limits, *candidate.merged_limits)
    size_ends = [
        min(limits.size_min_deg for limits in all_limits),
        max(limits.size_max_deg for limits in all_limits),
    ]
    names = []
    if not weakest < abs(candidate.amplitude) < strongest:
        names.append("amplitude")
    if abs(candidate.edge_amplitude) >= strongest:
        names.append("edge_amplitude")
    if np.isclose(candidate.size_deg, size_ends, rtol=SIZE_RESOLUTION, atol=0).any():
        names.append("size_deg")
    return names


def statements(result: ModelResult) -> list[str]:
    """What is known of the population."""
    population = result.population
    sentences = [
        population.no_verdict_reason or _bayes_factor(population),
        _total_number(population),
        _shared_amplitude(population),
        _candidates_alone(population),
    ]
    if one := result.one_source:
        value = f"{one.ln_bayes_factor:+.2f} ± {one.ln_bayes_factor_error:.2f}"
        sentences.append(f"One source anywhere has ln B = {value}.")
    return [sentence for sentence in sentences if sentence is not None]


def caveats(result: ModelResult) -> list[str]:
    """What changes how the numbers may be read."""
    name = result.model.name
    population = result.population
    sentences = []
    if population.stacked:
        sentences.append(
            f"A feature is too strong for one {name} of the prior, so the population's ln B is "
            "that of several stacked on it. Their number is no measurement, and no limit on it is "
            "given."
        )
    if population.total_number_limit_is_priors:
        sentences.append(
            f"The map does not bound the expected number of {name} sources: the prior's end at "
            f"{population.expected_numbers[-1]:g} sets its limit, and ln B may change if that is "
            "moved."
        )
    for number, candidate in numbered(result).items():
        if is_favoured(candidate):
            subject = f"The {name} candidate {number}, at {_position(candidate)},"
            for parameter in at_prior_end(result.model, candidate):
                sentences.append(f"{subject} {_unmeasured(candidate, parameter)}")
    return sentences


def dropped_statements(result: ModelResult) -> list[str]:
    """A sentence on each strong peak that no candidate stands for."""
    return [
        f"A peak with a signal-to-noise ratio of {abs(peak.significance):.1f} and a size of "
        f"{peak.size_deg:.1f}°, at {_position(peak)}, is not a candidate: "
        f"{WHY_DROPPED[peak.reason]}."
        for peak in result.dropped
        if is_strong(peak) and peak.reason != "duplicate"
    ]


def _position(feature: Candidate | Dropped) -> str:
    return f"longitude {feature.lon_deg:.1f}° and latitude {feature.lat_deg:.1f}°"


def _bayes_factor(population: Population) -> str:
    value = f"{population.ln_bayes_factor:+.2f} ± {population.ln_bayes_factor_error:.2f}"
    return (
        "With every source counted, seen or not, the Bayes factor B of a population over none has "
        f"ln B = {value}: {verdict(population)}."
    )


def _total_number(population: Population) -> str | None:
    if population.total_number_upper95 is None:
        return None
    if population.total_number_limit_is_priors:
        return (
            "The map sets no limit on the expected number of sources within the prior, which ends "
            f"at {population.expected_numbers[-1]:g}."
        )
    limit = f"{population.total_number_upper95:.2f} ± {population.total_number_upper95_error:.2f}"
    return f"The expected number of sources on the whole sky is under {limit} at 95%."


def _shared_amplitude(population: Population) -> str | None:
    if population.amplitudes is None:
        return None
    start = "If the sources exist, the amplitude ε that they share is"
    if population.amplitude_interval95 is not None:
        low, high = population.amplitude_interval95
        return f"{start} {low:.2e} to {high:.2e} at 95%."

    density = over_amplitudes(population.density, population.expected_numbers)
    low, high = quantiles(population.amplitudes, density, np.array([0.05, 0.95]))
    bounded = bounded_sides(density)
    if bounded.below and not bounded.above:
        return f"{start} over {low:.2e} at 95%, and only the prior bounds it from above."
    if bounded.above and not bounded.below:
        return f"{start} under {high:.2e} at 95%, and only the prior bounds it from below."
    return "The map does not measure the amplitude ε that the sources share."


def _candidates_alone(population: Population) -> str:
    if population.expected_number_limit_is_priors:
        limit = "has no limit within the prior"
    else:
        limit = f"is under {population.expected_number_upper95:.2f} at 95%"
    return (
        "From the candidates alone (Feeney et al. 2013, eq. 31), the Bayes factor has "
        f"ln B = {population.paper_ln_bayes_factor:+.2f}, and the expected number of detectable "
        f"sources {limit}."
    )


def _unmeasured(candidate: Candidate, parameter: str) -> str:
    """The rest of a sentence on a candidate, for one of the names from `at_prior_end`."""
    if parameter == "size_deg":
        return (
            f"fits best at the end of its range of sizes, {candidate.size_deg:.1f}°, so its size "
            "is not measured."
        )
    fit = "an amplitude" if parameter == "amplitude" else "an edge"
    value = getattr(candidate, f"fitted_{parameter}")
    if value is not None:
        error = getattr(candidate, f"fitted_{parameter}_error")
        fit += f" of {value:+.2e} ± {error:.1e}, which is"
    return (
        f"fits best with {fit} outside the prior. Its evidence is that of the prior's end, "
        f"{getattr(candidate, parameter):+.1e}."
    )
