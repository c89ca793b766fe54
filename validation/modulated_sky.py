"""Tables 1 to 3 and appendices C and D of Shaikh et al. 2019."""

from typing import Any

import numpy as np

import pycore
from pycore import dipole
from pycore.arrays import Real
from pycore.dipole.report.tables import summarise
from pycore.sky.geometry import to_galactic
from validation.page import Row, section, table
from validation.skies import NSIDE, real_sky

COMMON = {"spectrum_prior": "uniform", "target_ess": 300, "warmup": 40, "null_skies": 20}
# At ℓ = 256 a draw takes most of a second, and R-hat reaches 1.01 only after about a thousand.
SHORT_RUN = {"model": "power_law", "lmax": 256, "prior": "flat", "max_draws": 300}
BALL = dipole.DipoleSettings(model="power_law", lmax=256, spectrum_prior="uniform", target_ess=400)
# It keeps 84% of the sky, as the mask of Shaikh et al. 2019 does.
PLAIN_CUT_DEG = 9.2

HEADINGS = ["", "m₁₀", "Re m₁₁", "Im m₁₁", "A", "l, b"]
POWER_LAW_HEADINGS = [*HEADINGS, "α", "ESS, R-hat"]
PUBLISHED_STEP = ["-0.039 ± 0.038", "0.035 ± 0.029", "-0.056 ± 0.029", "0.050", "238, -22"]
PUBLISHED_POWER_LAW = [
    "-0.044 ± 0.043",
    "0.033 ± 0.031",
    "-0.081 ± 0.032",
    "0.064",
    "248, -20",
    "-0.92 ± 0.22",
]
PUBLISHED_AT_PIVOT_32 = ["-0.023", "0.017", "-0.043", "0.034", "248, -20", "-0.92"]
# The Bayes factors for isotropy over modulation, under Priors 1, 2 and 3.
PUBLISHED_FOR_ISOTROPY = (0.4, 0.4, 0.5)

# The injection of their appendix C.
PLANTED_M10 = -0.018
PLANTED_M11 = 0.027 - 0.030j
PLANTED_ALPHA = -0.7
PLANTED_LMAX = 256
PLANTED_PIVOT = 32


def step_report(smica: Real, mask: Real) -> str:
    """The section `step`. The map is in µK."""
    masked = real_sky(smica, mask)
    cut = real_sky(smica, pycore.galactic_mask(NSIDE, cut_deg=PLAIN_CUT_DEG))
    rows = [
        ["Shaikh et al. 2019, 84% of the sky", *PUBLISHED_STEP],
        _row("common mask, 74%", _infer(masked, prior="flat")),
        _row("the same, spectrum fixed", _infer(masked, prior="flat", spectrum="fixed")),
        _row("a plain cut, 84%", _infer(cut, prior="flat")),
        _row("full sky", _infer(real_sky(smica), prior="flat")),
    ]
    return section(
        "Modulation, Table 1: a step to ℓ = 64",
        "Shaikh et al. 2019 used SMICA 2015 with a mask of their own, which we do not have. We use "
        "SMICA 2018 at Nside 128, the Planck 2018 spectrum, and their priors: flat on v, and "
        "uniform on each C_ℓ (`spectrum_prior: uniform`, which is not our default). A is the "
        "length of the mean vector, as theirs is. Runs here stop at 300 effective samples, so a "
        "mean is uncertain by 6% of its error. The rows show how much the mask and the spectrum "
        "each move the result.",
        table(HEADINGS, rows),
        "The errors match the published ones, and so do m₁₀ and Im m₁₁. Re m₁₁ is the difference. "
        "It points along the Galactic plane, towards its centre, and the mask moves it by more "
        "than its error, while the spectrum does not. With the full sky we are within 1σ of Shaikh "
        "et al. 2019. What is left may be their own mask and the earlier map, which we cannot "
        "test.",
    )


def power_law_report(smica: Real, mask: Real) -> str:
    """The section `power-law`. The map is in µK."""
    sky = real_sky(smica, mask)
    ball = summarise(dipole.infer(sky, BALL, seed=1))
    rows = [
        ["Shaikh et al. 2019, pivot 16", *PUBLISHED_POWER_LAW, ""],
        _row("flat prior, pivot 16", _infer(sky, **SHORT_RUN)),
        _row("Prior 1, pivot 16", ball),
        ["Shaikh et al. 2019, scaled to pivot 32", *PUBLISHED_AT_PIVOT_32, ""],
        _row("flat prior, pivot 32", _infer(sky, **SHORT_RUN, pivot=32)),
    ]
    return section(
        "Modulation, Tables 2 and 3, and appendix D: a power law to ℓ = 256",
        "SMICA with the common mask, and a uniform prior on each C_ℓ as in Shaikh et al. 2019 "
        "(`spectrum_prior: uniform`). [Prior 1](dipole.md#priors) is the same prior at any pivot, "
        "so there a change of pivot only rescales v. A flat prior is not: going from pivot 16 to "
        "32 weights α by 2^(3α).",
        table(POWER_LAW_HEADINGS, rows),
        "The flat runs stop at 300 draws, short of convergence, so their means are uncertain by a "
        "tenth of their errors. α agrees with the published value. Re m₁₁ is 1σ higher, as for the "
        "step, which raises A. Between the pivots that weight should move α by 3 ln 2 times its "
        "variance, about +0.07, and it does. Prior 1 lowers A, since its ball cuts the posterior.",
        "ln B for modulation. Shaikh et al. 2019 take theirs from a histogram of their flat-prior "
        "chains, in bins about 0.03 wide, while the prior's ball is as small as 0.016.",
        _bayes_table(ball),
        "Ours are about 1.2 higher. At equal errors, ln B rises by half of the change in χ² from "
        "zero. Our flat-prior vector lies 3.4σ from zero and theirs 2.9σ, which makes 1.4. So the "
        "larger vector is enough to explain it.",
    )


def injection_report(mask: Real) -> str:
    """The section `injection`."""
    sideways = np.sqrt(2) * PLANTED_M11
    vector = np.array([-sideways.real, sideways.imag, PLANTED_M10]) / np.sqrt(4 * np.pi / 3)
    amplitude = float(np.linalg.norm(vector))
    lon_deg, lat_deg = to_galactic(vector)
    sky = dipole.simulate(
        real_sky(np.zeros(mask.size), mask),
        amplitude=amplitude,
        lon_deg=lon_deg,
        lat_deg=lat_deg,
        lmax=PLANTED_LMAX,
        alpha=PLANTED_ALPHA,
        pivot=PLANTED_PIVOT,
        seed=0,
    )

    lengths = [PLANTED_M10, PLANTED_M11.real, PLANTED_M11.imag, amplitude]
    planted = [f"{value:.3f}" for value in lengths]
    rows = [
        ["planted", *planted, f"{lon_deg:.0f}, {lat_deg:.0f}", f"{PLANTED_ALPHA:.2f}", ""],
        _row("found", _infer(sky, **SHORT_RUN, pivot=PLANTED_PIVOT)),
    ]
    return section(
        "Modulation, appendix C: an injection",
        f"The power law that Shaikh et al. 2019 plant, to ℓ = {PLANTED_LMAX} at pivot "
        f"{PLANTED_PIVOT}, with a flat prior on v and `spectrum_prior: uniform`, on a simulated "
        "sky with the common mask.",
        table(POWER_LAW_HEADINGS, rows),
    )


def _infer(sky: pycore.Observation, **options: Any) -> dict[str, Any]:
    """The summary. Only a run that sets `max_draws` may stop short."""
    settings = dipole.DipoleSettings.model_validate(COMMON | options)
    try:
        return summarise(dipole.infer(sky, settings))
    except dipole.NotConverged as error:
        if "max_draws" not in options:
            raise
        return summarise(error.result)


def _row(label: str, summary: dict[str, Any]) -> Row:
    row = [label]
    for key in "m10", "m11_real", "m11_imag":
        row.append("{mean:.3f} ± {sd:.3f}".format(**summary[key]))
    row.append("{amplitude:.3f}".format(**summary["mean_vector"]))
    row.append("{lon_deg:.0f}, {lat_deg:.0f}".format(**summary["mean_vector"]))
    if "alpha" in summary:
        row.append("{mean:.2f} ± {sd:.2f}".format(**summary["alpha"]))
        row.append("{ess_min:.0f}, {rhat_max:.3f}".format(**summary))
    return row


def _bayes_table(summary: dict[str, Any]) -> str:
    rows = []
    for index, published in enumerate(PUBLISHED_FOR_ISOTROPY):
        value = summary["ln_bayes_factor_by_prior"][index]
        error = summary["ln_bayes_factor_error_by_prior"][index]
        rows.append([index + 1, f"{-np.log(published):+.1f}", f"{value:+.2f} ± {error:.2f}"])
    return table(["prior", "published", "ours"], rows)
