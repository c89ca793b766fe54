"""What a comparison of runs shows of a search."""

from collections.abc import Iterator

from pycore.contract import Feature, Quantity
from pycore.sources.results import Population, SearchResult


def compared(results: SearchResult) -> Iterator[Quantity | Feature]:
    """Each model's limit on the number of sources, and its candidates."""
    for name, result in results.items():
        yield _number(name, result.population)
        for candidate in result.candidates:
            evidence = Quantity(
                f"sources.{name}.candidates",
                f"ln ρ of {name} candidates",
                candidate.ln_evidence_ratio,
                candidate.ln_evidence_ratio_error,
                form="+.2f",
            )
            place = candidate.lon_deg, candidate.lat_deg
            yield Feature(evidence, *place, candidate.size_deg, is_hot=candidate.amplitude > 0)


def _number(name: str, population: Population) -> Quantity:
    key = f"sources.{name}.total_number"
    heading = f"expected number of {name} sources"
    if population.total_number_upper95 is None or population.total_number_limit_is_priors:
        return Quantity(key, heading, note="no limit")
    return Quantity(key, heading, upper95=population.total_number_upper95, form=".2f")
