"""What the data show of each parameter: a measurement, a limit on one side, or only the prior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from scipy.special import chdtri

from pycore.arrays import Flags, Real
from pycore.dipole.model.spectrum_prior import SpectrumPrior
from pycore.dipole.model.vector_prior import VectorPrior

if TYPE_CHECKING:
    from pycore.dipole.results import DipoleResult

Kind = Literal["measured", "lower_limit", "upper_limit", "unconstrained"]

# The quantiles of the one-sided 95% limits.
LOWER_QUANTILE = 0.05
UPPER_QUANTILE = 0.95
# The χ² of v from zero that an isotropic sky passes 1 time in 40.
DETECTION_CHI_SQUARED = chdtri(3, 0.025)
# The surface narrows a posterior that it cuts, which can raise that χ² as far as this.
PRESSED_DETECTION_CHI_SQUARED = 13.0
# The ball's surface is this outer fraction of its volume.
SURFACE_VOLUME = 0.1
# A posterior is piled on the surface if it has twice the prior's probability there.
PILED_PROBABILITY = 0.2
# The surface holds A down if, of the draws whose A is above this quantile, this fraction is on it.
PRESSED_QUANTILE = 0.9
PRESSED_FRACTION = 0.25
# The data have narrowed a limit or a width that is under this fraction of the prior's.
NARROWED = 0.8
# Draws reach an end of the prior if this fraction lies within so many standard deviations of it.
# A Gaussian does if it is cut at 1.8σ.
END_FRACTION = 0.025
END_WIDTH = 0.25
# If the spectrum's level is as well correlated with v as this, its prior bears on the modulation.
TRADE_OFF_CORRELATION = 0.4
# v leans towards a higher level if its mean that way is so many standard deviations.
LEANING_SD = 0.5


class Estimate(NamedTuple):
    """A parameter, with as much as the data show of it. What they do not show is None.

    Attributes
    ----------
    kind : {"measured", "lower_limit", "upper_limit", "unconstrained"}
        Whether the prior cuts the posterior on no side, above, below, or on both.
    value, error : float or None
        The measurement and its standard error.
    lower95, upper95 : float or None
        One-sided limits, each at 95%.
    """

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
    """The posterior mean and standard deviation of v along a Galactic unit vector."""

    axis: Real
    mean: float
    sd: float


def amplitude(result: DipoleResult) -> Estimate:
    """The estimate of A at the pivot, which a result keeps as `amplitude_estimate`.

    Noise lengthens a vector, and adds 3 to its χ² from zero on average, so that part is taken from
    the mean vector's square. The error is the rms distance of the draws' lengths from the estimate.
    """
    if is_pushed_by_spectrum_prior(result):
        return Estimate("unconstrained")
    lengths = result.amplitude.ravel()
    chi_squared = _chi_squared_from_zero(result)
    value = float(np.linalg.norm(result.mean_vector) * np.sqrt(1 - 3 / max(chi_squared, 3)))
    error = float(np.sqrt(np.mean((lengths - value) ** 2)))
    lower, upper = np.quantile(lengths, [LOWER_QUANTILE, UPPER_QUANTILE]).tolist()

    prior = VectorPrior(result.settings)
    is_long = lengths >= np.quantile(lengths, PRESSED_QUANTILE)
    is_pressed = _on_surface(result, prior)[is_long].mean() > PRESSED_FRACTION
    if chi_squared > (PRESSED_DETECTION_CHI_SQUARED if is_pressed else DETECTION_CHI_SQUARED):
        if is_pressed:
            return Estimate("lower_limit", lower95=lower)
        return Estimate("measured", value, error, lower95=lower, upper95=upper)
    if is_pressed or prior.probability_below(upper / NARROWED) > UPPER_QUANTILE:
        return Estimate("unconstrained")
    return Estimate("measured", value, error, upper95=upper)


def index(result: DipoleResult) -> Estimate:
    """The estimate of a power law's α. With no modulation, its posterior only follows the prior."""
    if not result.amplitude_estimate.is_detection:
        return Estimate("unconstrained")
    draws = result.alpha.ravel()
    low, high = result.settings.alpha_range
    # The ball shrinks as α falls, so its surface is a lower end too.
    at_low = _reaches(draws, low) or is_piled_on_surface(result)
    kind = _kind(at_low=at_low, at_high=_reaches(draws, high))

    lower, upper = np.quantile(draws, [LOWER_QUANTILE, UPPER_QUANTILE]).tolist()
    match kind:
        case "measured":
            mean = float(draws.mean())
            return Estimate(kind, mean, float(draws.std()), lower95=lower, upper95=upper)
        case "lower_limit":
            return Estimate(kind, lower95=lower)
        case "upper_limit":
            return Estimate(kind, upper95=upper)
    return Estimate(kind)


def spectrum_kinds(result: DipoleResult) -> dict[int, Kind]:
    """For each sampled C_ℓ, by ℓ."""
    if result.settings.spectrum == "fixed":
        return {}
    prior = SpectrumPrior(result.fiducial_spectrum, result.settings)
    columns = zip(_ln_spectra(result).T, np.log(prior.low), np.log(prior.high), strict=True)
    return {
        ell: _kind(at_low=_reaches(draws, low), at_high=_reaches(draws, high))
        for ell, (draws, low, high) in enumerate(columns, start=2)
    }


def measured_components(result: DipoleResult) -> list[Component]:
    """The components of v, along the posterior's principal axes, that the data have narrowed."""
    vectors = np.concatenate(result.vector)
    components = []
    for axis in np.linalg.eigh(np.cov(vectors.T)).eigenvectors.T:
        draws = vectors @ axis
        sign = np.copysign(1.0, draws.mean())
        components.append(Component(sign * axis, float(sign * draws.mean()), float(draws.std())))

    prior_sd = VectorPrior(result.settings).component_sd
    return [each for each in components if each.sd < NARROWED * prior_sd]


def is_piled_on_surface(result: DipoleResult) -> bool:
    """Whether the posterior of v leans on the edge of its prior."""
    return bool(_on_surface(result, VectorPrior(result.settings)).mean() > PILED_PROBABILITY)


def level_trades_with_vector(result: DipoleResult) -> bool:
    """Whether the spectrum's level and v can stand in for each other, as on a one-sided sky."""
    if result.settings.spectrum == "fixed":
        return False
    level = np.average(_ln_spectra(result), axis=1, weights=_mode_counts(result))
    return _trades_with_vector(result, level)


def is_pushed_by_spectrum_prior(result: DipoleResult) -> bool:
    """Whether the log-uniform prior on C_ℓ may be what moves v from zero.

    A patch of sky measures only sums over many multipoles. The prior expects such a sum to be far
    above the given spectrum's, and a v that points away from the patch makes up the difference.
    """
    if result.settings.spectrum == "fixed" or result.settings.spectrum_prior != "log_uniform":
        return False
    kinds = [kind for ell, kind in spectrum_kinds(result).items() if ell >= result.settings.lmin]
    if 2 * kinds.count("measured") > len(kinds):
        return False

    ratios = np.exp(_ln_spectra(result)) / result.fiducial_spectrum[2:-1]
    ln_sum = np.log(ratios @ _mode_counts(result))
    vectors = np.concatenate(result.vector)
    towards_more_power = np.cov(vectors.T, ln_sum)[3, :3]
    leanings = vectors @ towards_more_power
    is_leaning = leanings.mean() > LEANING_SD * leanings.std()
    return bool(is_leaning) and _trades_with_vector(result, ln_sum)


def _trades_with_vector(result: DipoleResult, level: Real) -> bool:
    # The fraction of the level's variance that a linear fit in v explains.
    correlations = np.corrcoef(np.concatenate(result.vector).T, level)
    with_level = correlations[3, :3]
    explained = with_level @ np.linalg.lstsq(correlations[:3, :3], with_level)[0]
    return bool(explained > TRADE_OFF_CORRELATION**2)


def _mode_counts(result: DipoleResult) -> Real:
    """Those that are modulated, from ℓ = 2 to lmax."""
    ell = np.arange(2, result.settings.lmax + 1)
    return np.where(ell >= result.settings.lmin, 2.0 * ell + 1, 0.0)


def _ln_spectra(result: DipoleResult) -> Real:
    """[draw, ℓ], from ℓ = 2 to lmax."""
    return np.log(np.concatenate(result.spectrum)[:, 2:-1])


def _chi_squared_from_zero(result: DipoleResult) -> float:
    """Each draw is in units of a full sky's error at its α, so that a loose α hides nothing."""
    modes = 2 * np.arange(result.settings.lmax + 2) + 1
    inverse_errors = np.sqrt(np.sum(modes * result.shapes**2, axis=-1, keepdims=True))
    scaled = np.concatenate(result.vector * inverse_errors)
    mean = scaled.mean(axis=0)
    return float(mean @ np.linalg.lstsq(np.cov(scaled.T), mean)[0])


def _on_surface(result: DipoleResult, prior: VectorPrior) -> Flags:
    enclosed_volumes = (result.amplitude.ravel() / prior.radii(result.alpha.ravel())) ** 3
    return enclosed_volumes > 1 - SURFACE_VOLUME


def _reaches(draws: Real, end: float) -> bool:
    is_near = np.abs(draws - end) <= END_WIDTH * draws.std()
    return bool(is_near.mean() > END_FRACTION)


def _kind(*, at_low: bool, at_high: bool) -> Kind:
    if at_low:
        return "unconstrained" if at_high else "upper_limit"
    return "lower_limit" if at_high else "measured"
