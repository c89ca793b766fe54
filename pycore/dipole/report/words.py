"""The dipole analysis in words, for the screen, the report and the figures."""

from collections.abc import Iterator
from itertools import groupby

from pycore.arrays import Real
from pycore.dipole import DipoleResult, constraints
from pycore.dipole.constraints import Estimate
from pycore.dipole.settings import DipoleSettings
from pycore.inference.convergence import spectrum_shortfalls
from pycore.sky.geometry import to_galactic


def statement(name: str, estimate: Estimate, decimals: int) -> str:
    """A parameter, with as much as the data show of it."""
    match estimate.kind:
        case "measured":
            return f"{name} = {estimate.value:.{decimals}f} ± {estimate.error:.{decimals}f}"
        case "lower_limit":
            return f"{name} > {estimate.lower95:.{decimals}f} at 95%"
        case "upper_limit":
            return f"{name} < {estimate.upper95:.{decimals}f} at 95%"
    return f"{name} is not measured"


def amplitude_statement(result: DipoleResult) -> str:
    name = f"A(l={result.settings.pivot:g})" if result.settings.model == "power_law" else "A"
    estimate = constraints.amplitude(result)
    text = statement(name, estimate, 3)
    if estimate.kind == "measured" and not estimate.is_detection:
        return f"{text}: consistent with zero, and under {estimate.upper95:.3f} at 95%"
    return text


def place(direction: Real) -> str:
    lon, lat = to_galactic(direction)
    return f"({round(lon) % 360}, {round(lat)})"


def caveats(result: DipoleResult) -> list[str]:
    """Sentences that change how the numbers may be read."""
    sentences = []
    if result.settings.dimensions:
        sentences += [*_amplitude_caveats(result), *_index_caveats(result), *_prior_caveats(result)]
    return [*sentences, *_spectrum_caveats(result)]


def _amplitude_caveats(result: DipoleResult) -> Iterator[str]:
    kind = constraints.amplitude(result).kind
    edge = (
        "A(l) reaches 0.5" if result.settings.prior == "ball" else "the modulation cannot be undone"
    )
    if kind == "lower_limit":
        yield (
            f"The modulation's posterior is cut by the edge of its prior, where {edge}. The data give only a lower "
            f"limit, {amplitude_statement(result)}, and the vector's mean and error are partly the prior's."
        )
    elif kind == "unconstrained":
        yield (
            "The data neither tell the modulation's amplitude from zero nor limit it more than its prior does, so A is "
            f"not measured. {_narrowed(result)}"
        )
    elif constraints.is_piled_on_surface(result):
        yield f"The modulation's posterior is piled on the edge of its prior, where {edge} at l = 2, which lowers A."


def _narrowed(result: DipoleResult) -> str:
    components = constraints.measured_components(result)
    if not components:
        return "They narrow no component of its vector, whose mean and error are the prior's."
    listed = ", ".join(
        f"{each.mean:.2f} ± {each.sd:.2f} towards {place(each.axis)}" for each in components
    )
    return f"Within the prior, they narrow these components of its vector: {listed}."


def _index_caveats(result: DipoleResult) -> Iterator[str]:
    if result.settings.model != "power_law":
        return
    if not constraints.amplitude(result).is_detection:
        yield "No modulation is found, so its index is not measured, and any limit on A depends on the index's prior."
    elif (estimate := constraints.index(result)).kind != "measured":
        yield f"The posterior of the modulation's index is cut by its prior, so {statement('alpha', estimate, 2)}."


def _prior_caveats(result: DipoleResult) -> Iterator[str]:
    if result.settings.spectrum_prior == "uniform" and constraints.level_trades_with_vector(result):
        yield (
            "On this sky a modulation can trade against the spectrum's level. The uniform prior on C_l then favours "
            "one even if the sky is isotropic, so ln B and A are too high; spectrum_prior: log_uniform does not."
        )


def _spectrum_caveats(result: DipoleResult) -> Iterator[str]:
    settings, kinds = result.settings, constraints.spectrum_kinds(result)
    meanings = {
        "upper_limit": "reaches its prior's lower bound at l = {}, so there the data give only upper limits",
        "lower_limit": "reaches its prior's upper bound at l = {}, so there the data give only lower limits",
        "unconstrained": "spans its prior at l = {}, so there it is not measured",
    }
    for kind, meaning in meanings.items():
        if multipoles := [ell for ell, each in kinds.items() if each == kind]:
            yield f"The posterior of C_l {meaning.format(_runs(multipoles))}."
    # Only a result in format 1 can have stopped without this check.
    spectrum = result.spectrum_convergence
    if spectrum and settings.dimensions and not result.shortfalls:
        for shortfall in spectrum_shortfalls(spectrum, settings.chains, settings.lmax - 1):
            yield f"The spectrum has not converged, so do not use it: {shortfall}."


def _runs(multipoles: list[int]) -> str:
    """As in "2, 5 to 9"."""
    groups = groupby(enumerate(multipoles), key=lambda pair: pair[1] - pair[0])
    runs = [[ell for _, ell in group] for _, group in groups]
    return ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs
    )


def scope(settings: DipoleSettings) -> str | None:
    """What was tested, if any modulation was."""
    if settings.model == "none":
        return None
    shape = "a step" if settings.model == "step" else "a power law"
    return f"dipole modulation as {shape} to ℓ = {settings.lmax}, with the spectrum {settings.spectrum}"
