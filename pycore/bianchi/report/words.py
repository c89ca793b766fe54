"""What a Bianchi fit does and does not show, in sentences."""

from pycore.bianchi import FamilyResult, PatternResult, Priors, constraints
from pycore.bianchi.settings import BianchiSettings

# Strong evidence, on the Jeffreys scale.
DECISIVE_LEAD = 5.0


def vorticity_statement(found: PatternResult, priors: Priors) -> str:
    """What may be said of the vorticity under the priors, and under wider ones if those were needed."""
    statement = f"The vorticity {_vorticity(found, priors)}."
    if (widened := found.widened) is None:
        return statement
    changes = " and ".join(
        f"{name} from {ends[0]:g} to {ends[1]:g}"
        for name in ("vorticity", "x")
        if (ends := getattr(widened.priors, name)) != getattr(priors, name)
    )
    return (
        f"{statement} With a prior on {changes}, it {_vorticity(widened.result, widened.priors)}, "
        f"and ln B is {widened.result.ln_bayes_factor:+.1f}."
    )


def caveats(found: PatternResult, family: FamilyResult, priors: Priors) -> list[str]:
    """Sentences that change how the fit's numbers may be read."""
    return _piles(found, family, priors) + _other_hand(found, family)


def _other_hand(found: PatternResult, family: FamilyResult) -> list[str]:
    """A spiral of the wrong hand still fits part of a strong one."""
    hand, best = max(family.patterns.items(), key=lambda item: item[1].ln_bayes_factor)
    lead = best.ln_bayes_factor - family.patterns[found.best_fit.handedness].ln_bayes_factor
    if lead < DECISIVE_LEAD or not constraints.is_detected(found):
        return []
    return [
        f"The {hand}-handed pattern's ln B is higher by {lead:.0f}, so this fit is only a poor copy of that one."
    ]


def _piles(found: PatternResult, family: FamilyResult, priors: Priors) -> list[str]:
    """A sentence for each parameter that is piled on an end of its prior, with the pattern or without."""
    posterior, without = found.posterior, family.without_pattern
    sentences = {}
    if constraints.vorticity_kind(found, priors) == "piled":
        sentences["vorticity"] = vorticity_statement(found, priors)
    # The shape of a pattern that is not there piles up wherever it is faintest.
    shapes = ("omega_m", "omega_lambda", "x") if constraints.is_detected(found) else ()
    for name in (*shapes, *without.samples):
        if constraints.is_derived(posterior, name):
            continue
        if (end := constraints.cutting_end(posterior, priors, name)) is not None:
            sentences[name] = f"The parameter {name} {_piled(end)}.{_beyond(found, priors, name)}"
        elif (
            name in without.samples
            and (end := constraints.cutting_end(without, priors, name)) is not None
        ):
            sentences[name] = f"Without the pattern, {name} {_piled(end)}."
    if not sentences:
        return []
    keys = ", ".join(f"bianchi.priors.{name}" for name in sentences)
    return [
        *sentences.values(),
        f"The Bayes factor and the estimates are those of the prior's edge: widen {keys}.",
    ]


def _vorticity(found: PatternResult, priors: Priors) -> str:
    posterior, high = found.posterior, priors.vorticity[1]
    if (end := constraints.cutting_end(posterior, priors, "vorticity")) is not None:
        return _piled(end)
    match constraints.vorticity_kind(found, priors):
        case "interval":
            return "is {:.2e} to {:.2e} at 95%".format(*posterior.interval95("vorticity"))
        case "lower_limit":
            least = posterior.quantile("vorticity", 0.05)
            return (
                f"is over {least:.2e} at 95%, and only the prior's end at {high:g} bounds it above"
            )
        case "upper_limit":
            return f"is under {found.vorticity_upper95:.2e} at 95%"
    return (
        f"has no limit from the data alone: the 95% point, {found.vorticity_upper95:.2e}, rests on the prior's "
        f"end, and the prior alone gives {priors.vorticity_upper95:.2e}"
    )


def _piled(end: float) -> str:
    return f"is piled on its prior's end at {end:g}, so this prior does not measure it"


def _beyond(found: PatternResult, priors: Priors, name: str) -> str:
    """The parameter's interval under the wider prior, if that measures it."""
    widened = found.widened
    if widened is None or getattr(widened.priors, name) == getattr(priors, name):
        return ""
    if constraints.constraint(widened.result.posterior, widened.priors, name) != "measured":
        return ""
    return " With a wider prior it is {:.3g} to {:.3g} at 95%.".format(
        *widened.result.posterior.interval95(name)
    )


def scope(settings: BianchiSettings) -> str:
    """What was tested."""
    hands = " and ".join(f"{hand}-handed" for hand in settings.handedness)
    families = ", ".join(family.replace("_", " ") for family in settings.model)
    vorticity = settings.priors.vorticity[1]
    return f"{hands} Bianchi VII_h patterns ({families}) to ℓ = {settings.lmax}, with a vorticity up to {vorticity:g}"
