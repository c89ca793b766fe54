"""The dipole analysis in words, for the screen, the report and the figures."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from pycore.arrays import Real
from pycore.dipole import constraints
from pycore.dipole.constraints import Estimate
from pycore.dipole.model import motion
from pycore.dipole.results import DipoleResult
from pycore.dipole.sampling.goals import spectrum_shortfalls
from pycore.dipole.settings import DEFAULT_PRIOR_RADIUS, DipoleSettings
from pycore.sky.geometry import to_galactic

AMPLITUDE_DECIMALS = 3
INDEX_DECIMALS = 2
CUT_SPECTRA = {
    "upper_limit": (
        "reaches its prior's lower bound at ℓ = {}, so there the data give only upper limits"
    ),
    "lower_limit": (
        "reaches its prior's upper bound at ℓ = {}, so there the data give only lower limits"
    ),
    "unconstrained": "spans its prior at ℓ = {}, so there it is not measured",
}


def amplitude_statement(result: DipoleResult) -> str:
    """As much as the data show of A, such as "A = 0.070 ± 0.021"."""
    name = f"A(l={result.settings.pivot:g})" if result.settings.model == "power_law" else "A"
    estimate = result.amplitude_estimate
    text = _statement(name, estimate, AMPLITUDE_DECIMALS)
    if estimate.kind == "measured" and not estimate.is_detection:
        limit = f"{estimate.upper95:.{AMPLITUDE_DECIMALS}f}"
        return f"{text}: consistent with zero, and under {limit} at 95%"
    return text


def index_statement(estimate: Estimate, name: str = "alpha") -> str:
    """The same for a power law's index."""
    return _statement(name, estimate, INDEX_DECIMALS)


def place(direction: Real) -> str:
    """A Galactic vector's longitude and latitude, in whole degrees."""
    lon, lat = to_galactic(direction)
    return f"({round(lon) % 360}, {round(lat)})"


def scope(settings: DipoleSettings) -> str | None:
    """What was tested, if any modulation was."""
    if settings.model == "none":
        return None
    shape = "a step" if settings.model == "step" else "a power law"
    band = f"to ℓ = {settings.lmax}"
    if settings.lmin > 2:
        band = f"from ℓ = {settings.lmin} to {settings.lmax}"
    clauses = [f"dipole modulation as {shape} {band}"]
    if settings.prior_radius != DEFAULT_PRIOR_RADIUS:
        clauses.append(f"of amplitude up to {settings.prior_radius:g}")
    if settings.include_motion:
        clauses.append("beyond that of our own motion")
    return ", ".join([*clauses, f"with the spectrum {settings.spectrum}"])


def no_verdict_reason(result: DipoleResult) -> str | None:
    """Why the Bayes factor says nothing of the sky, if that is so."""
    if not result.bayes_factors or not constraints.is_pushed_by_spectrum_prior(result):
        return None
    return (
        "Too little sky is kept to measure each C_ℓ, and their prior then favours a modulation "
        "even if the sky is isotropic, so ln B is no verdict. Set dipole.spectrum: fixed, or "
        "narrow spectrum_bounds."
    )


def caveats(result: DipoleResult) -> list[str]:
    """Sentences that change how the numbers may be read."""
    sentences: list[str] = []
    if result.settings.dimensions:
        sentences += _amplitude_caveats(result)
        sentences += _index_caveats(result)
        sentences += _prior_caveats(result)
        sentences += _motion_caveats(result)
    sentences += _spectrum_caveats(result)
    return sentences


def _statement(name: str, estimate: Estimate, decimals: int) -> str:
    match estimate.kind:
        case "measured":
            return f"{name} = {estimate.value:.{decimals}f} ± {estimate.error:.{decimals}f}"
        case "lower_limit":
            return f"{name} > {estimate.lower95:.{decimals}f} at 95%"
        case "upper_limit":
            return f"{name} < {estimate.upper95:.{decimals}f} at 95%"
    return f"{name} is not measured"


def _amplitude_caveats(result: DipoleResult) -> Iterator[str]:
    kind = result.amplitude_estimate.kind
    if result.settings.prior == "ball":
        edge = f"A(ℓ) reaches {result.settings.prior_radius:g}"
    else:
        edge = "the modulation cannot be undone"

    if kind == "lower_limit":
        yield (
            f"The modulation's posterior is cut by the edge of its prior, where {edge}. "
            f"The data give only a lower limit, {amplitude_statement(result)}, "
            "and the vector's mean and error are partly the prior's."
        )
    elif kind == "unconstrained":
        yield (
            "The data neither tell the modulation's amplitude from zero nor limit it more than "
            f"its prior does, so A is not measured. {_narrowed_components(result)}"
        )
        if result.settings.prior_radius < DEFAULT_PRIOR_RADIUS:
            yield (
                f"That prior ends where {edge}, so neither this nor ln B says anything of a "
                "stronger modulation. The quadratic estimate has no such bound."
            )
    elif constraints.is_piled_on_surface(result):
        yield (
            f"The modulation's posterior is piled on the edge of its prior, where {edge} "
            f"at ℓ = {result.settings.lmin}, which lowers A."
        )


def _narrowed_components(result: DipoleResult) -> str:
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
    estimate = constraints.index(result)
    if not result.amplitude_estimate.is_detection:
        yield (
            "No modulation is found, so its index is not measured, "
            "and any limit on A depends on the index's prior."
        )
    elif estimate.kind != "measured":
        yield (
            "The posterior of the modulation's index is cut by its prior, "
            f"so {index_statement(estimate)}."
        )


def _prior_caveats(result: DipoleResult) -> Iterator[str]:
    if result.settings.spectrum_prior == "uniform" and constraints.level_trades_with_vector(result):
        yield (
            "On this sky a modulation can trade against the spectrum's level. The uniform prior "
            "on C_ℓ then favours one even if the sky is isotropic, so ln B and A are too high; "
            "spectrum_prior: log_uniform is safer."
        )


def _motion_caveats(result: DipoleResult) -> Iterator[str]:
    shift = result.motion_shift
    sigmas = result.motion_shift_sigmas or 0.0
    if shift is None or result.settings.include_motion or sigmas <= motion.NOTABLE_SIGMAS:
        return
    yield (
        f"On the real sky our own motion adds {np.linalg.norm(shift):.4f} towards {place(shift)} "
        f"to the modulation's vector, which is {sigmas:.2f}σ. It is not in this model; "
        "dipole.include_motion: true puts it there."
    )


def _spectrum_caveats(result: DipoleResult) -> Iterator[str]:
    kinds = constraints.spectrum_kinds(result)
    for kind, meaning in CUT_SPECTRA.items():
        multipoles = [ell for ell, each in kinds.items() if each == kind]
        if multipoles:
            yield f"The posterior of C_ℓ {meaning.format(_as_runs(multipoles))}."

    # Only a result in format 1 can have stopped without this check.
    settings = result.settings
    spectrum = result.spectrum_convergence
    if spectrum and settings.dimensions and not result.shortfalls:
        for shortfall in spectrum_shortfalls(spectrum, settings.chains, settings.lmax - 1):
            yield f"The spectrum has not converged, so do not use it: {shortfall}."


def _as_runs(multipoles: list[int]) -> str:
    """As in "2, 5 to 9"."""
    parts = []
    # Along a run of neighbours, ℓ less its place in the list stays the same.
    for _, pairs in groupby(enumerate(multipoles), key=lambda pair: pair[1] - pair[0]):
        run = [ell for _, ell in pairs]
        if len(run) > 2:
            parts.append(f"{run[0]} to {run[-1]}")
        else:
            parts += map(str, run)
    return ", ".join(parts)
