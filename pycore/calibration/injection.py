"""Signals planted in isotropic skies: the fraction detected, and the intervals' coverage."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pycore.arrays import Real
from pycore.calibration.results import Recovery
from pycore.calibration.settings import DEFAULT_SKIES, MOST_SKIES, InjectionSettings, PlantedRange
from pycore.contract import InjectableStatistic
from pycore.runtime.identity import fingerprint
from pycore.significance.p_values import detection_threshold
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.view import PlantedView, SignalView, as_block

# Each has a signal of every size, so few fill a block of solves.
GRID_SKIES_PER_TASK = 2


def threshold_skies(settings: InjectionSettings) -> int:
    """How many null skies are drawn for the threshold alone, when the p-values have the user's."""
    return min(max(DEFAULT_SKIES, math.ceil(1 / settings.false_alarm)), MOST_SKIES)


def recover(
    statistic: InjectableStatistic, null_values: Real, settings: InjectionSettings, seed: int
) -> Recovery:
    """Plant the statistic's signal on a grid, and at random. Every MPI rank calls it.

    `null_values` are those of its first description, and set the threshold of detection.
    """
    about = statistic.descriptions[0]
    wanted: PlantedRange = getattr(settings, about.analysis)
    amplitudes = np.array(wanted.amplitudes or statistic.amplitudes.default)
    sizes = np.array(wanted.sizes or statistic.sizes.default)
    grid = fingerprint({"amplitudes": amplitudes, "sizes": sizes})

    values = NullSkies(statistic.instrument, seed, f"injection {about.name}").each(
        lambda sky: _on_the_grid(statistic, sky, amplitudes, sizes),
        settings.skies,
        key=f"injection-{about.name}-{grid}",
        label=f"Injection, {about.name}: batches of skies",
        per_task=GRID_SKIES_PER_TASK,
    )
    places = NullSkies(statistic.instrument, seed, f"coverage {about.name}").each_block(
        lambda skies: _at_random(statistic, skies),
        settings.coverage_skies,
        key=f"coverage-{about.name}",
        label=f"Coverage, {about.name}: batches of skies",
    )
    return Recovery(
        amplitude_name=statistic.amplitudes.name,
        amplitudes=amplitudes,
        size_name=statistic.sizes.name,
        sizes=sizes,
        values=about.sign * np.array(values),
        threshold=detection_threshold(about.sign * null_values, settings.false_alarm),
        places={name: np.array([each[name] for each in places]) for name in places[0]},
    )


def _on_the_grid(
    statistic: InjectableStatistic, sky: NullSky, amplitudes: Real, sizes: Real
) -> Real:
    """[size, amplitude]: the statistic, with one signal of each size planted in this sky."""
    maps = [statistic.signal(sky.cmb, size, sky.rng).pixels for size in sizes]
    rows = []
    for signal in as_block([SignalView(sky.instrument, each, amplitudes.max()) for each in maps]):
        planted = [PlantedView(sky, signal, amplitude) for amplitude in amplitudes]
        rows.append(statistic.measure_block(planted)[:, 0])
    return np.array(rows)


def _at_random(
    statistic: InjectableStatistic, skies: Sequence[NullSky]
) -> Iterator[dict[str, float]]:
    """For each sky, where a random truth lies in its posterior."""
    truths = []
    views = []
    for sky in skies:
        amplitude, size = statistic.draw_truth(sky.rng)
        signal = statistic.signal(sky.cmb, size, sky.rng)
        truths.append((signal, amplitude))
        views.append(SignalView(sky.instrument, signal.pixels, largest=amplitude))

    for sky, view, (signal, amplitude) in zip(skies, as_block(views), truths, strict=True):
        yield statistic.places(PlantedView(sky, view, amplitude), signal, amplitude)
