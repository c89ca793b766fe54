"""Which of a run's Bayes factors a calibration may stand beside: those of the very searches that it repeated."""

from collections.abc import Iterator, Mapping

from pycore.bianchi import BianchiResult
from pycore.calibration.results import Searched
from pycore.config.base import Settings
from pycore.dipole import DipoleResult
from pycore.runtime.likeness import first_unlike, sketch
from pycore.sources import ModelResult

# These say how hard an analysis works, and not what it asks.
DIPOLE_EFFORT = {"sampler", "integrator", "chains", "warmup", "target_ess", "max_draws", "null_skies"}
BIANCHI_EFFORT = {"integrator", "tolerance", "live_points", "high_l"}
# A statistic names the models and hands that it stands for.
BIANCHI_CHOICES = {"model", "handedness"}


def calibrated_keys(
    searched: Searched,
    sources: Mapping[str, ModelResult] | None,
    dipole: DipoleResult | None,
    bianchi: BianchiResult | None,
) -> Iterator[str]:
    """Each as the start of keys of summary.json."""
    for model in searched.sources:
        found = (sources or {}).get(model.name)
        # The statistic covers the whole sky of one map, which a list of candidates or a second map does not.
        if found is None or found.population.no_verdict_reason:
            continue
        if first_unlike(sketch({"model": model}), sketch({"model": found.model})) is None:
            yield f"sources.{model.name}."
    if dipole and _ask_the_same(searched.dipole, dipole.settings, DIPOLE_EFFORT):
        yield "dipole."
    if bianchi and _ask_the_same(searched.bianchi, bianchi.settings, BIANCHI_EFFORT | BIANCHI_CHOICES):
        for family, found_family in bianchi.models.items():
            yield from (f"bianchi.models.{family}.{hand}." for hand in found_family.patterns)


def _ask_the_same(first: Settings | None, second: Settings, ignored: set[str]) -> bool:
    return first is not None and first.model_dump(exclude=ignored) == second.model_dump(exclude=ignored)
