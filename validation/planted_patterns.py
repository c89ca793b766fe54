"""Section 3.4 of McEwen et al. 2013, and the two integrators side by side."""

from typing import Any

import healpy
import numpy as np

import pycore
from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings, FunctionLikelihood, Pattern, Priors, boltzmann
from pycore.bianchi.high_l import Bandpowers, HighL
from pycore.sky import harmonics
from validation.page import estimate, section, table

COSMOLOGY = {
    "a_s": 2.2e-9,
    "n_s": 0.97,
    "tau": 0.087,
    "omega_b_h2": 0.0226,
    "omega_c_h2": 0.114,
    "lcdm_omega_lambda": 0.75,
    "lcdm_omega_k": 0.005,
}
PATTERN = Pattern(
    handedness="left",
    omega_m=0.245,
    omega_lambda=0.75,
    x=0.5,
    vorticity=2e-9,
    alpha_deg=41,
    beta_deg=28,
    gamma_deg=314,
)
WIDER = Priors(vorticity=(0, 3e-9))
HIGHEST_L, CAMB_LMAX = 768, 1200
# The planted vorticity, whether the sky is masked, and whether A_s is free.
INTEGRATOR_SKIES = (
    (0.0, False, False),
    (0.0, False, False),
    (0.0, False, False),
    (0.0, False, True),
    (0.0, True, False),
    (8e-10, False, False),
    (1e-9, False, False),
    (1.2e-9, False, True),
    (1.2e-9, True, False),
    (2e-9, False, False),
)


def _simulate(
    nside: int, seed: int, cosmology: dict[str, float], **options: Any
) -> pycore.Observation:
    """The analysis is told only of the WMAP9 spectrum."""
    spectrum = boltzmann.spectra(
        {name: np.array([value]) for name, value in cosmology.items()}, CAMB_LMAX, label="CAMB"
    )[0]
    true = pycore.Observation.from_arrays(
        np.zeros(12 * nside**2), spectrum=np.pad(spectrum, (0, 900)), **options
    )
    return pycore.Observation.from_arrays(
        pycore.simulate(true, seed=seed).data, spectrum="wmap9", **options
    )


def _exact_high_l(sky: pycore.Observation) -> FunctionLikelihood:
    power, ell = healpy.alm2cl(harmonics.analyse(sky.data, HIGHEST_L)), np.arange(HIGHEST_L + 1)
    window, noise = sky.transfer[ell] ** 2, sky.typical_white_variance * sky.pixel_area

    def ln_likelihood(cl: Real, lmin: int) -> float:
        ratios = power[lmin:] / (window * cl[ell] + noise)[lmin:]
        return float(np.sum((ell[lmin:] + 0.5) * (np.log(ratios) - ratios)))

    return FunctionLikelihood(ln_likelihood, CAMB_LMAX)


def planted_report(mask: Real, wmap: Bandpowers) -> str:
    full = bianchi.plant(_simulate(512, 0, COSMOLOGY, fwhm_arcmin=13.2, noise_cl_uK2=0.02), PATTERN)
    masked = bianchi.plant(
        _simulate(32, 1, COSMOLOGY, fwhm_arcmin=240, noise_rms_uK=2, mask=mask), PATTERN
    )
    runs: dict[str, tuple[pycore.Observation, HighL | None, str]] = {
        f"full sky, to ℓ = {HIGHEST_L}": (full, _exact_high_l(full), "exact"),
        "masked": (masked, wmap, "exact"),
        "the same, noisy mask": (masked, wmap, "noisy"),
    }
    found = []
    for sky, high_l, method in runs.values():
        options = {
            "model": "open_coupled",
            "handedness": "left",
            "priors": WIDER,
            "mask_method": method,
        }
        settings = BianchiSettings.model_validate(options | {"tolerance": 0.03})
        found.append(
            bianchi.infer(sky, settings, high_l=high_l).models["open_coupled"].patterns["left"]
        )
    truth = COSMOLOGY | PATTERN.model_dump(
        include={"x", "vorticity", "alpha_deg", "beta_deg", "gamma_deg"}
    )
    rows = [
        [f"`{name}`", f"{value:g}", *(estimate(each.posterior, name) for each in found)]
        for name, value in truth.items()
    ]
    rows.append(
        [
            "ln B",
            "",
            *(f"{each.ln_bayes_factor:.2f} ± {each.ln_bayes_factor_error:.2f}" for each in found),
        ]
    )
    return section(
        "Rotation, section 3.4: planted patterns",
        "The open coupled model, with the paper's vorticity of 2e-9 and the prior widened to hold it. The paper does "
        "not list its other parameters, and finds ln B of about 50 in both tests. The full sky is like WMAP's W band, "
        "at Nside 512; its multipoles above 32 enter through a Python function. The masked sky is another draw, at "
        "Nside 32 with the common mask. WMAP's own spectrum gives its high multipoles; the paper's test had none.",
        table(["", "planted", *runs], rows),
    )


def hemisphere_report() -> str:
    flat = {name: value for name, value in COSMOLOGY.items() if name != "lcdm_omega_k"}
    cosmologies = {
        "north": flat | {"a_s": 1.5e-9, "n_s": 1.02},
        "south": flat | {"a_s": 3e-9, "n_s": 0.9},
    }
    options: dict[str, Any] = {"fwhm_arcmin": 420, "noise_rms_uK": 5}
    maps = [
        _simulate(16, seed, each, **options).data for seed, each in enumerate(cosmologies.values())
    ]
    north = healpy.pix2vec(16, np.arange(maps[0].size))[2] > 0
    rows = []
    for (name, truth), kept in zip(cosmologies.items(), (north, ~north), strict=True):
        sky = pycore.Observation.from_arrays(
            np.where(north, *maps), mask=kept, spectrum="wmap9", **options
        )
        settings = BianchiSettings(model=("flat_decoupled",), handedness=("left",), tolerance=0.03)
        family = bianchi.infer(sky, settings).models["flat_decoupled"]
        posterior = family.without_pattern
        power = _large_scale_power(posterior.samples)
        mean = np.average(power, weights=posterior.weights)
        spread = np.sqrt(np.average((power - mean) ** 2, weights=posterior.weights))
        cells = [f"{estimate(posterior, key)} ({truth[key]:g})" for key in ("a_s", "n_s")]
        cells.append(f"{mean:.2f} ± {spread:.2f} ({_large_scale_power(truth):.2f})")
        rows.append([name, *cells, f"{family.patterns['left'].ln_bayes_factor:+.2f}"])
    return section(
        "Rotation, section 3.4: a cosmology for each hemisphere",
        "One map at Nside 16, with either half masked, and six flat parameters fitted to ℓ ≤ 32. True values are in "
        "brackets. These multipoles measure the primordial power near 0.002/Mpc, and hardly its tilt.",
        table(["half kept", "`a_s`", "`n_s`", "power at 0.002/Mpc, in 1e-9", "ln B, left"], rows),
    )


def _large_scale_power(parameters: Any) -> Any:
    return 1e9 * parameters["a_s"] * 25 ** (1 - parameters["n_s"])


def integrator_report() -> str:
    rows, pulls = [], []
    for seed, (vorticity, masked, vary_amplitude) in enumerate(INTEGRATOR_SKIES):
        nside, mask = (16, pycore.galactic_mask(16, cut_deg=12)) if masked else (32, None)
        blank = pycore.Observation.from_arrays(
            np.zeros(12 * nside**2),
            mask=mask,
            fwhm_arcmin=7680 / nside,
            noise_rms_uK=2,
            spectrum="wmap9",
        )
        sky = bianchi.plant(
            pycore.simulate(blank, seed=seed), PATTERN.model_copy(update={"vorticity": vorticity})
        )
        settings = BianchiSettings(
            lmax=20 if masked else 32, vary_amplitude=vary_amplitude, priors=WIDER
        )
        default, nested = (
            bianchi.infer(sky, settings.model_copy(update={"integrator": name}), seed=seed).models[
                "fixed_decoupled"
            ]
            for name in ("quadrature", "multinest")
        )
        row = [
            f"{vorticity:g}",
            "masked" if masked else "full",
            "free" if vary_amplitude else "fixed",
        ]
        for ours, theirs in zip(default.patterns.values(), nested.patterns.values(), strict=True):
            error = np.hypot(ours.ln_bayes_factor_error, theirs.ln_bayes_factor_error)
            pulls.append((theirs.ln_bayes_factor - ours.ln_bayes_factor) / error)
            row += [
                f"{each.ln_bayes_factor:+.2f} ± {each.ln_bayes_factor_error:.2f}"
                for each in (ours, theirs)
            ]
        rows.append(row)
    return section(
        "Rotation: the default integrator and MultiNest",
        f"ln B of the fixed decoupled model on {len(rows)} skies, with the vorticity's prior widened to 3e-9. The "
        "planted pattern is the left-handed one above. The full skies are at Nside 32, to ℓ = 32; the masked ones at "
        "Nside 16, to ℓ = 20. MultiNest has 400 live points.",
        table(
            ["vorticity", "sky", "A_s", "left", "left, MultiNest", "right", "right, MultiNest"],
            rows,
        ),
        f"MultiNest less the default, in units of their joint error, has a mean of {np.mean(pulls):+.2f} ± "
        f"{len(pulls) ** -0.5:.2f} and an rms of {np.sqrt(np.mean(np.square(pulls))):.2f} over these {len(pulls)} "
        f"pairs. The largest is {np.abs(pulls).max():.1f}. The two share their search for peaks, so this tests the "
        "sums and their errors, and not that search.",
    )
