"""The source search's results as sentences, which the command and the report share."""

import numpy as np

from pycore.inference.jeffreys import jeffreys_verdict
from pycore.sources.model.models import SourceModel
from pycore.sources.population.densities import bounded_sides, over_amplitudes, quantiles
from pycore.sources.results import Candidate, ModelResult, Population

# A peak within this share of the end of its range of sizes lies on it.
SIZE_RESOLUTION = 0.003


def verdict(population: Population) -> str | None:
    if population.no_verdict_reason is not None or population.ln_bayes_factor is None:
        return None
    return jeffreys_verdict(population.ln_bayes_factor, "a population")


def total_limit_is_priors(population: Population) -> bool | None:
    return (
        None
        if population.total_number_upper95 is None
        else not bounded_sides(population.number_density).above
    )


def paper_limit_is_priors(population: Population) -> bool:
    return not bounded_sides(population.paper_density).above


def at_prior_end(model: SourceModel, candidate: Candidate) -> list[str]:
    """The parameters whose peak lies on an end of their range, and so is no measurement."""
    weakest, strongest = model.amplitude_range
    ranges = candidate.limits, *candidate.merged_limits
    size_ends = min(each.size_min_deg for each in ranges), max(each.size_max_deg for each in ranges)
    piled = {
        "amplitude": not weakest < abs(candidate.amplitude) < strongest,
        "edge_amplitude": abs(candidate.edge_amplitude) >= strongest,
        "size_deg": np.isclose(candidate.size_deg, size_ends, rtol=SIZE_RESOLUTION, atol=0).any(),
    }
    return [name for name, found in piled.items() if found]


def statements(result: ModelResult) -> list[str]:
    """What is known of the population."""
    population, most = result.population, result.population.expected_numbers[-1]
    sentences = [population.no_verdict_reason] if population.no_verdict_reason else []
    if words := verdict(population):
        sentences.append(
            f"With every source counted, seen or not, a population over none has "
            f"ln B = {population.ln_bayes_factor:+.2f} ± {population.ln_bayes_factor_error:.2f}: {words}."
        )
    if total_limit_is_priors(population):
        sentences.append(
            f"The map sets no limit on their expected number within the prior, which ends at {most:g}."
        )
    elif population.total_number_upper95 is not None:
        sentences.append(
            f"Their expected number on the whole sky is under {population.total_number_upper95:.2f} ± "
            f"{population.total_number_upper95_error:.2f} at 95%."
        )
    if population.amplitudes is not None:
        sentences.append(_shared_amplitude(population))
    limit = f"an expected number of detectable sources under {population.expected_number_upper95:.2f} at 95%"
    sentences.append(
        f"The paper's eq. 31, which counts the candidates alone, gives ln B = {population.paper_ln_bayes_factor:+.2f} "
        f"and {'no limit within the prior' if paper_limit_is_priors(population) else limit}."
    )
    if one := result.one_source:
        sentences.append(
            f"One source anywhere has ln B = {one.ln_bayes_factor:+.2f} ± {one.ln_bayes_factor_error:.2f}."
        )
    return sentences


def _shared_amplitude(population: Population) -> str:
    if population.amplitude_interval95 is not None:
        return "If it exists, its amplitude ε is {:.2e} to {:.2e} at 95%.".format(
            *population.amplitude_interval95
        )
    assert population.amplitudes is not None
    density = over_amplitudes(population.density, population.expected_numbers)
    low, high = quantiles(population.amplitudes, density, np.array([0.05, 0.95]))
    match bounded_sides(density):
        case True, False:
            return f"If it exists, its amplitude ε is over {low:.2e} at 95%, and only the prior bounds it from above."
        case False, True:
            return f"If it exists, its amplitude ε is under {high:.2e} at 95%, and only the prior bounds it from below."
    return "The map does not measure its amplitude ε."


def caveats(result: ModelResult) -> list[str]:
    name, population = result.model.name, result.population
    sentences = []
    if population.stacked:
        sentences.append(
            f"A feature is too strong for one {name} of the prior, so the population's ln B is that of several stacked "
            "on it. Their number is no measurement, and no limit on it is given."
        )
    if total_limit_is_priors(population):
        sentences.append(
            f"The map does not bound the expected number of {name} sources: the prior's end at "
            f"{population.expected_numbers[-1]:g} sets its limit, and ln B may change if that is moved."
        )
    for candidate in result.candidates:
        if candidate.ln_evidence_ratio > 0:
            sentences += _piled(result.model, candidate)
    return sentences


def _piled(model: SourceModel, candidate: Candidate) -> list[str]:
    subject = f"The {model.name} at ({candidate.lon_deg:.1f}, {candidate.lat_deg:.1f})"
    fits = {
        "amplitude": ("an amplitude", candidate.fitted_amplitude, candidate.fitted_amplitude_error),
        "edge_amplitude": (
            "an edge",
            candidate.fitted_edge_amplitude,
            candidate.fitted_edge_amplitude_error,
        ),
    }
    sentences = []
    for parameter in at_prior_end(model, candidate):
        if parameter == "size_deg":
            sentences.append(
                f"{subject} fits best at the end of its range of sizes, {candidate.size_deg:.1f}°, so its size is not "
                "measured."
            )
            continue
        noun, value, error = fits[parameter]
        fit = noun if value is None else f"{noun} of {value:+.2e} ± {error:.1e}"
        sentences.append(
            f"{subject} fits best with {fit} outside the prior. Its evidence is that of the prior's end, "
            f"{getattr(candidate, parameter):+.1e}."
        )
    return sentences


def scope(model: SourceModel, *, blind: bool) -> str:
    """What was tested."""
    sizes = "{:g}° to {:g}°".format(*model.size_range_deg)
    where = "anywhere on the sky" if blind else "at its candidates alone"
    return (
        f"{model.name} sources of {sizes} with |ΔT/T| up to {model.amplitude_range[1]:g}, {where}"
    )
