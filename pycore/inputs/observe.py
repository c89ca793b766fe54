"""The `sky` section with the analyses' keys for planting anomalies, and the sky that it gives."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import create_model

from pycore.analyses import ANALYSES
from pycore.errors import InputError
from pycore.inputs.load import load_sky
from pycore.inputs.settings import Count, Settings
from pycore.inputs.sky_section import SimulationSettings, SkySettings
from pycore.sky.observation import Observation

PLANTINGS = [analysis.planting for analysis in ANALYSES.values() if analysis.planting]
_KEYS: dict[str, Any] = {each.key: (each.annotation, each.default) for each in PLANTINGS}
PlantedSimulation = create_model(
    "PlantedSimulation", __base__=SimulationSettings, __module__=__name__, **_KEYS
)


class SkySection(SkySettings):
    """The config's own sky, whose simulation may hold anomalies."""

    simulate: PlantedSimulation | None = None


class _Seed(Settings):
    """Checks a script's seed as a config's is checked."""

    seed: Count = 0


def observe(sky: SkySettings, seed: int) -> tuple[Observation, str]:
    """The observation, with a simulation's anomalies in it, and where its map came from."""
    observation, origin = load_sky(sky, seed=seed)
    for planting in sorted(PLANTINGS, key=lambda each: each.stage):
        if wanted := getattr(sky.simulate, planting.key, None):
            observation = planting.plant(observation, wanted, seed)
    return observation, origin


def read_sky(map: str | Path | None = None, *, seed: int = 0, **keys: Any) -> Observation:
    """Read a map with its mask, beam, noise and spectrum, exactly as a config's `sky` section does.

    Parameters
    ----------
    map : str or Path, optional
        A HEALPix FITS file. Leave it out only to give `simulate`.
    seed : int, default 0
        For a simulated sky.
    **keys
        The other keys of the `sky` section, with a dict for each that holds keys of its own.
        `beam` and `noise` are needed. `pycore.SkySettings` explains them all, with their units.
        Paths are relative to the working directory.

    Returns
    -------
    Observation
        In µK and RING order, whatever the files' units and orderings.

    Raises
    ------
    InputError
        If a key or a file cannot be used.

    Examples
    --------
    >>> sky = pycore.read_sky(
    ...     "smica.fits", mask="mask.fits", beam={"fwhm_arcmin": 60}, noise={"rms_uK": 2}
    ... )
    """
    given = {"map": map, **keys}
    for key, value in given.items():
        if isinstance(value, np.ndarray):
            raise InputError(f"{key}: read_sky reads files; give arrays to Observation.from_arrays")
    section = SkySection.model_validate(given)
    observation, _ = observe(section, _Seed(seed=seed).seed)
    return observation
