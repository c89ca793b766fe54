"""The two integrators of a Bianchi evidence, side by side. It needs MultiNest."""

from typing import NamedTuple

import numpy as np

import pycore
from pycore import bianchi
from pycore.bianchi import BianchiSettings, FamilyResult
from pycore.bianchi.settings import HANDS
from validation.page import bayes_factor, section, table
from validation.planted_patterns import PATTERN, WIDER
from validation.skies import blank_sky


class _Case(NamedTuple):
    """One sky, whose seed is its place in CASES."""

    vorticity: float
    is_masked: bool = False
    vary_amplitude: bool = False


CASES = (
    _Case(0.0),
    _Case(0.0),
    _Case(0.0),
    _Case(0.0, vary_amplitude=True),
    _Case(0.0, is_masked=True),
    _Case(8e-10),
    _Case(1e-9),
    _Case(1.2e-9, vary_amplitude=True),
    _Case(1.2e-9, is_masked=True),
    _Case(2e-9),
)
FULL_LMAX = 32
MASKED_LMAX = 20
HEADINGS = ["vorticity", "sky", "A_s", "left", "left, MultiNest", "right", "right, MultiNest"]


def report() -> str:
    """The section `integrators`."""
    rows = []
    pulls = []
    for seed, case in enumerate(CASES):
        sky = _planted_sky(case, seed)
        default = _fit(sky, case, "quadrature", seed)
        nested = _fit(sky, case, "multinest", seed)

        row = [
            f"{case.vorticity:g}",
            "masked" if case.is_masked else "full",
            "free" if case.vary_amplitude else "fixed",
        ]
        for hand in HANDS:
            ours = default.patterns[hand]
            theirs = nested.patterns[hand]
            error = np.hypot(ours.ln_bayes_factor_error, theirs.ln_bayes_factor_error)
            pulls.append((theirs.ln_bayes_factor - ours.ln_bayes_factor) / error)
            row += [bayes_factor(ours), bayes_factor(theirs)]
        rows.append(row)

    rms = np.sqrt(np.mean(np.square(pulls)))
    return section(
        "Rotation: the default integrator and MultiNest",
        f"ln B of the fixed decoupled model on {len(rows)} skies, with the vorticity's prior "
        "widened to 3e-9. The planted pattern is the left-handed one above. The full skies are at "
        f"Nside 32, to ℓ = {FULL_LMAX}; the masked ones at Nside 16, to ℓ = {MASKED_LMAX}. "
        "MultiNest has 400 live points.",
        table(HEADINGS, rows),
        "MultiNest less the default, in units of their joint error, has a mean of "
        f"{np.mean(pulls):+.2f} ± {len(pulls) ** -0.5:.2f} and an rms of {rms:.2f} over these "
        f"{len(pulls)} pairs. The largest is {np.abs(pulls).max():.1f}. The two share their search "
        "for peaks, so this tests the sums and their errors, and not that search.",
    )


def _planted_sky(case: _Case, seed: int) -> pycore.Observation:
    if case.is_masked:
        mask = pycore.galactic_mask(16, cut_deg=12)
        blank = blank_sky(16, mask=mask, fwhm_arcmin=480, noise_rms_uK=2, spectrum="wmap9")
    else:
        blank = blank_sky(32, fwhm_arcmin=240, noise_rms_uK=2, spectrum="wmap9")
    pattern = PATTERN.model_copy(update={"vorticity": case.vorticity})
    return bianchi.plant(pycore.simulate(blank, seed=seed), pattern)


def _fit(sky: pycore.Observation, case: _Case, integrator: str, seed: int) -> FamilyResult:
    options = {
        "lmax": MASKED_LMAX if case.is_masked else FULL_LMAX,
        "vary_amplitude": case.vary_amplitude,
        "priors": WIDER,
        "integrator": integrator,
    }
    settings = BianchiSettings.model_validate(options)
    return bianchi.infer(sky, settings, seed=seed).models["fixed_decoupled"]
