"""Tables 1 to 3 and appendices C and D of Shaikh et al. 2019."""

from typing import Any

import numpy as np

import pycore
from pycore import dipole
from pycore.arrays import Flags, Real
from pycore.dipole.report.tables import summarise
from pycore.sky.geometry import to_galactic
from validation.page import section, table

HEADINGS = ["", "m₁₀", "Re m₁₁", "Im m₁₁", "A", "l, b"]
POWER_LAW_HEADINGS = [*HEADINGS, "α", "ESS, R-hat"]
# At ℓ = 256 a draw takes most of a second, and R-hat reaches 1.01 only after about a thousand.
SHORT_RUN = {"model": "power_law", "lmax": 256, "prior": "flat", "max_draws": 300}


def _observe(pixels: Real, mask: Real | Flags | None) -> pycore.Observation:
    return pycore.Observation.from_arrays(pixels, mask=mask, fwhm_arcmin=60, noise_rms_uK=2)


def _infer(sky: pycore.Observation, **options: Any) -> dict[str, Any]:
    try:
        settings = dipole.DipoleSettings(
            spectrum_prior="uniform", target_ess=300, warmup=40, null_skies=20, **options
        )
        return summarise(dipole.infer(sky, settings))
    except dipole.NotConverged as error:
        if "max_draws" not in options:
            raise
        return summarise(error.result)


def _row(label: str, summary: dict[str, Any]) -> list[str]:
    harmonic = [
        "{mean:.3f} ± {sd:.3f}".format(**summary[key]) for key in ("m10", "m11_real", "m11_imag")
    ]
    place = "{amplitude:.3f} | {lon_deg:.0f}, {lat_deg:.0f}".format(**summary["mean_vector"]).split(
        " | "
    )
    if "alpha" not in summary:
        return [label, *harmonic, *place]
    index, convergence = (
        "{mean:.2f} ± {sd:.2f}".format(**summary["alpha"]),
        "{ess_min:.0f}, {rhat_max:.3f}",
    )
    return [label, *harmonic, *place, index, convergence.format(**summary)]


def step_report(smica: Real, mask: Real) -> str:
    band = pycore.galactic_mask(128, cut_deg=9.2)
    rows = [
        [
            "the paper, 84% of the sky",
            "-0.039 ± 0.038",
            "0.035 ± 0.029",
            "-0.056 ± 0.029",
            "0.050",
            "238, -22",
        ],
        _row("common mask, 74%", _infer(_observe(smica, mask), prior="flat")),
        _row(
            "the same, spectrum fixed",
            _infer(_observe(smica, mask), prior="flat", spectrum="fixed"),
        ),
        _row("a plain cut, 84%", _infer(_observe(smica, band), prior="flat")),
        _row("full sky", _infer(_observe(smica, None), prior="flat")),
    ]
    return section(
        "Modulation, Table 1: a step to ℓ = 64",
        "The paper used SMICA 2015 with a mask of its own, which we do not have. We use SMICA 2018 at Nside 128, the "
        "Planck 2018 spectrum, and its priors: flat on v, and uniform on each C_ℓ (`spectrum_prior: uniform`, which "
        "is not our default). A is the length of the mean vector, as in the paper. Runs here stop at 300 "
        "effective samples, so a mean is uncertain by 6% of its error. The rows show how much the mask and the "
        "spectrum each move the result.",
        table(HEADINGS, rows),
        "The errors match the paper's, and so do m₁₀ and Im m₁₁. Re m₁₁ is the difference. It points along the "
        "Galactic plane, towards its centre, and the mask moves it by more than its error, while the spectrum does "
        "not. With the full sky we are within 1σ of the paper. What is left may be the paper's own mask and the "
        "earlier map, which we cannot test.",
    )


def power_law_report(smica: Real, mask: Real) -> str:
    sky = _observe(smica, mask)
    settings = dipole.DipoleSettings(
        model="power_law", lmax=256, spectrum_prior="uniform", target_ess=400
    )
    ball = summarise(dipole.infer(sky, settings, seed=1))
    rows = [
        [
            "the paper, pivot 16",
            "-0.044 ± 0.043",
            "0.033 ± 0.031",
            "-0.081 ± 0.032",
            "0.064",
            "248, -20",
            "-0.92 ± 0.22",
            "",
        ],
        _row("flat prior, pivot 16", _infer(sky, **SHORT_RUN)),
        _row("Prior 1, pivot 16", ball),
        [
            "the paper, scaled to pivot 32",
            "-0.023",
            "0.017",
            "-0.043",
            "0.034",
            "248, -20",
            "-0.92",
            "",
        ],
        _row("flat prior, pivot 32", _infer(sky, **SHORT_RUN, pivot=32)),
    ]
    factors = zip(
        (1, 2, 3),
        (0.4, 0.4, 0.5),
        ball["ln_bayes_factor_by_prior"],
        ball["ln_bayes_factor_error_by_prior"],
        strict=True,
    )
    return section(
        "Modulation, Tables 2 and 3, and appendix D: a power law to ℓ = 256",
        "SMICA with the common mask, and the paper's uniform prior on each C_ℓ (`spectrum_prior: uniform`). "
        "Prior 1 is the same prior at any pivot, so there a change of pivot only rescales "
        "v. A flat prior is not: going from pivot 16 to 32 weights α by 2^(3α).",
        table(POWER_LAW_HEADINGS, rows),
        "The flat runs stop at 300 draws, short of convergence, so their means are uncertain by a tenth of their "
        "errors. α agrees with the paper's. Re m₁₁ is 1σ higher, as for the step, which raises A. Between the pivots "
        "that weight should move α by 3 ln 2 times its variance, about +0.07, and it does. Prior 1 lowers A, since "
        "its ball cuts the posterior.",
        "ln B for modulation. The paper's come from a histogram of its flat-prior chains, in bins about 0.03 wide, "
        "while the prior's ball is as small as 0.016.",
        table(
            ["prior", "paper", "ours"],
            [[n, f"{-np.log(b):+.1f}", f"{v:+.2f} ± {e:.2f}"] for n, b, v, e in factors],
        ),
        "Ours are about 1.2 higher. At equal errors, ln B rises by half of the change in χ² from zero. Our flat-prior "
        "vector lies 3.4σ from zero and the paper's 2.9σ, which makes 1.4. So the larger vector is enough to explain "
        "it.",
    )


def injection_report(mask: Real) -> str:
    vector = np.array([-np.sqrt(2) * 0.027, np.sqrt(2) * -0.030, -0.018]) / np.sqrt(4 * np.pi / 3)
    (lon, lat), amplitude = to_galactic(vector), float(np.linalg.norm(vector))
    blank = _observe(np.zeros(mask.size), mask)
    sky = dipole.simulate(
        blank, amplitude=amplitude, lon_deg=lon, lat_deg=lat, lmax=256, alpha=-0.7, pivot=32, seed=0
    )
    rows = [
        [
            "planted",
            "-0.018",
            "0.027",
            "-0.030",
            f"{amplitude:.3f}",
            f"{lon:.0f}, {lat:.0f}",
            "-0.70",
            "",
        ],
        _row("found", _infer(sky, **SHORT_RUN, pivot=32)),
    ]
    return section(
        "Modulation, appendix C: an injection",
        "The paper's power law to ℓ = 256 at pivot 32, with a flat prior on v and `spectrum_prior: uniform`, on a "
        "simulated sky with the common mask.",
        table(POWER_LAW_HEADINGS, rows),
    )
