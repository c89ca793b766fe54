"""Signals planted in isotropic skies: the fraction detected, and the intervals' coverage."""

import numpy as np

from pycore.arrays import Real
from pycore.calibration.p_values import detection_threshold
from pycore.calibration.results import Recovery
from pycore.calibration.settings import InjectionSettings, PlantedRange
from pycore.contract import InjectableStatistic
from pycore.runtime.identity import fingerprint
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.view import PlantedView, SignalView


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
        label=f"Injection, {about.name}: skies",
    )
    places = NullSkies(statistic.instrument, seed, f"coverage {about.name}").each(
        lambda sky: _at_random(statistic, sky),
        settings.coverage_skies,
        key=f"coverage-{about.name}",
        label=f"Coverage, {about.name}: skies",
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
    rows = []
    for size in sizes:
        signal = statistic.signal(sky.cmb, size, sky.rng)
        unit = SignalView(sky.instrument, signal.pixels, largest=amplitudes.max())
        planted = [PlantedView(sky, unit, amplitude) for amplitude in amplitudes]
        rows.append([statistic.measure(each)[0] for each in planted])
    return np.array(rows)


def _at_random(statistic: InjectableStatistic, sky: NullSky) -> dict[str, float]:
    """Where a random truth lies in its posterior."""
    amplitude, size = statistic.draw_truth(sky.rng)
    signal = statistic.signal(sky.cmb, size, sky.rng)
    unit = SignalView(sky.instrument, signal.pixels, largest=amplitude)
    return statistic.places(PlantedView(sky, unit, amplitude), signal, amplitude)
