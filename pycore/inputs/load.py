"""From the `sky` section to an Observation."""

from pathlib import Path

import numpy as np

from pycore.arrays import Flags, Real
from pycore.inputs.beside_map import read_masks, read_noise_variance, read_templates
from pycore.inputs.noise_spectra import read_noise_spectrum
from pycore.inputs.sky_maps import SkyMap, read_sky_map
from pycore.inputs.sky_section import SimulationSettings, SkySettings
from pycore.inputs.table_files import read_beam, read_spectrum
from pycore.sky.observation import Observation
from pycore.sky.simulate import galactic_mask, scan_variance, simulate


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
    masks = read_masks(sky, sky_map.frame)
    variance = read_noise_variance(sky, sky_map)

    if simulation is not None:
        masks.append(_simulated_mask(simulation, seed))
        if variance is not None and simulation.noise_contrast != 1:
            variance = variance * scan_variance(
                simulation.nside, contrast=simulation.noise_contrast
            )

    smoothed = sky.noise.smoothed
    observation = Observation.from_arrays(
        sky_map.data_uK,
        fwhm_arcmin=sky.beam.fwhm_arcmin,
        beam=None if sky.beam.file is None else read_beam(sky.beam.file, sky.beam.field),
        noise_variance_uK2=variance,
        noise_spectrum_uK2=_noise_spectrum(sky),
        smoothed_noise_cl_uK2=smoothed.cl_uK2 if smoothed else None,
        native_fwhm_arcmin=smoothed.native_fwhm_arcmin if smoothed else 0.0,
        mask=masks or None,
        marginalise=read_templates(sky, sky_map),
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


def _noise_spectrum(sky: SkySettings) -> Real | None:
    if sky.noise.spectrum is None:
        return None
    return read_noise_spectrum(sky.noise.spectrum, sky.noise.spectrum_field)
