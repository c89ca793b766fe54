"""The best candidates, as explanations of what a later analysis finds."""

from collections.abc import Iterator

from pycore.contract import Explaining, Fit
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import ModelResult, SearchResult

# In σ. It only has to tell the whole of a fit from none of it.
ACCURACY = 0.1


def _offers(results: SearchResult) -> Iterator[Fit]:
    """For each model, the candidate that has the highest evidence ratio."""
    for name, result in results.items():
        if not result.candidates:
            continue
        best = max(result.candidates, key=lambda each: each.ln_evidence_ratio)
        yield Fit(
            name=name,
            title=f"the best {name} candidate",
            ln_bayes_factor=best.ln_evidence_ratio,
            ln_bayes_factor_error=best.ln_evidence_ratio_error,
            note=(
                f"The least-squares fit at (l, b) = ({best.lon_deg:.1f}°, {best.lat_deg:.1f}°), "
                f"of size {best.size_deg:.1f}°. Its ln B is this one candidate's ln ρ, and not "
                "that of the population."
            ),
            seen_by=result.best_fit_map,
        )


def _may_be_of(results: SearchResult, observation: Observation) -> bool:
    sky = as_stored(observation)
    return all(_lowers_chi_squared(result, sky) for result in results.values())


def _lowers_chi_squared(result: ModelResult, sky: Observation) -> bool:
    """Subtracting a least-squares fit t lowers its own map's χ² by 2q − F = F."""
    if not any(each.fitted_amplitude for each in result.candidates):
        return True  # there is no such fit, as in a result of format 1
    fit = result.best_fit_map(sky)
    weighted = Resolutions(sky).inverse.solve(fit, accuracy=ACCURACY)
    return bool(weighted @ (2 * sky.data - fit) > 0)


EXPLAINING = Explaining(offers=_offers, may_be_of=_may_be_of)
