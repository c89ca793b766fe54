"""The statistics for calibration, from the likelihood to second order in v."""

import numpy as np
from scipy.special import ndtr

from pycore.arrays import Complex, Real
from pycore.contract import Axis, Description, InjectableStatistic, Signal, SkyView
from pycore.dipole.model.mode_counts import ModeCounts
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.quadratic.ball_integral import ln_mean_in_ball
from pycore.dipole.quadratic.planting import added_by
from pycore.dipole.quadratic.score_statistic import MOTION, SPECTRA, ScoreStatistic
from pycore.dipole.report import words
from pycore.dipole.settings import DipoleSettings
from pycore.sky import harmonics
from pycore.sky.geometry import random_direction
from pycore.sky.solver.inverse_covariance import InverseCovariance

# The points of a power law's integral over α. With an odd number, one is at the middle.
ALPHA_POINTS = 21
# By default, so many amplitudes are planted, up to about so many times the estimate's error.
PLANTED_AMPLITUDES = 5
PLANTED_SIGMAS = 5


class DipoleStatistic(ScoreStatistic, InjectableStatistic):
    """A stand-in for ln B if the prior has a ball, and the length of the quadratic estimate.

    A power law's estimate, and its planted signals, take the middle α.
    """

    def __init__(
        self, inverse: InverseCovariance, settings: DipoleSettings, seed: int, trained_to: int = 0
    ) -> None:
        self._alphas = _alpha_grid(settings)
        shapes = settings.shape(self._alphas)
        super().__init__(inverse, settings, shapes, seed, max(trained_to, settings.lmax))

        self._middle = self._alphas.size // 2
        self._radii = settings.ball_radius(self._alphas)
        self._prior_tilt = self._spectrum_prior_tilt(shapes)
        self._modulation = Modulation(settings)
        self._variances = self._estimator.inverse_fisher[self._middle].diagonal()

        self.descriptions = _descriptions(settings, self._alphas[self._middle])
        highest = min(PLANTED_SIGMAS * np.sqrt(self._variances.mean()), self._radii[self._middle])
        rounded = float(f"{highest:.1g}")
        steps = np.arange(1, PLANTED_AMPLITUDES + 1)
        self.amplitudes = Axis("A", rounded * steps / PLANTED_AMPLITUDES)
        halfway = max((settings.lmin + settings.lmax) // 2 - 1, settings.lmin)
        self.sizes = Axis("highest ℓ", np.array([halfway, settings.lmax], float))

    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        """What a modulation up to ℓ = size adds to this CMB. Its truth is its direction."""
        direction = random_direction(rng)
        parameters = Parameters(direction, self._alphas[self._middle])
        limits = (self._settings.lmin, size)
        change = added_by(self._modulation, parameters, limits, cmb, self.instrument.transfer)
        pixels = harmonics.synthesise(change, self.instrument.nside)
        return Signal(pixels, size, truth=direction)

    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        """Not from the prior, most of which is past the expansion's reach, and any real sky's."""
        return rng.uniform(0, self.amplitudes.default[-1]), self._settings.lmax

    def places(self, sky: SkyView, signal: Signal, amplitude: float) -> dict[str, float]:
        """For each component of v, under a Gaussian posterior about the estimate."""
        estimate = self._estimator.estimate(self._correlations(sky))[self._middle]
        misses = amplitude * signal.truth - estimate
        probabilities = ndtr(misses / np.sqrt(self._variances))
        return dict(zip(("v_x", "v_y", "v_z"), probabilities.tolist(), strict=True))

    def _values(self, score: Real) -> Real:
        length = np.linalg.norm(self._estimator.inverse_fisher[self._middle] @ score[self._middle])
        if self._settings.prior == "flat":
            return np.array([length])

        ln_ratios = ln_mean_in_ball(score + self._prior_tilt, self._estimator.fisher, self._radii)
        return np.array([np.logaddexp.reduce(ln_ratios) - np.log(ln_ratios.size), length])

    def _spectrum_prior_tilt(self, shapes: Real) -> Real:
        """What a uniform prior on C_ℓ adds to the score: a dimmer kept sky allows more spectra."""
        if self._settings.spectrum_prior == "log_uniform":
            return np.zeros(3)
        counts = ModeCounts(self.instrument, self._settings)
        return -2 * np.outer(shapes[:, 2:-1] @ counts.measured_fraction, counts.centre)


def _alpha_grid(settings: DipoleSettings) -> Real:
    if settings.model != "power_law":
        return np.zeros(1)
    low, high = settings.alpha_range
    midpoints = (np.arange(ALPHA_POINTS) + 0.5) / ALPHA_POINTS
    return low + (high - low) * midpoints


def _descriptions(settings: DipoleSettings, middle_alpha: float) -> tuple[Description, ...]:
    spectrum = SPECTRA[settings.spectrum]
    at_index = f", at the index {middle_alpha:g}" if settings.model == "power_law" else ""
    motion = MOTION if settings.include_motion else ""
    bayes = Description(
        name="dipole",
        analysis="dipole",
        title="dipole modulation",
        quantity="ln B",
        method=(
            "The Bayes factor under Prior 1, with the likelihood expanded to second order in the "
            f"vector, and {spectrum}. It stands in for the sampler's.{motion}"
        ),
        stands_for=("dipole.ln_bayes_factor",),
        scope=words.scope(settings),
        question=settings.question,
    )
    length = Description(
        name="dipole_amplitude",
        analysis="dipole",
        title="the length of the modulation's quadratic estimate",
        quantity="|q|",
        method=(
            f"The length of the quadratic estimate q of the vector{at_index}, with {spectrum}. "
            "Noise lengthens it, so it is a test statistic and no estimate of the amplitude."
            f"{motion}"
        ),
        stands_for=("dipole.mean_vector.amplitude",),
        scope=words.scope(settings),
        question=settings.question,
    )
    return (bayes, length) if settings.prior == "ball" else (length,)
