"""From the `sky` section to an Observation."""

from pathlib import Path
from typing import Any

import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError, reading
from pycore.inputs.map_files import MapColumn, read_column
from pycore.inputs.noise_files import HITS_COLUMNS, VARIANCE_COLUMNS, noise_map_variance
from pycore.inputs.sky_section import SkySettings
from pycore.inputs.table_files import read_beam, read_spectrum
from pycore.inputs.units import parse_unit
from pycore.sky.masks import keep_flags, resample_mask, rotate_mask
from pycore.sky.noise_forms import pixel_variance, require_nside_of_map
from pycore.sky.observation import Observation
from pycore.sky.simulate import galactic_mask, scan_variance, simulate
from pycore.sky.spellings import Frame, frame_named


def load_sky(sky: SkySettings, *, seed: int) -> tuple[Observation, str]:
    """Read or simulate the map, and say which. Anomalies are not planted here: this package does not know them."""
    plan, frame = sky.simulate, sky.frame or "galactic"
    if plan is not None:
        data, factor, origin = np.zeros(12 * plan.nside**2), 1.0, f"simulated with seed {seed}"
    else:
        assert sky.map is not None
        with reading(sky.map, "the map"):
            column = read_column(sky.map, sky.field, ordering=sky.ordering)
            factor = _temperature_factor(column, sky.unit)
            frame = sky.frame or column.frame("sky.frame") or "galactic"
        data = column.values
        data *= factor
        origin = f"{sky.map}, column {column.name}, in {sky.unit or column.unit}, {column.ordering}"
        origin += "" if sky.frame or column.frame_cards else "; its header names no frame"

    mask = None if sky.mask is None else _read_mask(sky.mask, sky, frame)
    variance = _noise_variance(sky, frame, data.size, map_is_uK=factor == 1.0)
    if plan is not None:
        cut = galactic_mask(
            plan.nside,
            cut_deg=plan.galactic_cut_deg,
            holes=plan.holes,
            hole_radius_deg=plan.hole_radius_deg,
            seed=seed,
        )
        mask = cut if mask is None else cut & resample_mask(mask, plan.nside)
        if plan.noise_contrast != 1:
            variance *= scan_variance(plan.nside, contrast=plan.noise_contrast)
    observation = Observation.from_arrays(
        data,
        fwhm_arcmin=sky.beam.fwhm_arcmin,
        beam=None if sky.beam.file is None else read_beam(sky.beam.file, sky.beam.field),
        noise_variance_uK2=variance,
        mask=mask,
        spectrum=read_spectrum(sky.spectrum, sky.spectrum_field)
        if isinstance(sky.spectrum, Path)
        else sky.spectrum,
        pixel_window=sky.pixel_window,
        frame=frame,
        check_power=sky.check_power,
        check_noise=sky.check_noise,
    )
    return observation if plan is None else simulate(observation, seed=seed), origin


def _temperature_factor(column: MapColumn, given: str | None) -> float:
    if column.is_polarisation:
        raise InputError(f"column {column.name} is polarisation, not temperature")
    text = given or column.unit
    unit = parse_unit(text)
    if unit is None:
        problem = f"the unit {text!r} is not known" if text else "its header gives no unit"
        raise InputError(
            f"{problem}; set sky.unit to K, mK or uK, or to dT/T if the map is dimensionless"
        )
    if unit.power != 1:
        raise InputError(
            f"column {column.name} is in {text!r}, which is no temperature; choose another with sky.field"
        )
    return unit.microkelvin


def _read_mask(path: Path, sky: SkySettings, frame: Frame) -> Flags:
    with reading(path, "the mask"):
        same_file = path == sky.map
        usual_names = (
            ("TMASK", "MASK")
            if same_file
            else ("TMASK", "MASK", "TEMPERATURE", "I_STOKES", "N_OBS")
        )
        column = read_column(
            path,
            sky.mask_field,
            key="sky.mask_field",
            usual_names=usual_names,
            **_ordering(path, sky),
        )
        own_frame = sky.mask_frame or (frame if same_file else column.frame("sky.mask_frame"))
        # Most masks come from archives, and are Galactic whatever the map is.
        if own_frame is None and frame != "galactic":
            raise InputError(
                f"its header names no frame, and the map is {frame}; set sky.mask_frame to the mask's own"
            )
        return rotate_mask(keep_flags(column.values), own_frame or frame, frame)


def _ordering(path: Path, sky: SkySettings) -> dict[str, Any]:
    """sky.ordering overrides the map's header. For another file it only stands in for a silent one."""
    return {"ordering" if path == sky.map else "fallback_ordering": sky.ordering}


def _noise_variance(sky: SkySettings, frame: Frame, npix: int, *, map_is_uK: bool) -> Real:
    noise = sky.noise
    if (path := noise.hits_map or noise.variance_map) is None:
        return pixel_variance(npix, rms=noise.rms_uK, cl=noise.cl_uK2, variance=None)
    with reading(path, "the noise map"):
        usual_names = HITS_COLUMNS if noise.hits_map else VARIANCE_COLUMNS
        column = read_column(
            path,
            noise.field,
            key="sky.noise.field",
            usual_names=usual_names,
            **_ordering(path, sky),
        )
        require_nside_of_map(column.values, npix)
        if path != sky.map:
            _require_frame_of_map(column, frame, sky.frame)
        return noise_map_variance(column, noise, map_is_uK=map_is_uK)


def _require_frame_of_map(column: MapColumn, frame: Frame, given: Frame | None) -> None:
    """A noise map is made with its map, so sky.frame stands in for a header that does not say."""
    own_frame = frame_named(column.frame_cards) or given or column.frame("sky.frame")
    if own_frame is None and frame != "galactic":
        raise InputError(
            f"its header names no frame, and the map is {frame}; if both are, set sky.frame: {frame}"
        )
    if own_frame not in (None, frame):
        raise InputError(f"it is in the {own_frame} frame, and the map in the {frame}: rotate it")
