"""What the data show of each parameter: a measurement, a limit on one side, or only the prior."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import chi2

from pycore.arrays import Flags, Real
from pycore.dipole.model.modulation import prior_radius
from pycore.dipole.model.spectrum import SpectrumPrior
from pycore.dipole.results import DipoleResult
from pycore.dipole.settings import DipoleSettings

Kind = Literal["measured", "lower_limit", "upper_limit", "unconstrained"]

# The χ² of v from zero that an isotropic sky passes 1 time in 40.
DETECTION = chi2.isf(0.025, 3)
# The ball's surface is the outer tenth of its volume. A posterior is piled there at twice the prior's share.
SURFACE_VOLUME, PILED_SHARE = 0.1, 0.2
# The surface holds A down if it has this share of the draws whose A is in the highest tenth.
PRESSED_SHARE = 0.25
# The data have narrowed a limit or a width that is under this share of the prior's.
NARROWED = 0.8
# Draws reach an end if this share lies within so many standard deviations of it: a Gaussian does if cut at 1.8σ.
END_SHARE, END_WIDTH = 0.025, 0.25
# For a level that is as well correlated with v as this, the spectrum's prior bears on the modulation.
TRADE_OFF_CORRELATION = 0.4
INDICES = 101


class Estimate(NamedTuple):
    """What the data do not show is None. Limits are one-sided, at 95%."""

    kind: Kind
    value: float | None = None
    error: float | None = None
    lower95: float | None = None
    upper95: float | None = None

    @property
    def is_detection(self) -> bool:
        """For an amplitude: whether it differs from zero."""
        return self.lower95 is not None


class Component(NamedTuple):
    axis: Real
    mean: float
    sd: float


def amplitude(result: DipoleResult) -> Estimate:
    """The estimate of A at the pivot.

    Noise lengthens a vector, and adds 3 to its χ² from zero on average, so that share is taken from the mean vector's
    square. The error is the rms distance of the draws' lengths from that estimate.
    """
    lengths, chi_squared = result.amplitude.ravel(), _chi_squared_from_zero(result)
    value = float(
        np.linalg.norm(result.vector.mean(axis=(0, 1))) * np.sqrt(1 - 3 / max(chi_squared, 3))
    )
    error = float(np.sqrt(np.mean((lengths - value) ** 2)))
    lower, highest_tenth, upper = np.quantile(lengths, [0.05, 0.9, 0.95]).tolist()
    is_pressed = _on_surface(result)[lengths >= highest_tenth].mean() > PRESSED_SHARE
    if chi_squared > DETECTION:
        if is_pressed:
            return Estimate("lower_limit", lower95=lower)
        return Estimate("measured", value, error, lower, upper)
    if is_pressed or _prior_share_below(result.settings, upper / NARROWED) > 0.95:
        return Estimate("unconstrained")
    return Estimate("measured", value, error, upper95=upper)


def index(result: DipoleResult) -> Estimate:
    """The estimate of a power law's α. Where there is no modulation, its posterior only follows the prior's volume."""
    draws, (low, high) = result.alpha.ravel(), result.settings.alpha_range
    if not amplitude(result).is_detection:
        return Estimate("unconstrained")
    # The ball shrinks as α falls, so its surface is a lower end too.
    kind = _kind(
        at_low=_reaches(draws, low) or is_piled_on_surface(result), at_high=_reaches(draws, high)
    )
    lower, upper = np.quantile(draws, [0.05, 0.95]).tolist()
    return {
        "measured": Estimate(kind, float(draws.mean()), float(draws.std()), lower, upper),
        "lower_limit": Estimate(kind, lower95=lower),
        "upper_limit": Estimate(kind, upper95=upper),
        "unconstrained": Estimate(kind),
    }[kind]


def spectrum_kinds(result: DipoleResult) -> dict[int, Kind]:
    """For each sampled C_ℓ, by ℓ."""
    if result.settings.spectrum == "fixed":
        return {}
    prior = SpectrumPrior(result.fiducial_spectrum, result.settings)
    ln_draws = np.log(np.concatenate(result.spectrum)[:, 2:-1]).T
    return {
        ell: _kind(at_low=_reaches(draws, low), at_high=_reaches(draws, high))
        for ell, (draws, low, high) in enumerate(
            zip(ln_draws, np.log(prior.low), np.log(prior.high), strict=True), 2
        )
    }


def measured_components(result: DipoleResult) -> list[Component]:
    """The components of v, along the posterior's principal axes, that the data have narrowed."""
    radii, weights = _prior_radii(result.settings)
    prior_sd = np.sqrt(weights @ radii**2 / 5)
    vectors = np.concatenate(result.vector)
    components = []
    for axis in np.linalg.eigh(np.cov(vectors.T))[1].T:
        draws = vectors @ axis
        sign = np.copysign(1.0, draws.mean())
        components.append(Component(sign * axis, float(sign * draws.mean()), float(draws.std())))
    return [each for each in components if each.sd < NARROWED * prior_sd]


def is_piled_on_surface(result: DipoleResult) -> bool:
    return bool(_on_surface(result).mean() > PILED_SHARE)


def level_trades_with_vector(result: DipoleResult) -> bool:
    """Whether the spectrum's level and v can stand in for each other, as they can on a one-sided sky."""
    if result.settings.spectrum == "fixed":
        return False
    modes = 2 * np.arange(2, result.settings.lmax + 1) + 1
    level = np.average(np.log(np.concatenate(result.spectrum)[:, 2:-1]), axis=1, weights=modes)
    correlations = np.corrcoef(np.concatenate(result.vector).T, level)
    explained = correlations[3, :3] @ np.linalg.lstsq(correlations[:3, :3], correlations[3, :3])[0]
    return bool(explained > TRADE_OFF_CORRELATION**2)


def prior_amplitude_density(settings: DipoleSettings, amplitudes: Real) -> Real:
    """Of A at the pivot, under the prior that the chains use."""
    radii, weights = _prior_radii(settings)
    return 3 * amplitudes**2 * ((amplitudes[:, None] <= radii) @ (weights / radii**3))


def _chi_squared_from_zero(result: DipoleResult) -> float:
    """Each draw is in units of a whole sky's error at its index, so that a loose index hides no modulation."""
    modes = 2 * np.arange(result.settings.lmax + 2) + 1
    scaled = np.concatenate(
        result.vector * np.sqrt(np.sum(modes * result.shapes**2, axis=-1, keepdims=True))
    )
    mean = scaled.mean(axis=0)
    return float(mean @ np.linalg.lstsq(np.cov(scaled.T), mean)[0])


def _prior_radii(settings: DipoleSettings) -> tuple[Real, Real]:
    """The largest amplitude on a grid of indices, and each index's share of the prior."""
    radii = np.array(
        [prior_radius(settings, alpha) for alpha in np.linspace(*settings.indices, INDICES)]
    )
    weights = radii**3 if settings.prior == "flat" else np.ones(INDICES)
    return radii, weights / weights.sum()


def _prior_share_below(settings: DipoleSettings, length: float) -> float:
    radii, weights = _prior_radii(settings)
    return float(weights @ np.minimum(length / radii, 1) ** 3)


def _on_surface(result: DipoleResult) -> Flags:
    alphas, ln_radii = (
        np.linspace(*result.settings.indices, INDICES),
        np.log(_prior_radii(result.settings)[0]),
    )
    radii = np.exp(np.interp(result.alpha.ravel(), alphas, ln_radii))
    return (result.amplitude.ravel() / radii) ** 3 > 1 - SURFACE_VOLUME


def _reaches(draws: Real, end: float) -> bool:
    return bool(np.mean(np.abs(draws - end) <= END_WIDTH * draws.std()) > END_SHARE)


def _kind(*, at_low: bool, at_high: bool) -> Kind:
    if at_low:
        return "unconstrained" if at_high else "upper_limit"
    return "lower_limit" if at_high else "measured"
