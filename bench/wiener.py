"""The Wiener filter beside the usual method at the same true error, and the transforms in it."""

import time

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.sky import harmonics
from pycore.sky.transform import Transform

from .skies import SEED, smica, unshared
from .timing import Figures, best_seconds, seconds
from .usual_filter import UsualFilter

MAPS = 64
ROUNDS = 5
EXACT_ACCURACY = 1e-6
DENSE_LMAX = 40
# The usual method takes maps one at a time, so a few of them give its time for each.
USUAL_MAPS = 3

TRANSFORM_NSIDE = 128
TRANSFORM_LMAX = 361
TRANSFORM_MAPS = 8
TRANSFORM_ROUNDS = 20


class WienerFilter:
    """SMICA alone, and with 63 simulations, to the default accuracy.

    The usual method is told its true error, and stops as soon as that is under ours.
    """

    timeout = 1200

    def setup_cache(self) -> Figures:
        sky = pycore.read_sky(**smica(), seed=SEED)
        others = [pycore.simulate(sky, seed=seed).data for seed in range(MAPS - 1)]
        maps = np.array([sky.data, *others])
        inverse = sky.workspace.inverse

        times = best_seconds(
            ROUNDS,
            one=lambda: inverse.filter(sky.data),
            many=lambda: inverse.filter(maps),
            one_with_set_up=lambda: unshared(sky).workspace.inverse.filter(sky.data),
        )

        def whitened(accuracy: float) -> Real:
            filtered = inverse.filter(maps[:USUAL_MAPS], accuracy=accuracy)
            return harmonics.to_real(harmonics.scale(filtered, np.sqrt(sky.spectrum)))

        exact = whitened(EXACT_ACCURACY)
        errors = np.linalg.norm(whitened(0.01) - exact, axis=1)
        start = time.perf_counter()
        usual = UsualFilter(sky, DENSE_LMAX)
        times["usual_set_up"] = time.perf_counter() - start
        each = [_usual_seconds(usual, *case) for case in zip(maps, exact, errors, strict=False)]

        iterations = inverse.solution(sky.data).iterations
        return times | {"usual": min(each), "error": errors[0], "iterations": float(iterations)}

    def track_seconds_for_one(self, figures: Figures) -> float:
        return figures["one"]

    def track_seconds_for_one_with_set_up(self, figures: Figures) -> float:
        return figures["one_with_set_up"]

    def track_seconds_for_64(self, figures: Figures) -> float:
        return figures["many"]

    def track_iterations(self, figures: Figures) -> float:
        return figures["iterations"]

    def track_true_error(self, figures: Figures) -> float:
        return figures["error"]

    def track_times_faster_for_one(self, figures: Figures) -> float:
        return figures["usual"] / figures["one"]

    def track_times_faster_for_one_with_set_up(self, figures: Figures) -> float:
        return (figures["usual_set_up"] + figures["usual"]) / figures["one_with_set_up"]

    def track_times_faster_for_64(self, figures: Figures) -> float:
        return MAPS * figures["usual"] / figures["many"]


def _usual_seconds(usual: UsualFilter, pixels: Real, exact: Real, allowed: float) -> float:
    """Without the time that it takes to tell the true error."""
    iterates = usual.iterates(pixels)
    solution = next(iterates)  # each iteration updates this one array
    elapsed = 0.0
    while np.sum((solution - exact) ** 2) > allowed**2:
        elapsed += seconds(lambda: next(iterates))
    return elapsed


class Transforms:
    """A synthesis and its adjoint for each of 8 maps, both in single precision, beside ducc0's."""

    def setup_cache(self) -> Figures:
        rng = np.random.default_rng(0)
        spectrum = np.ones(TRANSFORM_LMAX + 1)
        drawn = [harmonics.draw_alm(spectrum, rng) for _ in range(TRANSFORM_MAPS)]
        alm = np.array(drawn, np.complex64)
        transform = Transform(TRANSFORM_NSIDE, TRANSFORM_LMAX, single=True)

        def by_ducc() -> list[np.ndarray]:
            maps = [harmonics.synthesise(each, TRANSFORM_NSIDE) for each in alm]
            return [harmonics.synthesise_adjoint(each, TRANSFORM_LMAX) for each in maps]

        def by_kernel() -> np.ndarray:
            return transform.adjoint(transform.synthesise(alm))

        ours = by_kernel()
        np.testing.assert_allclose(ours, by_ducc(), atol=1e-5 * np.abs(ours).max())
        return best_seconds(TRANSFORM_ROUNDS, ducc=by_ducc, ours=by_kernel)

    def track_milliseconds_a_map(self, times: Figures) -> float:
        return 1e3 * times["ours"] / TRANSFORM_MAPS

    def track_times_faster_than_ducc(self, times: Figures) -> float:
        return times["ducc"] / times["ours"]
