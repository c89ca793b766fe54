"""Section 3.4 of McEwen et al. 2013: simulated skies whose pattern and cosmology are known."""

from collections.abc import Mapping
from typing import Any

import healpy
import numpy as np

import pycore
from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings, FunctionLikelihood, Pattern, PatternResult, Priors
from pycore.bianchi.cosmology import boltzmann
from pycore.bianchi.cosmology.high_l import Bandpowers, HighL
from pycore.sky import harmonics
from validation.page import Row, estimate, section, table
from validation.skies import W_BAND_FWHM_ARCMIN, W_BAND_NOISE_UK2, W_BAND_NSIDE, blank_sky

FLAT_COSMOLOGY = {
    "a_s": 2.2e-9,
    "n_s": 0.97,
    "tau": 0.087,
    "omega_b_h2": 0.0226,
    "omega_c_h2": 0.114,
    "lcdm_omega_lambda": 0.75,
}
OPEN_COSMOLOGY = FLAT_COSMOLOGY | {"lcdm_omega_k": 0.005}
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
# The default prior ends below the planted vorticity.
WIDER = Priors(vorticity=(0, 3e-9))
COUPLED = BianchiSettings(
    model=("open_coupled",), handedness=("left",), priors=WIDER, tolerance=0.03
)
HIGHEST_L = 768
CAMB_LMAX = 1200
# An Observation needs a longer spectrum than CAMB's, so zeros follow it.
PADDING = 900

HEMISPHERES = {
    "north": FLAT_COSMOLOGY | {"a_s": 1.5e-9, "n_s": 1.02},
    "south": FLAT_COSMOLOGY | {"a_s": 3e-9, "n_s": 0.9},
}
HEMISPHERE_NSIDE = 16
HEMISPHERE_SURVEY: dict[str, Any] = {"fwhm_arcmin": 420, "noise_rms_uK": 5}
DECOUPLED = BianchiSettings(model=("flat_decoupled",), handedness=("left",), tolerance=0.03)
# A_s is the power at 0.05/Mpc, which is this many times 0.002/Mpc.
PIVOT_RATIO = 25


def camb_spectrum(cosmology: Mapping[str, float]) -> Real:
    """C_ℓ in µK², from ℓ = 0 to CAMB_LMAX. Every MPI rank calls it."""
    columns = {name: np.array([value]) for name, value in cosmology.items()}
    return boltzmann.spectra(columns, CAMB_LMAX, label="CAMB")[0]


def planted_report(mask: Real, wmap: Bandpowers) -> str:
    """The section `planted-patterns`."""
    w_band = {"fwhm_arcmin": W_BAND_FWHM_ARCMIN, "noise_cl_uK2": W_BAND_NOISE_UK2}
    full = _simulate(W_BAND_NSIDE, OPEN_COSMOLOGY, w_band, seed=0)
    full = bianchi.plant(full, PATTERN)
    survey = {"fwhm_arcmin": 240, "noise_rms_uK": 2, "mask": mask}
    masked = _simulate(32, OPEN_COSMOLOGY, survey, seed=1)
    masked = bianchi.plant(masked, PATTERN)

    fits = {
        f"full sky, to ℓ = {HIGHEST_L}": _fit_coupled(full, _exact_high_l(full), "exact"),
        "masked": _fit_coupled(masked, wmap, "exact"),
        "the same, noisy mask": _fit_coupled(masked, wmap, "noisy"),
    }

    free_names = {"x", "vorticity", "alpha_deg", "beta_deg", "gamma_deg"}
    truth = OPEN_COSMOLOGY | PATTERN.model_dump(include=free_names)
    rows = [
        [f"`{name}`", f"{value:g}", *(estimate(fit.posterior, name) for fit in fits.values())]
        for name, value in truth.items()
    ]
    ln_bayes_factors = [
        f"{fit.ln_bayes_factor:.2f} ± {fit.ln_bayes_factor_error:.2f}" for fit in fits.values()
    ]
    rows.append(["ln B", "", *ln_bayes_factors])

    return section(
        "Rotation, section 3.4: planted patterns",
        "The open coupled model, with the vorticity of 2e-9 that McEwen et al. 2013 plant, and the "
        "prior widened to hold it. They do not list their other parameters, and find ln B of about "
        "50 in both tests. The full sky is like WMAP's W band, at Nside 512; its multipoles above "
        "32 enter through a Python function. The masked sky is another draw, at Nside 32 with the "
        "common mask. WMAP's own spectrum gives its high multipoles; their test had none.",
        table(["", "planted", *fits], rows),
    )


def hemisphere_report() -> str:
    """The section `hemispheres`."""
    north, south = (
        _simulate(HEMISPHERE_NSIDE, cosmology, HEMISPHERE_SURVEY, seed=seed).data
        for seed, cosmology in enumerate(HEMISPHERES.values())
    )
    _, _, heights = healpy.pix2vec(HEMISPHERE_NSIDE, np.arange(north.size))
    is_north = heights > 0
    pixels = np.where(is_north, north, south)

    rows = []
    for name, kept in zip(HEMISPHERES, (is_north, ~is_north), strict=True):
        sky = pycore.Observation.from_arrays(
            pixels, mask=kept, spectrum="wmap9", **HEMISPHERE_SURVEY
        )
        rows.append(_hemisphere_row(name, sky))

    return section(
        "Rotation, section 3.4: a cosmology for each hemisphere",
        "One map at Nside 16, with either half masked, and six flat parameters fitted to ℓ ≤ 32. "
        "True values are in brackets. These multipoles measure the primordial power near "
        "0.002/Mpc, and hardly its tilt.",
        table(["half kept", "`a_s`", "`n_s`", "power at 0.002/Mpc, in 1e-9", "ln B, left"], rows),
    )


def _simulate(
    nside: int, cosmology: Mapping[str, float], survey: Mapping[str, Any], *, seed: int
) -> pycore.Observation:
    """The analysis is told only of the WMAP9 spectrum."""
    spectrum = np.pad(camb_spectrum(cosmology), (0, PADDING))
    true_sky = pycore.simulate(blank_sky(nside, spectrum=spectrum, **survey), seed=seed)
    return pycore.Observation.from_arrays(true_sky.data, spectrum="wmap9", **survey)


def _exact_high_l(sky: pycore.Observation) -> FunctionLikelihood:
    """The likelihood of a full sky with even noise, whose multipoles are independent."""
    power = healpy.alm2cl(harmonics.analyse(sky.data, HIGHEST_L))
    ell = np.arange(HIGHEST_L + 1)
    window = sky.transfer[ell] ** 2
    noise = sky.typical_white_variance * sky.pixel_area

    def ln_likelihood(cl: Real, lmin: int) -> float:
        ratios = power[lmin:] / (window * cl[ell] + noise)[lmin:]
        return float(np.sum((ell[lmin:] + 0.5) * (np.log(ratios) - ratios)))

    return FunctionLikelihood(ln_likelihood, CAMB_LMAX)


def _fit_coupled(sky: pycore.Observation, high_l: HighL, mask_method: str) -> PatternResult:
    settings = COUPLED.model_copy(update={"mask_method": mask_method})
    return bianchi.infer(sky, settings, high_l=high_l).models["open_coupled"].patterns["left"]


def _hemisphere_row(name: str, sky: pycore.Observation) -> Row:
    truth = HEMISPHERES[name]
    family = bianchi.infer(sky, DECOUPLED).models["flat_decoupled"]
    posterior = family.without_pattern

    power = _large_scale_power(posterior.samples)
    mean = np.average(power, weights=posterior.weights)
    sd = np.sqrt(np.average((power - mean) ** 2, weights=posterior.weights))
    return [
        name,
        *(f"{estimate(posterior, key)} ({truth[key]:g})" for key in ("a_s", "n_s")),
        f"{mean:.2f} ± {sd:.2f} ({_large_scale_power(truth):.2f})",
        f"{family.patterns['left'].ln_bayes_factor:+.2f}",
    ]


def _large_scale_power(parameters: Mapping[str, Any]) -> Any:
    """The primordial power at 0.002/Mpc in 1e-9, of one cosmology or of samples."""
    return 1e9 * parameters["a_s"] * PIVOT_RATIO ** (1 - parameters["n_s"])
