"""Whole runs of the command, from start-up to the last figure.

Each is a new process, so it shares no work with another. PYCORE_BENCH_WMAP_TT names WMAP's spectrum
file, for which a forecast otherwise stands in.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import healpy
import numpy as np

import pycore
from pycore.runtime.threads import usable_cores
from pycore.sky.spectrum import builtin_spectrum

from .skies import SEED, ilc, masked, smica
from .timing import Figures, seconds, yardstick_seconds

TIMEOUT_SECONDS = 7200

# Prints each rank's own peak memory in bytes, which the launcher's would hide.
MEASURED = """import resource, sys
{}
unit = 1 if sys.platform == "darwin" else 1024
peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
sys.stdout.write("\\npeak %d\\n" % peak)"""
WHOLE_COMMAND = "from pycore.run import main; main(sys.argv[1:])"
CALIBRATION_ALONE = """from pathlib import Path
from pycore.inputs.config import load_config
from pycore.job import Job
Job.load(load_config(Path(sys.argv[1]))).run("calibration")"""

LIKE_W_BAND = {
    "simulate": {"nside": 512, "noise_contrast": 5},
    "beam": {"fwhm_arcmin": 13.2},
    "noise": {"cl_uK2": 0.02},
    "spectrum": "wmap7",
}
LIKE_PLANCK = {"beam": {"fwhm_arcmin": 5}, "noise": {"cl_uK2": 1.5e-4}}

# The stand-in for WMAP's spectrum has cosmic variance, and white noise behind a Gaussian beam.
WMAP_LMAX = 1200
WMAP_NOISE_UK2 = 0.005
WMAP_BEAM_MULTIPOLE = 550
WMAP_F_SKY = 0.7


def measure_run(
    rank_count: int | None = None,
    program: str = WHOLE_COMMAND,
    *,
    threads: int | None = None,
    **sections: Any,
) -> Figures:
    """Run a config of these sections, with an empty cache and by default a rank on each core."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "config.yaml"
        config.write_text(json.dumps({"output": "out", "seed": SEED, **sections}))

        launcher = ["mpirun", "-n", str(rank_count or len(usable_cores()))]
        command = [*launcher, sys.executable, "-c", MEASURED.format(program), str(config)]
        environment = os.environ | {"PYCORE_CACHE": folder}
        if threads is not None:
            environment["OMP_NUM_THREADS"] = str(threads)

        log = Path(folder) / "log"
        with log.open("w") as output:
            elapsed = seconds(
                lambda: subprocess.run(command, check=True, stdout=output, env=environment)
            )
        lines = log.read_text().splitlines()

    peak_bytes = max(int(line.split()[1]) for line in lines if line.startswith("peak"))
    return {"seconds": elapsed, "yardstick": yardstick_seconds(), "gigabytes": peak_bytes / 1e9}


class _WholeRun:
    timeout = TIMEOUT_SECONDS

    def track_seconds(self, measured: Figures) -> float:
        return measured["seconds"]

    def track_yardsticks(self, measured: Figures) -> float:
        return measured["seconds"] / measured["yardstick"]

    def track_peak_gigabytes(self, measured: Figures) -> float:
        return measured["gigabytes"]


class BlindSearch(_WholeRun):
    """Both source models, on a sky like WMAP's W band."""

    def setup_cache(self) -> Figures:
        return measure_run(sky=masked(LIKE_W_BAND), sources={})


class DipoleStep(_WholeRun):
    """A step to ℓ = 64 on SMICA."""

    def setup_cache(self) -> Figures:
        dipole = {"model": "step", "lmax": 64, "target_ess": 1000}
        return measure_run(sky=smica(), dipole=dipole)


class DipolePowerLaw(_WholeRun):
    """A power law to ℓ = 256 on SMICA."""

    def setup_cache(self) -> Figures:
        dipole = {"model": "power_law", "lmax": 256, "target_ess": 400}
        return measure_run(sky=smica(), dipole=dipole)


class BianchiFullSky(_WholeRun):
    """Both hands at a fixed spectrum, on the ILC."""

    def setup_cache(self) -> Figures:
        return measure_run(sky=ilc(), bianchi={"vary_amplitude": False})


class BianchiMasked(_WholeRun):
    """Both hands at a fixed spectrum, on SMICA with its mask."""

    def setup_cache(self) -> Figures:
        return measure_run(sky=smica(), bianchi={"vary_amplitude": False})


class BianchiTable(_WholeRun):
    """All nine models on the ILC, with WMAP's high multipoles."""

    def setup_cache(self) -> Figures:
        with tempfile.NamedTemporaryFile("w") as stand_in:
            _write_wmap_forecast(stand_in.name)
            high_l = {"wmap": os.environ.get("PYCORE_BENCH_WMAP_TT", stand_in.name)}
            return measure_run(sky=ilc(), bianchi={"model": "all", "high_l": high_l})


class Calibration:
    """200 null skies through all three analyses, and their shared work, on ranks of one thread."""

    timeout = TIMEOUT_SECONDS

    def setup_cache(self) -> dict[int, Figures]:
        sections: dict[str, Any] = {
            "sky": smica(),
            "sources": {},
            "dipole": {"model": "step", "lmax": 64, "spectrum": "fixed"},
            "bianchi": {"vary_amplitude": False},
            "calibrate": {"skies": 200},
        }
        return {
            count: measure_run(count, CALIBRATION_ALONE, threads=1, **sections) for count in (1, 2)
        }

    def track_yardsticks_on_two_ranks(self, measured: dict[int, Figures]) -> float:
        return measured[2]["seconds"] / measured[2]["yardstick"]

    def track_speed_up_from_one_rank(self, measured: dict[int, Figures]) -> float:
        return measured[1]["seconds"] / measured[2]["seconds"]


class Scaling:
    """All three analyses of a masked sky like Planck's, on one rank, from its file on."""

    timeout = TIMEOUT_SECONDS
    params = (128, 512, 2048)

    def setup_cache(self) -> dict[int, Figures]:
        return {nside: _measure_planck_run(nside) for nside in self.params}

    def track_seconds(self, measured: dict[int, Figures], nside: int) -> float:
        return measured[nside]["seconds"]

    def track_peak_gigabytes(self, measured: dict[int, Figures], nside: int) -> float:
        return measured[nside]["gigabytes"]


def _write_wmap_forecast(path: str) -> None:
    """Columns of ℓ, D_ℓ and its error, in µK²."""
    ell = np.arange(2, WMAP_LMAX + 1)
    spectrum = builtin_spectrum("wmap9")[ell]
    noise = WMAP_NOISE_UK2 * np.exp((ell / WMAP_BEAM_MULTIPOLE) ** 2)
    errors = (spectrum + noise) / np.sqrt(WMAP_F_SKY * ell)

    to_dl = ell * (ell + 1) / (2 * np.pi)
    np.savetxt(path, np.c_[ell, to_dl * spectrum, to_dl * errors])


def _measure_planck_run(nside: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "map.fits")
        _write_planck_map(path, nside)
        sky = {**LIKE_PLANCK, "map": path, "mask": path}
        return measure_run(1, sky=sky, sources={}, dipole={"target_ess": 400}, bianchi={})


def _write_planck_map(path: str, nside: int) -> None:
    """As Planck's files are: NESTED, in kelvin and single precision, with the mask as a column."""
    keys = masked({**LIKE_PLANCK, "simulate": {"nside": nside}})
    sky = pycore.read_sky(**keys, seed=SEED)
    columns = [sky.data / 1e6, sky.mask]
    nested = [healpy.reorder(column.astype(np.float32), r2n=True) for column in columns]
    healpy.write_map(
        path, nested, nest=True, column_names=["I_STOKES", "TMASK"], column_units=["K_CMB", ""]
    )
