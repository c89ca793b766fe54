"""From the `sky` section to an Observation."""

from pathlib import Path

import numpy as np

from pycore.arrays import Flags, Real
from pycore.errors import InputError, reading
from pycore.inputs.map_files import MapColumn, read_column
from pycore.inputs.noise_files import HITS_COLUMNS, VARIANCE_COLUMNS, noise_map_variance
from pycore.inputs.sky_maps import SkyMap, read_sky_map
from pycore.inputs.sky_section import SimulationSettings, SkySettings
from pycore.inputs.table_files import read_beam, read_spectrum
from pycore.sky.masks import keep_flags, resample_mask, rotate_mask
from pycore.sky.noise_forms import pixel_variance, require_nside_of_map
from pycore.sky.observation import Observation
from pycore.sky.simulate import galactic_mask, scan_variance, simulate
from pycore.sky.spellings import Frame, frame_named

MASK_COLUMNS = ("TMASK", "MASK")
# Archives use these for a mask too, but in the map's own file they hold the map and its hits.
MASK_FILE_COLUMNS = (*MASK_COLUMNS, "TEMPERATURE", "I_STOKES", "N_OBS")


def load_sky(sky: SkySettings, *, seed: int) -> tuple[Observation, str]:
    """The map, read or simulated, and a line that says where it came from.

    No anomaly is planted here, since the analyses that define them use this function.
    """
    simulation = sky.simulate
    if simulation is None:
        assert sky.map is not None
        sky_map = read_sky_map(sky.map, sky)
    else:
        sky_map = _blank_map(simulation, seed)
    mask = None if sky.mask is None else _read_mask(sky.mask, sky, sky_map.frame)
    variance = _noise_variance(sky, sky_map)

    if simulation is not None:
        cut = _simulated_mask(simulation, seed)
        mask = cut if mask is None else cut & resample_mask(mask, simulation.nside)
        if simulation.noise_contrast != 1:
            variance = variance * scan_variance(
                simulation.nside, contrast=simulation.noise_contrast
            )

    observation = Observation.from_arrays(
        sky_map.data_uK,
        fwhm_arcmin=sky.beam.fwhm_arcmin,
        beam=None if sky.beam.file is None else read_beam(sky.beam.file, sky.beam.field),
        noise_variance_uK2=variance,
        mask=mask,
        spectrum=_spectrum(sky),
        pixel_window=sky.pixel_window,
        frame=sky_map.frame,
        check_power=sky.check_power,
        check_noise=sky.check_noise,
    )
    if simulation is not None:
        observation = simulate(observation, seed=seed)
    return observation, sky_map.origin


def _blank_map(simulation: SimulationSettings, seed: int) -> SkyMap:
    blank = np.zeros(12 * simulation.nside**2)
    return SkyMap(blank, "galactic", was_in_uK=True, origin=f"simulated with seed {seed}")


def _simulated_mask(simulation: SimulationSettings, seed: int) -> Flags:
    return galactic_mask(
        simulation.nside,
        cut_deg=simulation.galactic_cut_deg,
        holes=simulation.holes,
        hole_radius_deg=simulation.hole_radius_deg,
        seed=seed,
    )


def _spectrum(sky: SkySettings) -> Real | str:
    if isinstance(sky.spectrum, Path):
        return read_spectrum(sky.spectrum, sky.spectrum_field)
    return sky.spectrum


def _read_beside_map(
    path: Path, sky: SkySettings, field: int | str | None, key: str, usual_names: tuple[str, ...]
) -> MapColumn:
    """sky.ordering overrides the map's own header. In another file it only serves a silent one."""
    return read_column(
        path,
        field,
        key=key,
        usual_names=usual_names,
        ordering=sky.ordering if path == sky.map else None,
        fallback_ordering=sky.ordering,
    )


def _read_mask(path: Path, sky: SkySettings, frame: Frame) -> Flags:
    """In the map's frame, and at its own Nside."""
    with reading(path, "the mask"):
        in_map_file = path == sky.map
        usual_names = MASK_COLUMNS if in_map_file else MASK_FILE_COLUMNS
        column = _read_beside_map(path, sky, sky.mask_field, "sky.mask_field", usual_names)

        own_frame = sky.mask_frame or (frame if in_map_file else column.frame("sky.mask_frame"))
        # Most masks come from archives, and are Galactic whatever the map is.
        if own_frame is None and frame != "galactic":
            raise InputError(
                f"its header names no frame, and the map is {frame}; "
                "set sky.mask_frame to the mask's own"
            )
        return rotate_mask(keep_flags(column.values), own_frame or frame, frame)


def _noise_variance(sky: SkySettings, sky_map: SkyMap) -> Real:
    """µK² in each pixel, or one number for all."""
    noise = sky.noise
    npix = sky_map.data_uK.size
    path = noise.hits_map or noise.variance_map
    if path is None:
        return pixel_variance(npix, rms=noise.rms_uK, cl=noise.cl_uK2, variance=None)

    with reading(path, "the noise map"):
        usual_names = HITS_COLUMNS if noise.hits_map else VARIANCE_COLUMNS
        column = _read_beside_map(path, sky, noise.field, "sky.noise.field", usual_names)
        require_nside_of_map(column.values, npix)
        if path != sky.map:
            _require_frame_of_map(column, sky_map.frame, sky.frame)
        return noise_map_variance(column, noise, map_is_uK=sky_map.was_in_uK)


def _require_frame_of_map(column: MapColumn, frame: Frame, given: Frame | None) -> None:
    """A noise map is made with its map, so sky.frame stands in for a header that does not say."""
    own_frame = frame_named(column.frame_cards) or given or column.frame("sky.frame")
    if own_frame is None and frame != "galactic":
        raise InputError(
            f"its header names no frame, and the map is {frame}; "
            f"if both are, set sky.frame: {frame}"
        )
    if own_frame not in (None, frame):
        raise InputError(f"it is in the {own_frame} frame, and the map in the {frame}: rotate it")
