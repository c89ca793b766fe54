"""From the `sky` section to an Observation."""

from pathlib import Path
from typing import Any

import numpy as np

from pycore.arrays import Flags, Real
from pycore.config.sky import SkySettings
from pycore.errors import InputError, reading
from pycore.sky.map_files import MapColumn, read_column
from pycore.sky.masks import keep_flags, resample_mask, rotate_mask
from pycore.sky.observation import Frame, Observation
from pycore.sky.simulate import galactic_mask, scan_variance, simulate
from pycore.sky.table_files import read_beam, read_spectrum
from pycore.sky.units import microkelvin_per


def load_observation(sky: SkySettings, *, seed: int) -> Observation:
    return read_sky(sky, seed=seed)[0]


def read_sky(sky: SkySettings, *, seed: int) -> tuple[Observation, str]:
    """Read or simulate the map, and say which. Anomalies are not planted here: this package does not know them."""
    plan, frame = sky.simulate, sky.frame or "galactic"
    if plan is not None:
        data, factor, origin = np.zeros(12 * plan.nside**2), 1.0, f"simulated with seed {seed}"
    else:
        assert sky.map is not None
        with reading(sky.map, "the map"):
            column = read_column(sky.map, sky.field, ordering=sky.ordering)
            factor = _temperature_factor(column, sky.unit)
        data, frame = column.values, sky.frame or column.frame or "galactic"
        data *= factor
        origin = f"{sky.map}, column {column.name}, in {sky.unit or column.unit}, {column.ordering}"
        origin += "" if sky.frame or column.frame else "; its header names no frame"

    mask = None if sky.mask is None else _read_mask(sky.mask, sky, frame)
    variance = _noise_variance(sky, frame, data.size, map_is_uK=factor == 1.0)
    if plan is not None:
        cut = galactic_mask(
            plan.nside, cut_deg=plan.galactic_cut_deg, holes=plan.holes, hole_radius_deg=plan.hole_radius_deg, seed=seed
        )
        mask = cut if mask is None else cut & resample_mask(mask, plan.nside)
        if plan.noise_contrast != 1:
            variance = variance * scan_variance(plan.nside, contrast=plan.noise_contrast)
    observation = Observation.from_arrays(
        data,
        fwhm_arcmin=sky.beam.fwhm_arcmin,
        beam=None if sky.beam.file is None else read_beam(sky.beam.file),
        noise_variance_uK2=variance,
        mask=mask,
        spectrum=read_spectrum(sky.spectrum) if isinstance(sky.spectrum, Path) else sky.spectrum,
        pixel_window=sky.pixel_window,
        frame=frame,
        check_power=sky.check_power,
    )
    return observation if plan is None else simulate(observation, seed=seed), origin


def _temperature_factor(column: MapColumn, unit: str | None) -> float:
    if column.is_polarisation:
        raise InputError(f"column {column.name} is polarisation, not temperature")
    factor = microkelvin_per(unit or column.unit)
    if factor is None:
        problem = (
            f"the unit {unit or column.unit!r} is not known" if unit or column.unit else "its header gives no unit"
        )
        raise InputError(f"{problem}; set sky.unit to K, mK or uK")
    return factor


def _read_mask(path: Path, sky: SkySettings, frame: Frame) -> Flags:
    with reading(path, "the mask"):
        same_file = path == sky.map
        usual_names = ("TMASK",) if same_file else ("TMASK", "TEMPERATURE", "I_STOKES", "N_OBS")
        column = read_column(path, sky.mask_field, usual_names=usual_names, **_ordering(path, sky))
        return rotate_mask(keep_flags(column.values), frame if same_file else column.frame or frame, frame)


def _ordering(path: Path, sky: SkySettings) -> dict[str, Any]:
    """sky.ordering overrides the map's header. For another file it only stands in for a silent one."""
    return {"ordering" if path == sky.map else "fallback_ordering": sky.ordering}


def _noise_variance(sky: SkySettings, frame: Frame, npix: int, *, map_is_uK: bool) -> Real | float:
    noise = sky.noise
    if noise.rms_uK is not None:
        return noise.rms_uK**2
    if noise.cl_uK2 is not None:
        return noise.cl_uK2 * npix / (4 * np.pi)
    path = noise.hits_map or noise.variance_map
    assert path is not None
    with reading(path, "the noise map"):
        usual_names = ("N_OBS", "HITS") if noise.hits_map else ("II_COV",)
        column = read_column(path, noise.field, usual_names=usual_names, **_ordering(path, sky))
        if column.values.size != npix:
            raise InputError(f"it has {column.values.size} pixels, and the map {npix}")
        if path != sky.map and column.frame not in (None, frame):
            raise InputError(f"it is in the {column.frame} frame, and the map in the {frame}")
        if noise.sigma0_uK is not None:
            with np.errstate(divide="ignore"):
                return noise.sigma0_uK**2 / column.values
        unit = noise.unit or column.unit or ("uK^2" if map_is_uK else "")
        if (factor := microkelvin_per(unit, squared=True)) is None:
            raise InputError(f"its unit, {unit!r}, is not a variance's; set sky.noise.unit to K^2, mK^2 or uK^2")
        return column.values * factor
