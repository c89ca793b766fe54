"""The best candidates, as explanations of what a later analysis finds."""

from collections.abc import Iterator

from pycore.contract import Explaining, Fit
from pycore.sources.results import SearchResult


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


EXPLAINING = Explaining(
    offers=_offers, map_hashes=lambda results: [each.data_sha256 for each in results.values()]
)
