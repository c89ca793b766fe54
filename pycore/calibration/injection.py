"""Signals planted in isotropic skies: the share that is detected, and the coverage of the intervals."""

import hashlib

import numpy as np

from pycore.arrays import Complex, Real
from pycore.calibration.p_values import detection_threshold
from pycore.calibration.probe import Probe, Signal
from pycore.calibration.results import Recovery
from pycore.config.calibration import InjectionSettings, PlantedRange
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.streams import stream
from pycore.sky.null_skies import filter_null_sky
from pycore.sky.simulate import draw_sky

# In σ. A signal's error lies along the signal itself, so it needs a tighter solve than a null sky does.
SIGNAL_ACCURACY = 0.03


def recover(probe: Probe, null_values: Real, settings: InjectionSettings, seed: int) -> Recovery:
    """C⁻¹ is linear, so one solve for each planted signal serves all its amplitudes. Every MPI rank calls it."""
    name, inverse = probe.descriptions[0].name, probe.inverse
    wanted: PlantedRange = getattr(settings, probe.descriptions[0].analysis)
    amplitudes, sizes = (
        np.array(wanted.amplitudes or probe.amplitudes.default),
        np.array(wanted.sizes or probe.sizes.default),
    )
    grid_key = hashlib.sha256(f"{amplitudes.tolist()} {sizes.tolist()}".encode()).hexdigest()[:12]

    def background(rng: np.random.Generator) -> tuple[Complex, Complex]:
        pixels, cmb = draw_sky(inverse.observation, rng)
        return filter_null_sky(inverse, pixels), cmb

    def per_amplitude(signal: Signal, largest: float) -> Complex:
        return inverse.filter(largest * signal.pixels, accuracy=SIGNAL_ACCURACY) / largest

    def on_the_grid(index: int) -> Real:
        sky, cmb = background(rng := stream(seed, f"injection {name}", index))
        units = (per_amplitude(probe.signal(cmb, size, rng), amplitudes.max()) for size in sizes)
        return np.array([[probe.measure(sky + amplitude * unit)[0] for amplitude in amplitudes] for unit in units])

    def at_random(index: int) -> dict[str, float]:
        sky, cmb = background(rng := stream(seed, f"coverage {name}", index))
        amplitude, size = probe.draw_truth(rng)
        signal = probe.signal(cmb, size, rng)
        return probe.places(sky + amplitude * per_amplitude(signal, amplitude), signal, amplitude)

    values = ranks.map_tasks(
        lambda index: remembered(f"injection-{name}-{grid_key}-{index}", lambda: on_the_grid(index)),
        range(settings.skies),
        label=f"Injection, {name}: skies",
    )
    places = ranks.map_tasks(
        lambda index: remembered(f"coverage-{name}-{index}", lambda: at_random(index)),
        range(settings.coverage_skies),
        label=f"Coverage, {name}: skies",
    )
    return Recovery(
        probe.amplitudes.name,
        amplitudes,
        probe.sizes.name,
        sizes,
        np.array(values),
        detection_threshold(null_values, settings.false_alarm),
        {parameter: np.array([each[parameter] for each in places]) for parameter in places[0]},
    )
