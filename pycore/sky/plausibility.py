"""A guard against a map in another unit than the one stated."""

import numpy as np

from pycore.errors import InputError
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation

RMS_FACTOR = 10.0
SAMPLE_PIXELS = 50_000


def require_plausible_level(observation: Observation) -> None:
    kept = np.flatnonzero(observation.mask)
    kept = kept[:: max(1, kept.size // SAMPLE_PIXELS)]
    modes = np.c_[np.ones(kept.size), pixel_directions(observation.nside, kept)]
    weights = (observation.signal_variance + observation.white_variance[kept]) ** -0.5
    modes, values = modes * weights[:, None], observation.data[kept] * weights
    ratio = np.sqrt(np.mean((values - modes @ np.linalg.lstsq(modes, values)[0]) ** 2))
    if not 1 / RMS_FACTOR < ratio < RMS_FACTOR:
        raise InputError(
            f"outside the mask the map's rms is {ratio:.2g} times what the spectrum, beam and noise predict: "
            "check its unit (sky.unit), and that bright foregrounds are masked"
        )
