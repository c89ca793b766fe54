"""What each part of a robustness study costs, over the plain work that it replaces."""

import tempfile
from pathlib import Path
from typing import Any, ClassVar

import healpy
import numpy as np

import pycore
from pycore import calibration, dipole
from pycore.sky.windows import gaussian_beam
from pycore.sky.workspace import forget_workspaces

from .launch import Sections, measure_run
from .skies import LIKE_THE_COMMON_MASK, NSIDE, SEED, SMOOTHED, masked, smica
from .timing import Figures, best_seconds, seconds

ROUNDS = 2
FWHM_ARCMIN = SMOOTHED["beam"]["fwhm_arcmin"]
# The red noise is this flat N_ℓ in µK², doubled at the knee, and smoothed with the map.
NOISE_UK2 = 0.02
KNEE_MULTIPOLE = 30
TEMPLATES = 3
SIMULATIONS = 200
SCAN_LMAX = 256

ANALYSES: dict[str, Sections] = {
    "sources": {"sources": {}},
    "step": {"dipole": {}},
    "bianchi": {"bianchi": {"vary_amplitude": False}},
}


def _simulated() -> dict[str, Any]:
    return masked({**SMOOTHED, "simulate": {"nside": NSIDE}})


def _red_noise_file(folder: Path) -> str:
    ell = np.arange(2, 3 * NSIDE)
    beam = gaussian_beam(FWHM_ARCMIN, ell[-1])[ell]
    spectrum = NOISE_UK2 * (1 + (KNEE_MULTIPOLE / ell) ** 2) * beam**2
    path = str(folder / "noise.txt")
    np.savetxt(path, np.c_[ell, spectrum])
    return path


def _template_files(folder: Path) -> list[str]:
    """Each is a patchy band along the Galactic plane."""
    blank = np.zeros(12 * NSIDE**2)
    patches = pycore.Observation.from_arrays(blank, fwhm_arcmin=2 * FWHM_ARCMIN, noise_rms_uK=0.01)
    heights = healpy.pix2vec(NSIDE, np.arange(blank.size))[2]
    band = 1 / (np.sin(np.radians(LIKE_THE_COMMON_MASK["galactic_cut_deg"])) ** 2 + heights**2)

    paths = [str(folder / f"template-{index}.fits") for index in range(TEMPLATES)]
    for index, path in enumerate(paths):
        pixels = pycore.simulate(patches, seed=SEED + 1 + index).data
        healpy.write_map(path, band * np.exp(pixels / pixels.std() / 2), dtype=float)
    return paths


class CorrelatedNoise:
    """Whole runs with red noise and three templates, over the same with white noise alone."""

    timeout = 3600
    params: ClassVar = list(ANALYSES)
    param_names: ClassVar = ["work"]

    def setup_cache(self) -> dict[str, Figures]:
        with tempfile.TemporaryDirectory() as name:
            white = _simulated()
            red = white | {
                "noise": white["noise"] | {"spectrum": _red_noise_file(Path(name))},
                "marginalise": _template_files(Path(name)),
            }
            return {
                work: {
                    "white": measure_run({"sky": white, **sections})["seconds"],
                    "red": measure_run({"sky": red, **sections})["seconds"],
                }
                for work, sections in ANALYSES.items()
            }

    def track_seconds(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["red"]

    def track_over_white(self, measured: dict[str, Figures], work: str) -> float:
        return measured[work]["red"] / measured[work]["white"]


def _calibrate(settings: dipole.DipoleSettings, **options: Any) -> None:
    """From the map's file on, with no work left from an earlier call."""
    forget_workspaces()
    sky = pycore.read_sky(**smica(), seed=SEED)
    calibration.calibrate(sky, dipole=settings, seed=SEED, **options)


class OwnSimulations:
    """The modulation's calibration on files of skies, over that on pycore's and the reading."""

    timeout = 3600

    def setup_cache(self) -> Figures:
        sky = pycore.read_sky(**smica(), seed=SEED)
        seen = pycore.Observation.from_arrays(
            np.zeros(sky.data.size), fwhm_arcmin=FWHM_ARCMIN, noise_rms_uK=0.01
        )
        settings = dipole.DipoleSettings(spectrum="fixed")
        with tempfile.TemporaryDirectory() as name:
            paths = [f"{name}/sky-{index}.fits" for index in range(SIMULATIONS)]
            for index, path in enumerate(paths):
                pixels = pycore.simulate(seen, seed=SEED + 1 + index).data
                healpy.write_map(path, pixels, dtype=np.float32, column_units="uK")
            return best_seconds(
                ROUNDS,
                ours=lambda: _calibrate(settings),
                users=lambda: _calibrate(settings, simulations=paths),
                reading=lambda: [healpy.read_map(path).size for path in paths],
            )

    def track_seconds(self, figures: Figures) -> float:
        return figures["users"]

    def track_over_ours_and_reading(self, figures: Figures) -> float:
        return figures["users"] / (figures["ours"] + figures["reading"])


class Scan:
    """The calibration of a scan, and its bands, over that of its highest lmax alone."""

    timeout = 3600

    def setup_cache(self) -> Figures:
        alone = dipole.DipoleSettings(lmax=SCAN_LMAX)
        scan = dipole.DipoleSettings(scan={"lmax": SCAN_LMAX})
        figures = best_seconds(
            ROUNDS, alone=lambda: _calibrate(alone), scan=lambda: _calibrate(scan)
        )
        forget_workspaces()
        sky = pycore.read_sky(**smica(), seed=SEED)
        figures["bands"] = seconds(lambda: dipole.measure_bands(sky, scan, seed=SEED))
        return figures

    def track_seconds(self, figures: Figures) -> float:
        return figures["scan"]

    def track_over_highest_lmax(self, figures: Figures) -> float:
        return figures["scan"] / figures["alone"]

    def track_bands_over_highest_lmax(self, figures: Figures) -> float:
        return figures["bands"] / figures["alone"]
