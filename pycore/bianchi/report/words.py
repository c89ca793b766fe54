"""What a Bianchi fit does and does not show, in sentences."""

from pycore.bianchi import constraints
from pycore.bianchi.results import FamilyResult, PatternResult
from pycore.bianchi.settings import BianchiSettings, Priors
from pycore.inference import jeffreys

# The parameters whose priors a second fit may widen.
WIDENED_NAMES = ("vorticity", "x")
SHAPE_NAMES = ("omega_m", "omega_lambda", "x")


def scope(settings: BianchiSettings) -> str:
    """What was tested."""
    hands = " and ".join(f"{hand}-handed" for hand in settings.handedness)
    families = ", ".join(family.replace("_", " ") for family in settings.model)
    return (
        f"{hands} Bianchi VII_h patterns ({families}) to ℓ = {settings.lmax}, "
        f"with a vorticity up to {settings.priors.vorticity[1]:g}"
    )


def verdict(found: PatternResult) -> str:
    """The Bayes factor on the Jeffreys scale."""
    return jeffreys.jeffreys_verdict(found.ln_bayes_factor, "the pattern")


def vorticity_statement(found: PatternResult, priors: Priors) -> str:
    """What may be said of the vorticity under the priors, and under any wider ones."""
    statement = f"The vorticity {_vorticity(found, priors)}."
    widened = found.widened
    if widened is None:
        return statement
    changes = []
    for name in WIDENED_NAMES:
        low, high = getattr(widened.priors, name)
        if (low, high) != getattr(priors, name):
            changes.append(f"{name} from {low:g} to {high:g}")
    return (
        f"{statement} With a prior on {' and '.join(changes)}, "
        f"it {_vorticity(widened.result, widened.priors)}, "
        f"and ln B is {widened.result.ln_bayes_factor:+.1f}."
    )


def caveats(found: PatternResult, family: FamilyResult, priors: Priors) -> list[str]:
    """Sentences that change how the fit's numbers may be read."""
    return _piles(found, family, priors) + _other_hand(found, family)


def _other_hand(found: PatternResult, family: FamilyResult) -> list[str]:
    """A spiral of the wrong hand still fits part of a strong one."""
    best = max(family.patterns.values(), key=lambda each: each.ln_bayes_factor)
    # `found` may be a widened fit, whose ln B cannot be compared with the other hand's.
    own = family.patterns[found.best_fit.handedness]
    lead = best.ln_bayes_factor - own.ln_bayes_factor
    if lead < jeffreys.STRONG or not constraints.is_detected(found):
        return []
    return [
        f"The {best.best_fit.handedness}-handed pattern's ln B is higher by {lead:.0f}, "
        "so this fit is only a poor copy of that one."
    ]


def _piles(found: PatternResult, family: FamilyResult, priors: Priors) -> list[str]:
    """A sentence for each parameter that is piled on its prior's end, with the pattern or not."""
    sentences = {}
    if constraints.vorticity_kind(found, priors) == "piled":
        sentences["vorticity"] = vorticity_statement(found, priors)
    # The shape of a pattern that is not there piles up wherever it is faintest.
    shape_names = SHAPE_NAMES if constraints.is_detected(found) else ()
    for name in (*shape_names, *family.without_pattern.samples):
        if sentence := _pile(found, family, priors, name):
            sentences[name] = sentence
    if not sentences:
        return []
    keys = ", ".join(f"bianchi.priors.{name}" for name in sentences)
    advice = f"The Bayes factor and the estimates are those of the prior's edge: widen {keys}."
    return [*sentences.values(), advice]


def _pile(found: PatternResult, family: FamilyResult, priors: Priors, name: str) -> str | None:
    if constraints.is_derived(found.posterior, name):
        return None
    end = constraints.cutting_end(found.posterior, priors, name)
    if end is not None:
        return f"The parameter {name} {_piled_on(end)}.{_widened_interval(found, priors, name)}"
    if name not in family.without_pattern.samples:
        return None
    end = constraints.cutting_end(family.without_pattern, priors, name)
    return None if end is None else f"Without the pattern, {name} {_piled_on(end)}."


def _vorticity(found: PatternResult, priors: Priors) -> str:
    posterior = found.posterior
    end = constraints.cutting_end(posterior, priors, "vorticity")
    if end is not None:
        return _piled_on(end)
    match constraints.vorticity_kind(found, priors):
        case "interval":
            low, high = posterior.interval95("vorticity")
            return f"is {low:.2e} to {high:.2e} at 95%"
        case "lower_limit":
            return (
                f"is over {posterior.quantile('vorticity', 0.05):.2e} at 95%, "
                f"and only the prior's end at {priors.vorticity[1]:g} bounds it above"
            )
        case "upper_limit":
            return f"is under {found.vorticity_upper95:.2e} at 95%"
    return (
        f"has no limit from the data alone: the 95% point, {found.vorticity_upper95:.2e}, "
        f"rests on the prior's end, and the prior alone gives {priors.vorticity_upper95:.2e}"
    )


def _piled_on(end: float) -> str:
    return f"is piled on its prior's end at {end:g}, so this prior does not measure it"


def _widened_interval(found: PatternResult, priors: Priors, name: str) -> str:
    """The parameter's interval under the wider prior, if that measures it."""
    widened = found.widened
    if widened is None or getattr(widened.priors, name) == getattr(priors, name):
        return ""
    posterior = widened.result.posterior
    if constraints.constraint(posterior, widened.priors, name) != "measured":
        return ""
    low, high = posterior.interval95(name)
    return f" With a wider prior it is {low:.3g} to {high:.3g} at 95%."
