"""The modulation's likelihood to second order in v: ln L = s·v − v·F·v/2.

To first order, sampling the spectrum only scales each multipole to the power expected of it. F is measured on skies
that are scaled too, so on a one-sided sky it knows that the level takes up most of v along the axis.
"""

import numpy as np
from scipy.linalg import fractional_matrix_power
from scipy.special import logsumexp, ndtr

from pycore.arrays import Complex, Real
from pycore.contract import Axis, Description, InjectableStatistic, Signal, SkyView
from pycore.dipole.model import derived
from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.mode_counts import ModeCounts
from pycore.dipole.model.modulation import Parameters, shape
from pycore.dipole.model.vector_prior import ball_radius
from pycore.dipole.quadratic.ball_integral import ln_mean_in_ball
from pycore.dipole.quadratic.estimator import score
from pycore.dipole.report import words
from pycore.dipole.settings import DipoleSettings
from pycore.sky import harmonics
from pycore.sky.geometry import random_direction
from pycore.sky.null_skies import NullSkies, best_weights
from pycore.sky.solver.inverse_covariance import InverseCovariance

TRAINING_SKIES, SKIES_PER_TASK, INDICES = 192, 8, 21
BAYES_METHOD = (
    "The Bayes factor under Prior 1, with the likelihood expanded to second order in the vector, and {}. It stands in "
    "for the sampler's."
)
SPECTRA = {"fixed": "the spectrum fixed", "sampled": "each multipole scaled to its expected power"}
LENGTH_METHOD = (
    "The length of the quadratic estimate q of the vector{}, with {}. Noise lengthens it, so it is a test statistic "
    "and no estimate of the amplitude."
)


class DipoleStatistic(InjectableStatistic):
    def __init__(self, inverse: InverseCovariance, settings: DipoleSettings, seed: int) -> None:
        """Under MPI every rank calls it."""
        self.inverse, self._settings, self._model = (
            inverse,
            settings,
            SkyModel(inverse.instrument, settings),
        )
        shares = (np.arange(INDICES) + 0.5) / INDICES
        is_power_law = settings.model == "power_law"
        self._alphas = (
            settings.alpha_range[0] + np.ptp(settings.alpha_range) * shares
            if is_power_law
            else np.zeros(1)
        )
        self._middle = self._alphas.size // 2
        ours, better = self._training_skies(seed)
        self._power = _power(ours).mean(axis=0)
        self._mean, self._fisher = self._train(ours, better)
        self._covariance = np.linalg.inv(self._fisher)
        self._tilt = self._prior_tilt()

        at_index = f", at the index {self._alphas[self._middle]:g}" if is_power_law else ""
        method, keys = BAYES_METHOD.format(SPECTRA[settings.spectrum]), ("dipole.ln_bayes_factor",)
        bayes = Description(
            "dipole",
            "dipole",
            "dipole modulation",
            "ln B",
            method,
            keys,
            scope=words.scope(settings),
            question=settings.question,
        )
        method, keys = (
            LENGTH_METHOD.format(at_index, SPECTRA[settings.spectrum]),
            ("dipole.mean_vector.amplitude",),
        )
        length = Description(
            "dipole_amplitude",
            "dipole",
            "the length of the modulation's quadratic estimate",
            "|q|",
            method,
            keys,
            scope=words.scope(settings),
            question=settings.question,
        )
        self.descriptions = (bayes, length) if settings.prior == "ball" else (length,)
        sd = np.sqrt(self._covariance[self._middle].trace() / 3)
        top = float(f"{min(5 * sd, self._radii[self._middle]):.1g}")
        self.instrument = inverse.instrument
        self.amplitudes = Axis("A", top * np.arange(1, 6) / 5)
        self.sizes = Axis("highest ℓ", np.array([max(settings.lmax // 2, 2), settings.lmax], float))

    def measure(self, sky: SkyView) -> Real:
        filtered = sky.filtered(self.inverse)
        scores, vectors = self._estimate(filtered)
        ln_ratios = np.array(
            list(map(ln_mean_in_ball, scores + self._tilt, self._fisher, self._radii))
        )
        values = (
            logsumexp(ln_ratios) - np.log(ln_ratios.size),
            np.linalg.norm(vectors[self._middle]),
        )
        return np.array(values[-len(self.descriptions) :])

    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        model, direction = self._model, random_direction(rng)
        low = (cmb[model.low] / model.transfer[model.low]) * (model.degrees[model.low] <= size)
        change = (
            model.modulation.apply(low, Parameters(direction, self._alphas[self._middle])) - low
        )
        return Signal(
            harmonics.synthesise(change * model.transfer[model.low], model.instrument.nside),
            size,
            direction,
        )

    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        """Not from the prior, most of which is far past the reach of the expansion, and of any real sky."""
        return rng.uniform(0, self.amplitudes.default[-1]), self._settings.lmax

    def places(self, sky: SkyView, signal: Signal, amplitude: float) -> dict[str, float]:
        filtered = sky.filtered(self.inverse)
        misses = amplitude * signal.truth - self._estimate(filtered)[1][self._middle]
        shares = ndtr(misses / np.sqrt(self._covariance[self._middle].diagonal()))
        return dict(zip(("v_x", "v_y", "v_z"), shares.tolist(), strict=True))

    @property
    def _radii(self) -> Real:
        return ball_radius(self._settings.pivot, self._alphas)

    def _prior_tilt(self) -> Real:
        """What a uniform prior on C_ℓ adds to the score: dimming the kept sky frees a larger volume of spectra."""
        settings = self._settings
        if settings.spectrum_prior == "log_uniform":
            return np.zeros(3)
        view, shapes = (
            ModeCounts(self.inverse.instrument, settings),
            shape(settings.lmax, settings.pivot, self._alphas),
        )
        return -2 * np.outer(shapes[:, 2:-1] @ view.measured_fraction, view.centre)

    def _scores(self, filtered: Complex, expected_power: Real) -> Real:
        """[index, axis]."""
        lmax = self._settings.lmax
        filtered = harmonics.truncate(filtered, lmax + 1)
        if self._settings.spectrum == "sampled":
            ratios = expected_power[2:-1] / _power(filtered)[2:-1]
            filtered = harmonics.scale(filtered, np.sqrt(np.r_[1, 1, ratios, 1]))
        return np.array([score(self._model, filtered, alpha) for alpha in self._alphas])

    def _estimate(self, filtered: Complex) -> tuple[Real, Real]:
        scores = self._scores(filtered, self._power) - self._mean
        return scores, np.einsum("aij,aj->ai", self._covariance, scores)

    def _training_skies(self, seed: int) -> Complex:
        """[ours or the better experiment's, sky, coefficient]."""
        lmax = self._settings.lmax + 1
        batches = NullSkies(self.inverse.instrument, seed, "dipole training").shared(
            lambda skies: np.array([sky.paired(self.inverse, lmax) for sky in skies], np.complex64),
            TRAINING_SKIES,
            per_task=SKIES_PER_TASK,
            depends_on={"lmax": lmax},
            label="Calibration: batches of skies for the modulation's mean field",
        )
        return np.concatenate(batches).swapaxes(0, 1)

    def _train(self, *views: Complex) -> tuple[Real, Real]:
        """The score's mean and covariance. A better experiment's are known, so only the difference is measured."""
        seen, settings, scores = self.inverse.instrument, self._settings, []
        for skies in views:
            power = _power(skies).mean(axis=0)
            scores.append(
                np.stack([self._scores(sky.astype(complex), power) for sky in skies], axis=1)
            )
        ours, better = scores
        means, fishers = [], []
        for alpha, own, remainder in zip(self._alphas, ours, better - ours, strict=True):
            kept, lost = np.cov(own.T), np.cov(remainder.T)
            weight, root = (
                lost.trace() / (kept + lost).trace(),
                fractional_matrix_power(kept + lost, -0.5).real,
            )
            best = derived.full_sky_fisher(
                seen.spectrum, best_weights(seen), shape(settings.lmax, settings.pivot, alpha)
            )
            means.append(weight * own.mean(axis=0) - (1 - weight) * remainder.mean(axis=0))
            fishers.append(best * root @ kept @ root)
        return np.array(means), np.array(fishers)


def _power(alm: Complex) -> Real:
    """Σ_m |a_ℓm|², along the last axis."""
    lmax = harmonics.band_limit(np.atleast_2d(alm)[0])
    degrees, weights = harmonics.degrees_and_orders(lmax)[0], harmonics.multiplicities(lmax)
    return np.apply_along_axis(
        lambda each: np.bincount(degrees, weights * np.abs(each) ** 2), -1, alm
    )
