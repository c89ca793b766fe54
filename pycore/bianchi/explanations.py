"""The best-fit patterns, as explanations of what a later analysis finds."""

from collections.abc import Iterator
from functools import partial

from pycore.bianchi.pattern.maps import pattern_map
from pycore.bianchi.results import BianchiResult
from pycore.contract import Explaining, Fit


def _offers(result: BianchiResult) -> Iterator[Fit]:
    """For each hand, the best fit of the family that has the highest ln B."""
    lmax = result.settings.lmax
    for hand in result.settings.handedness:
        fits = {name: family.patterns[hand] for name, family in result.models.items()}
        family, found = max(fits.items(), key=lambda item: item[1].ln_bayes_factor)
        best = found.best_fit
        yield Fit(
            name=hand,
            title=f"the {hand}-handed pattern",
            ln_bayes_factor=found.ln_bayes_factor,
            ln_bayes_factor_error=found.ln_bayes_factor_error,
            note=(
                f"The best fit of the {family.replace('_', ' ')} model, to ℓ = {lmax}, with "
                f"x = {best.x:.2f} and a vorticity of {best.vorticity:.1e}."
            ),
            seen_by=partial(pattern_map, pattern=best, lmax=lmax),
        )


EXPLAINING = Explaining(offers=_offers)
