"""The short table that the command and `print(result)` show."""

from collections.abc import Iterator

from pycore.arrays import Real
from pycore.dipole import constraints
from pycore.dipole.report import words
from pycore.dipole.report.tables import direction_radius_deg
from pycore.dipole.results import DipoleResult
from pycore.dipole.sampling.bridge import BayesFactors
from pycore.dipole.settings import DipoleSettings
from pycore.inference.convergence import Convergence
from pycore.inference.jeffreys import jeffreys_verdict
from pycore.output.text import signed, wrapped


def describe(result: DipoleResult) -> str:
    """A heading, and below it a line for each thing that the data show."""
    lines = []
    if result.shortfalls:
        lines.append("NOT CONVERGED: do not use these numbers")
    if result.settings.dimensions:
        lines += _modulation_lines(result)
    if reason := words.no_verdict_reason(result):
        lines.append(reason)
    elif result.bayes_factors:
        lines += _bayes_lines(result.bayes_factors, result.settings)
    lines += words.caveats(result)
    lines.append(_convergence_line(result))
    bands = [repr(result.bands)] if result.bands else []
    return "\n".join([_heading(result.settings), *map(wrapped, lines), *bands])


def _heading(settings: DipoleSettings) -> str:
    band = f"ℓ ≤ {settings.lmax}"
    if settings.dimensions and settings.lmin > 2:
        band = f"{settings.lmin} ≤ {band}"
    heading = f"dipole: model {settings.model}, {band}, spectrum {settings.spectrum}"
    if settings.spectrum == "sampled":
        heading += f" ({settings.spectrum_prior} prior)"
    return heading


def _modulation_lines(result: DipoleResult) -> Iterator[str]:
    estimate = result.amplitude_estimate
    yield f"amplitude {words.amplitude_statement(result)}"
    if result.settings.include_motion:
        yield f"beyond our own motion, which has the boost factor {result.settings.boost_factor:g}"
    if estimate.is_detection:
        place = words.place(result.mean_vector)
        yield f"towards {place}, within {direction_radius_deg(result):.0f}° at 68%"
    if result.settings.model == "power_law":
        yield f"index {words.index_statement(constraints.index(result))}"
    if estimate.kind == "measured":
        yield f"vector: {_components(result.mean_vector, result.vector.std(axis=(0, 1)))}"
    if result.quadratic:
        scatter = result.quadratic.null_vectors.std(axis=0, ddof=1)
        components = _components(result.quadratic.vector, scatter)
        yield f"the vector's quadratic estimate, at the given spectrum: {components}"


def _bayes_lines(bayes: BayesFactors, settings: DipoleSettings) -> Iterator[str]:
    first, second, third = bayes.ln_values
    verdict = jeffreys_verdict(first, "modulation")
    yield f"ln B = {signed(first, bayes.errors[0])}: {verdict}"
    yield (
        f"That is for a vector uniform in a ball, out to A(ℓ) = {settings.prior_radius:g} "
        "(Prior 1 of Shaikh et al. 2019). It is "
        f"{second:+.2f} with a density of 1/A (Prior 2), and {third:+.2f} with A uniform (Prior 3)."
    )


def _convergence_line(result: DipoleResult) -> str:
    line = f"{result.alpha.size} draws, {_mixing(result.convergence)}"
    if result.settings.dimensions and result.spectrum_convergence:
        line += f"; for the worst C_ℓ, {_mixing(result.spectrum_convergence)}"
    return line


def _mixing(convergence: Convergence) -> str:
    return f"{convergence.ess:.0f} effective samples, R-hat {convergence.rhat:.3f}"


def _components(means: Real, sds: Real) -> str:
    return ", ".join(f"{mean:+.4f} ± {sd:.4f}" for mean, sd in zip(means, sds, strict=True))
