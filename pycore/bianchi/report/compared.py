"""What a comparison of runs shows of the rotating universe."""

from collections.abc import Iterator
from dataclasses import replace

from pycore.bianchi import constraints
from pycore.bianchi.results import BianchiResult, PatternResult
from pycore.bianchi.settings import Priors
from pycore.contract import Quantity


def compared(result: BianchiResult) -> Iterator[Quantity]:
    """Each pattern's vorticity."""
    for name, family in result.models.items():
        for hand, found in family.patterns.items():
            blank = Quantity(
                f"bianchi.models.{name}.{hand}.vorticity",
                f"(ω/H)₀, {hand}-handed ({name.replace('_', ' ')})",
                form=".1e",
            )
            yield _vorticity(blank, found, result.settings.priors)


def _vorticity(blank: Quantity, found: PatternResult, priors: Priors) -> Quantity:
    match constraints.vorticity_kind(found, priors):
        case "interval":
            low, high = found.posterior.interval95("vorticity")
            mean = found.posterior.mean("vorticity")
            return replace(blank, value=mean, lower95=low, upper95=high)
        case "upper_limit":
            return replace(blank, upper95=found.vorticity_upper95)
        case "prior":
            return replace(blank, note="not measured")
    return replace(blank, note="cut by its prior")
