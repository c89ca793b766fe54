"""Whole runs of the command, from start-up to the last figure.

PYCORE_BENCH_MASK and PYCORE_BENCH_MAP name the Planck common mask, and SMICA in µK at Nside 128 and 60′. Without them,
a simulated mask and sky stand in. So they do for PYCORE_BENCH_ILC, the WMAP ILC in mK at the same resolution, and
PYCORE_BENCH_WMAP_TT, WMAP's spectrum file.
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

from pycore.inputs.sky_section import SkySettings
from pycore.runtime.threads import usable_cores
from pycore.sky.spectrum import builtin_spectrum

from .timing import seconds, yardstick_seconds

# Prints each rank's own peak, which the launcher's would hide.
MEASURED = """import resource, sys
{}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
sys.stdout.write("\\npeak %d\\n" % peak)"""
WHOLE_COMMAND = "from pycore.run import main; main(sys.argv[1:])"
CALIBRATION_ALONE = """from pathlib import Path
from pycore.config.file import load_config
from pycore.job import Job
Job.load(load_config(Path(sys.argv[1]))).calibrate()"""


def masked(sky: dict[str, Any]) -> dict[str, Any]:
    if mask := os.environ.get("PYCORE_BENCH_MASK"):
        return sky | {"mask": mask}
    return sky | {"simulate": sky["simulate"] | {"galactic_cut_deg": 13, "holes": 1500}}


def smica() -> dict[str, Any]:
    """The real map is used only together with the real mask."""
    sky: dict[str, Any] = {"beam": {"fwhm_arcmin": 60}, "noise": {"rms_uK": 2}}
    if "PYCORE_BENCH_MASK" in os.environ and (path := os.environ.get("PYCORE_BENCH_MAP")):
        return masked(sky | {"map": path, "unit": "uK"})
    return masked(sky | {"simulate": {"nside": 128}})


def ilc() -> dict[str, Any]:
    sky: dict[str, Any] = {"beam": {"fwhm_arcmin": 60}, "noise": {"rms_uK": 2}, "spectrum": "wmap9"}
    path = os.environ.get("PYCORE_BENCH_ILC")
    return sky | ({"map": path, "unit": "mK"} if path else {"simulate": {"nside": 128}})


def measure_run(
    rank_count: int | None = None,
    program: str = WHOLE_COMMAND,
    *,
    threads: int = 0,
    **sections: Any,
) -> dict[str, float]:
    """With a rank on each core by default, and an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder) / "config.yaml", Path(folder) / "log"
        config.write_text(json.dumps({"output": "out", "seed": 1, **sections}))
        command = [
            "mpirun",
            "-n",
            str(rank_count or len(usable_cores())),
            sys.executable,
            "-c",
            MEASURED.format(program),
            str(config),
        ]
        environment = (
            os.environ
            | {"PYCORE_CACHE": folder}
            | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        )
        with log.open("w") as output:
            elapsed = seconds(
                lambda: subprocess.run(command, check=True, stdout=output, env=environment)
            )
        peak = max(
            int(line.split()[1]) for line in log.read_text().splitlines() if line.startswith("peak")
        )
    return {"seconds": elapsed, "yardstick": yardstick_seconds(), "gigabytes": peak / 1e9}


class _WholeRun:
    timeout = 7200

    def track_seconds(self, measured: dict[str, float]) -> float:
        return measured["seconds"]

    def track_yardsticks(self, measured: dict[str, float]) -> float:
        return measured["seconds"] / measured["yardstick"]

    def track_peak_gigabytes(self, measured: dict[str, float]) -> float:
        return measured["gigabytes"]


class BlindSearch(_WholeRun):
    """Both source models, on a sky like WMAP's W band."""

    def setup_cache(self) -> dict[str, float]:
        sky = {
            "simulate": {"nside": 512, "noise_contrast": 5},
            "beam": {"fwhm_arcmin": 13.2},
            "noise": {"cl_uK2": 0.02},
            "spectrum": "wmap7",
        }
        return measure_run(sky=masked(sky), sources={})


class DipoleStep(_WholeRun):
    def setup_cache(self) -> dict[str, float]:
        return measure_run(sky=smica(), dipole={"model": "step", "lmax": 64, "target_ess": 1000})


class DipolePowerLaw(_WholeRun):
    def setup_cache(self) -> dict[str, float]:
        return measure_run(
            sky=smica(), dipole={"model": "power_law", "lmax": 256, "target_ess": 400}
        )


class BianchiFullSky(_WholeRun):
    def setup_cache(self) -> dict[str, float]:
        return measure_run(sky=ilc(), bianchi={"vary_amplitude": False})


class BianchiMasked(_WholeRun):
    def setup_cache(self) -> dict[str, float]:
        return measure_run(sky=smica(), bianchi={"vary_amplitude": False})


class BianchiTable(_WholeRun):
    def setup_cache(self) -> dict[str, float]:
        with tempfile.NamedTemporaryFile("w") as stand_in:
            ell = np.arange(2, 1201)
            spectrum, to_dl = builtin_spectrum("wmap9")[ell], ell * (ell + 1) / (2 * np.pi)
            errors = (spectrum + 0.005 * np.exp((ell / 550) ** 2)) / np.sqrt(0.7 * ell)
            np.savetxt(stand_in.name, np.c_[ell, to_dl * spectrum, to_dl * errors])
            high_l = {"wmap": os.environ.get("PYCORE_BENCH_WMAP_TT", stand_in.name)}
            return measure_run(sky=ilc(), bianchi={"model": "all", "high_l": high_l})


class Calibration:
    """200 null skies through all three analyses, with the work that they share, on ranks of one thread."""

    timeout = 7200

    def setup_cache(self) -> dict[int, dict[str, float]]:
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

    def track_yardsticks_on_two_ranks(self, measured: dict[int, dict[str, float]]) -> float:
        return measured[2]["seconds"] / measured[2]["yardstick"]

    def track_speed_up_from_one_rank(self, measured: dict[int, dict[str, float]]) -> float:
        return measured[1]["seconds"] / measured[2]["seconds"]


class Scaling:
    """All three analyses of a masked sky like Planck's, on one rank. Its file is written beforehand."""

    timeout = 7200
    params = (128, 512, 2048)

    def setup_cache(self) -> dict[int, dict[str, float]]:
        return {nside: self.measure(nside) for nside in self.params}

    @staticmethod
    def measure(nside: int) -> dict[str, float]:
        sky = {"beam": {"fwhm_arcmin": 5}, "noise": {"cl_uK2": 1.5e-4}}
        made = load_observation(SkySettings(**masked(sky | {"simulate": {"nside": nside}})), seed=1)
        with tempfile.TemporaryDirectory() as folder:
            path, columns = Path(folder) / "map.fits", [made.data / 1e6, made.mask]
            nested = [healpy.reorder(column.astype(np.float32), r2n=True) for column in columns]
            healpy.write_map(
                path,
                nested,
                nest=True,
                column_names=["I_STOKES", "TMASK"],
                column_units=["K_CMB", ""],
            )
            del made, columns, nested
            sections: dict[str, Any] = {"sources": {}, "dipole": {"target_ess": 400}, "bianchi": {}}
            return measure_run(1, sky=sky | {"map": str(path), "mask": str(path)}, **sections)

    def track_seconds(self, measured: dict[int, dict[str, float]], nside: int) -> float:
        return measured[nside]["seconds"]

    def track_peak_gigabytes(self, measured: dict[int, dict[str, float]], nside: int) -> float:
        return measured[nside]["gigabytes"]
