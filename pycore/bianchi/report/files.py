"""Weighted samples as GetDist and anesthetic read them, and the best fits as HEALPix maps."""

from pathlib import Path

import healpy
import numpy as np

from pycore.bianchi import BianchiResult, Pattern, Posterior, Priors, pattern_map
from pycore.bianchi.constraints import is_derived, prior_range
from pycore.bianchi.results import PERIODIC
from pycore.sky.geometry import FRAME_CODES
from pycore.sky.observation import Observation

LABELS = {
    "a_s": "A_s",
    "n_s": "n_s",
    "tau": r"\tau",
    "omega_b_h2": r"\Omega_b h^2",
    "omega_c_h2": r"\Omega_c h^2",
    "lcdm_omega_lambda": r"\Omega_\Lambda",
    "lcdm_omega_k": r"\Omega_k",
    "omega_m": r"\Omega_m^B",
    "omega_lambda": r"\Omega_\Lambda^B",
    "x": "x",
    "vorticity": r"(\omega/H)_0",
    "alpha_deg": r"\alpha",
    "beta_deg": r"\beta",
    "gamma_deg": r"\gamma",
}


def write_files(folder: Path, observation: Observation, result: BianchiResult) -> None:
    settings = result.settings
    for name, family in result.models.items():
        if family.without_pattern.samples:
            _write_samples(folder / f"bianchi_{name}_none", family.without_pattern, settings.priors)
        for hand, found in family.patterns.items():
            root = folder / f"bianchi_{name}_{hand}"
            _write_samples(root, found.posterior, settings.priors)
            _write_maps(root, observation, found.best_fit, settings.lmax)


def _write_samples(root: Path, posterior: Posterior, priors: Priors) -> None:
    values = np.column_stack(list(posterior.samples.values()))
    rows = np.c_[posterior.weights / posterior.weights.max(), -posterior.ln_likelihood, values]
    np.savetxt(f"{root}.txt", rows[rows[:, 0] > 1e-12], fmt="%.7g")
    names, ranges = [], []
    for name in posterior.samples:
        starred = f"{name}*" if is_derived(posterior, name) else name
        names.append(f"{starred} {LABELS[name]}\n")
        low, high = prior_range(posterior, priors, name)
        ranges.append(
            f"{name} {low} {high} periodic\n" if name in PERIODIC else f"{name} {low} {high}\n"
        )
    root.with_suffix(".paramnames").write_text("".join(names))
    root.with_suffix(".ranges").write_text("".join(ranges))
    if posterior.contours is not None:
        np.savetxt(f"{root}_dead-birth.txt", np.c_[values, posterior.contours], fmt="%.17g")


def _write_maps(root: Path, observation: Observation, best_fit: Pattern, lmax: int) -> None:
    pattern = pattern_map(observation, best_fit, lmax)
    maps = {
        "pattern": pattern,
        "subtracted": np.where(observation.mask, observation.data - pattern, healpy.UNSEEN),
    }
    for kind, pixels in maps.items():
        healpy.write_map(
            f"{root}_{kind}.fits",
            pixels,
            dtype=np.float32,
            coord=FRAME_CODES[observation.frame],
            column_names=["TEMPERATURE"],
            column_units="uK",
        )
