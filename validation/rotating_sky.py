"""Tables 2 to 4 of McEwen et al. 2013, and what moves the Bayes factors."""

from dataclasses import replace
from typing import Any

import numpy as np

import pycore
from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiResult, BianchiSettings, Priors, boltzmann
from pycore.bianchi.high_l import Bandpowers
from pycore.bianchi.settings import FAMILIES
from validation import plain_multinest
from validation.page import estimate, section, table

# WMAP9 with BAO, H₀ and the CMB's small scales: Hinshaw et al. 2013, Table 4, with A_s moved to 0.05/Mpc.
WMAP9_WITH_BAO = {
    "a_s": 2.464e-9 * 25 ** (0.9608 - 1),
    "n_s": 0.9608,
    "tau": 0.081,
    "omega_b_h2": 0.02223,
    "omega_c_h2": 0.1153,
    "lcdm_omega_lambda": 0.7135,
}
# Left and right for each family in turn.
PAPER_LN_B = {"ILC": (-0.3, -0.3, 1.1, 0.1, 1.7, 0.6), "W band": (0.0, 0.1, 0.1, 0.1, 0.6, 0.3)}
PAPER_LIMITS = {"ILC": "8.1 and 8.1", "W band": "8.1 and 8.6"}
# The peak, mean and standard deviation for each left-handed family. A_s is in 1e-9, and the vorticity in 1e-10.
PAPER_ESTIMATES = {
    "ILC": {
        "a_s": ("2.21; 2.19 ± 0.03", "2.17; 2.19 ± 0.04", "2.219; 2.217 ± 0.009"),
        "n_s": ("0.98; 0.98 ± 0.01", "0.98; 0.98 ± 0.01", ""),
        "tau": ("0.084; 0.087 ± 0.003", "0.084; 0.087 ± 0.003", ""),
        "omega_b_h2": ("0.023; 0.0226 ± 0.0004", "0.023; 0.0225 ± 0.0004", ""),
        "omega_c_h2": ("0.12; 0.112 ± 0.004", "0.11; 0.112 ± 0.004", ""),
        "lcdm_omega_lambda": ("0.72; 0.75 ± 0.03", "0.74; 0.73 ± 0.02", ""),
        "lcdm_omega_k": ("0.002; 0.007 ± 0.005", "", ""),
        "omega_m": ("0.27; 0.24 ± 0.03", "0.3; 0.3 ± 0.2", "0.4; 0.3 ± 0.1"),
        "omega_lambda": ("0.72; 0.75 ± 0.03", "0.3; 0.3 ± 0.2", "0.2; 0.3 ± 0.2"),
        "x": ("0.3; 0.4 ± 0.3", "0.7; 0.6 ± 0.2", "0.6; 0.6 ± 0.2"),
        "vorticity": ("8; 3 ± 2", "10; 6 ± 3", "9; 6 ± 2"),
        "alpha_deg": ("2.5; 182 ± 100", "41.3; 89 ± 90", "41.0; 71 ± 74"),
        "beta_deg": ("122.5; 88 ± 36", "27.2; 51 ± 36", "27.6; 44 ± 31"),
        "gamma_deg": ("242.5; 190 ± 101", "319.8; 260 ± 90", "314.1; 278 ± 76"),
    },
    "W band": {
        "a_s": ("2.17; 2.18 ± 0.04", "2.19; 2.18 ± 0.04", "2.226; 2.217 ± 0.008"),
        "n_s": ("0.98; 0.99 ± 0.01", "0.98; 0.98 ± 0.01", ""),
        "tau": ("0.084; 0.087 ± 0.003", "0.084; 0.087 ± 0.003", ""),
        "omega_b_h2": ("0.023; 0.0228 ± 0.0005", "0.023; 0.0227 ± 0.0004", ""),
        "omega_c_h2": ("0.11; 0.110 ± 0.004", "0.11; 0.111 ± 0.004", ""),
        "lcdm_omega_lambda": ("0.75; 0.76 ± 0.03", "0.73; 0.74 ± 0.02", ""),
        "lcdm_omega_k": ("0.003; 0.007 ± 0.005", "", ""),
        "omega_m": ("0.25; 0.23 ± 0.03", "0.3; 0.3 ± 0.2", "0.1; 0.3 ± 0.2"),
        "omega_lambda": ("0.75; 0.76 ± 0.03", "0.4; 0.3 ± 0.2", "0.4; 0.3 ± 0.2"),
        "x": ("0.5; 0.3 ± 0.3", "0.7; 0.4 ± 0.3", "0.2; 0.5 ± 0.3"),
        "vorticity": ("6; 3 ± 3", "8; 4 ± 3", "4; 4 ± 3"),
        "alpha_deg": ("55.6; 179 ± 101", "37.0; 163 ± 104", "244.0; 150 ± 103"),
        "beta_deg": ("59.3; 91 ± 38", "26.4; 82 ± 40", "106.9; 75 ± 39"),
        "gamma_deg": ("102.6; 181 ± 100", "321.0; 193 ± 104", "170.3; 204 ± 100"),
    },
}


def _observe(
    pixels: Real, mask: Real | None = None, spectrum: str | Real = "wmap9"
) -> pycore.Observation:
    return pycore.Observation.from_arrays(
        pixels, mask=mask, fwhm_arcmin=60, noise_rms_uK=2, spectrum=spectrum
    )


def _estimates(result: BianchiResult, paper: dict[str, tuple[str, str, str]]) -> str:
    rows = []
    for name, quoted in paper.items():
        row = [f"`{name}`"]
        for family, theirs in zip(FAMILIES, quoted, strict=True):
            ours = result.models[family].patterns["left"].posterior
            row += [theirs, f"{ours.peak[name]:.3g}; {estimate(ours, name)}" if theirs else ""]
        rows.append(row)
    return table(
        [
            "",
            *(f"{family.split('_')[0]}, {who}" for family in FAMILIES for who in ("paper", "ours")),
        ],
        rows,
    )


def tables_report(ilc: Real, w_band: Real, mask: Real, wmap: Bandpowers) -> str:
    skies = {"ILC": _observe(ilc), "W band": _observe(w_band, mask)}
    results = {
        name: bianchi.infer(sky, BianchiSettings(model=FAMILIES), high_l=wmap)
        for name, sky in skies.items()
    }
    rows = [
        [f"{family.replace('_', ' ')}, {hand}"] for family in FAMILIES for hand in ("left", "right")
    ]
    limits = []
    for name, result in results.items():
        found = [each for family in result.models.values() for each in family.patterns.values()]
        for row, theirs, ours in zip(rows, PAPER_LN_B[name], found, strict=True):
            row += [
                f"{theirs:+.1f}",
                f"{ours.ln_bayes_factor:+.2f} ± {ours.ln_bayes_factor_error:.2f}",
            ]
        coupled = [each.vorticity_upper95 for each in found[:2]]
        limits += [
            PAPER_LIMITS[name],
            " and ".join("none" if each is None else f"{1e10 * each:.2f}" for each in coupled),
        ]
    return section(
        "Rotation, Tables 2 to 4: the real sky",
        "The ILC is rebuilt from WMAP9's five bands, and is not the official map. The W band is template-cleaned (Nofi "
        "et al. 2025) and has Planck's common mask in place of KQ75. High multipoles enter through WMAP9's spectrum "
        "with diagonal errors, which approximates its likelihood, and has no polarisation. The fixed model has the "
        "spectrum of WMAP9 alone, whereas the paper's cosmology also fits BAO and supernovae. The paper quotes ± 0.1 "
        "or 0.2 on ln B. The prior alone gives a vorticity limit of 9.5e-10, so all these limits rest on its end.",
        table(
            ["ln B", *(f"{name}, {who}" for name in skies for who in ("paper", "ours"))],
            [*rows, ["coupled 95% limits, in 1e-10", *limits]],
        ),
        "The left-handed models on the ILC: the peak, then the mean and standard deviation. The paper's `a_s` is in "
        "1e-9, and its vorticity in 1e-10. Our means of α and γ are circular. The paper's lie near 180° where the "
        "angle is unconstrained, as plain means over 0° to 360° do, so compare the peaks.",
        _estimates(results["ILC"], PAPER_ESTIMATES["ILC"]),
        "The same on the masked W band:",
        _estimates(results["W band"], PAPER_ESTIMATES["W band"]),
        "The cosmologies agree, and so do the axes of the best fits on the ILC. The peak lies on a long ridge in Ω_m, "
        "Ω_Λ and x, so its place along that means little. Our Ω_k reaches higher, perhaps because the approximate "
        "likelihood is looser. Under the common mask the left-handed peak survives, whereas the paper loses it under "
        "KQ75. No model is favoured.",
    )


def gap_report(ilc: Real, smica: Real, wmap: Bandpowers) -> str:
    def row(
        label: str, sky: pycore.Observation, high_l: Bandpowers | None = None, **options: Any
    ) -> list[str]:
        settings = BianchiSettings(**{"vary_amplitude": False} | options)
        left, right = (
            bianchi.infer(sky, settings, high_l=high_l).models["fixed_decoupled"].patterns.values()
        )
        return [
            label,
            *(f"{each.ln_bayes_factor:+.2f}" for each in (left, right)),
            f"{left.delta_chi_squared:.1f}",
        ]

    base = _observe(ilc)
    with_bao = boltzmann.spectra(
        {name: np.array([value]) for name, value in WMAP9_WITH_BAO.items()}, 1200, label="CAMB"
    )
    rows = [
        ["the paper", "+1.7", "+0.6", ""],
        row("ILC, WMAP9 spectrum held fixed", base),
        row("map: SMICA", _observe(smica)),
        row("spectrum: WMAP9 with BAO and H₀", _observe(ilc, spectrum=with_bao[0])),
        row("spectrum: WMAP7", _observe(ilc, spectrum="wmap7")),
        row("spectrum: Planck 2018", _observe(ilc, spectrum="planck2018")),
        row(
            "spectrum: 0.9 × WMAP9", replace(base, spectrum=0.9 * base.spectrum, check_power=False)
        ),
        row("amplitude free, with WMAP's high ℓ, as in the paper", base, wmap, vary_amplitude=True),
        row("amplitude free, ℓ ≤ 32 alone", base, vary_amplitude=True),
        row("densities' prior not renormalised", base, priors=Priors(normalise_densities=False)),
        row("emission at z = 1000", base, emission_redshift=1000),
    ]
    return section(
        "Rotation: why our Bayes factors are lower",
        "The fixed decoupled model on the full sky. Each row changes one thing from the second. Errors are about 0.01.",
        table(["", "ln B, left", "ln B, right", "best Δχ², left"], rows),
        "The paper's cosmology fits WMAP9, BAO and supernovae, and its values are not listed. The row with BAO and H₀ "
        "(Hinshaw et al. 2013, Table 4) stands in for it. The map and the choice of spectrum each move ln B by about "
        "0.2 or less. Only a spectrum a tenth lower raises it much, and the paper's A_s rules that out.",
        "The integrator matters more. Below, the map and the likelihood are those of the second row. Plain MultiNest "
        "samples all seven of the pattern's parameters from their prior, with α and γ periodic, 400 live points, an "
        "evidence tolerance of 0.5 and no mode separation. Each value is one run.",
        plain_multinest.comparison(base),
        "Plain draws from the prior agree with pycore's integrators. At its usual efficiencies of 0.8 and 0.3, plain "
        "MultiNest is high for the left hand by 0.8 to 1.6, which is many times its stated error, and the paper's 1.7 "
        "lies among its results. The excess tends to fall as the ellipsoids grow, as it should if they cut off parts "
        "of the contours. So this bias is enough to give the paper's left-handed value. That does not show that it "
        "did: the paper used MultiNest, but does not state its settings, and its map is the official ILC. Nor does "
        "any run reproduce its right-handed 0.6.",
    )
