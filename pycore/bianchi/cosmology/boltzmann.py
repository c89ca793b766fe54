"""Spectra from CAMB, each kept in the user's cache so that it is computed once."""

import contextlib
import hashlib
import json
import os
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from pycore.arrays import Real
from pycore.bianchi.cosmology.whole_prior import Columns, matter_density
from pycore.runtime import ranks
from pycore.runtime.threads import thread_count

# CAMB's last multipoles are its least accurate, and even ℓ = 32 is lensed by the first acoustic peak.
SPARE_MULTIPOLES, FEWEST_MULTIPOLES = 150, 500


def spectra(parameters: Columns, lmax: int, *, label: str) -> Real:
    """C_ℓ in µK² from ℓ = 0, for each cosmology, and NaN where CAMB fails. Under MPI every rank calls it."""
    physical_matter = parameters["omega_b_h2"] + parameters["omega_c_h2"]
    columns = {
        "As": parameters["a_s"],
        "ns": parameters["n_s"],
        "tau": parameters["tau"],
        "ombh2": parameters["omega_b_h2"],
        "omch2": parameters["omega_c_h2"],
        "omk": parameters.get("lcdm_omega_k", np.zeros(physical_matter.size)),
        "H0": 100 * np.sqrt(physical_matter / matter_density(parameters)),
    }
    # Rounding lets runs whose last digits differ share the cache, and so agree.
    calls = [
        {name: float(f"{value:.7g}") for name, value in zip(columns, row, strict=True)}
        | {"mnu": 0, "num_massive_neutrinos": 0, "YHe": 0.245, "lmax": lmax}
        for row in zip(*columns.values(), strict=True)
    ]
    return np.array(ranks.map_tasks(_cached_spectrum, calls, label=label))


def _cached_spectrum(call: dict[str, float]) -> Real:
    folder = Path(os.environ.get("PYCORE_CACHE") or user_cache_path("pycore"))
    path = (
        folder
        / f"camb-{hashlib.sha256(json.dumps([metadata.version('camb'), call]).encode()).hexdigest()[:32]}.npy"
    )
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(path)
    spectrum = _run_camb(call)
    with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            np.save(file, spectrum)
        Path(file.name).replace(path)
    return spectrum


def _run_camb(call: dict[str, float]) -> Real:
    import camb  # slow to import, and a fixed spectrum does without it

    camb.config.ThreadNum, lmax = thread_count(), int(call["lmax"])
    options = call | {
        "lmax": max(lmax + SPARE_MULTIPOLES, FEWEST_MULTIPOLES),
        "lens_potential_accuracy": int(lmax > 1500),
    }
    try:
        results = camb.get_results(camb.set_params(**options))
    except (
        camb.CAMBError,
        camb.CAMBValueError,
    ):  # with very few baryons, it can miss the end of recombination
        return np.full(lmax + 1, np.nan)
    return results.get_lensed_scalar_cls(lmax, CMB_unit="muK", raw_cl=True)[:, 0].copy()
