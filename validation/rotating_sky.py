"""Tables 2 to 4 of McEwen et al. 2013."""

from collections.abc import Mapping

from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiResult, BianchiSettings
from pycore.bianchi.cosmology.high_l import Bandpowers
from pycore.bianchi.settings import FAMILIES, HANDS
from validation.page import bayes_factor, estimate, section, table
from validation.skies import real_sky

SETTINGS = BianchiSettings(model=FAMILIES)
WHOSE = ("published", "ours")

# Left and right for each family in turn.
PUBLISHED_LN_B = {
    "ILC": (-0.3, -0.3, 1.1, 0.1, 1.7, 0.6),
    "W band": (0.0, 0.1, 0.1, 0.1, 0.6, 0.3),
}
PUBLISHED_LIMITS = {"ILC": "8.1 and 8.1", "W band": "8.1 and 8.6"}
# The peak, mean and standard deviation for each left-handed family.
# A_s is in 1e-9, and the vorticity in 1e-10.
PUBLISHED_ESTIMATES = {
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


def report(ilc: Real, w_band: Real, mask: Real, wmap: Bandpowers) -> str:
    """The section `rotating-sky`. The maps are in µK."""
    skies = {"ILC": real_sky(ilc, None, "wmap9"), "W band": real_sky(w_band, mask, "wmap9")}
    results = {name: bianchi.infer(sky, SETTINGS, high_l=wmap) for name, sky in skies.items()}

    return section(
        "Rotation, Tables 2 to 4: the real sky",
        "The ILC is rebuilt from WMAP9's five bands, and is not the official map. The W band is "
        "template-cleaned (Nofi et al. 2025) and has Planck's common mask in place of KQ75. High "
        "multipoles enter through WMAP9's spectrum with diagonal errors, which approximates its "
        "likelihood, and has no polarisation. The fixed model has the spectrum of WMAP9 alone, "
        "whereas the cosmology of McEwen et al. 2013 also fits baryon acoustic oscillations (BAO) "
        "and supernovae. They quote ± 0.1 or 0.2 on ln B. The prior alone gives a vorticity limit "
        "of 9.5e-10, so all these limits rest on its end.",
        _evidence_table(results),
        "The left-handed models on the ILC: the peak, then the mean and standard deviation. The "
        "published `a_s` is in 1e-9, and the published vorticity in 1e-10. Our means of the angles "
        "α and γ are circular. The published ones lie near 180° where the angle is unconstrained, "
        "as plain means over 0° to 360° do, so compare the peaks.",
        _estimate_table(results["ILC"], PUBLISHED_ESTIMATES["ILC"]),
        "The same on the masked W band:",
        _estimate_table(results["W band"], PUBLISHED_ESTIMATES["W band"]),
        "The cosmologies agree, and so do the axes of the best fits on the ILC. The peak lies on a "
        "long ridge in Ω_m, Ω_Λ and x, so its place along that means little. Our Ω_k reaches "
        "higher, perhaps because the approximate likelihood is looser. Under the common mask the "
        "left-handed peak survives, whereas McEwen et al. 2013 lose it under KQ75. No model is "
        "favoured.",
    )


def _evidence_table(results: Mapping[str, BianchiResult]) -> str:
    headings = ["ln B"]
    rows = [[f"{family.replace('_', ' ')}, {hand}"] for family in FAMILIES for hand in HANDS]
    limit_row = ["coupled 95% limits, in 1e-10"]

    for name, result in results.items():
        headings += [f"{name}, {whose}" for whose in WHOSE]
        found = [result.models[family].patterns[hand] for family in FAMILIES for hand in HANDS]
        for row, theirs, ours in zip(rows, PUBLISHED_LN_B[name], found, strict=True):
            row += [f"{theirs:+.1f}", bayes_factor(ours)]

        coupled = result.models["open_coupled"].patterns
        limits = [_limit(coupled[hand].vorticity_upper95) for hand in HANDS]
        limit_row += [PUBLISHED_LIMITS[name], " and ".join(limits)]
    return table(headings, [*rows, limit_row])


def _limit(vorticity: float | None) -> str:
    return "none" if vorticity is None else f"{1e10 * vorticity:.2f}"


def _estimate_table(result: BianchiResult, published: Mapping[str, tuple[str, str, str]]) -> str:
    rows = []
    for name, quoted in published.items():
        row = [f"`{name}`"]
        for family, theirs in zip(FAMILIES, quoted, strict=True):
            posterior = result.models[family].patterns["left"].posterior
            ours = f"{posterior.peak[name]:.3g}; {estimate(posterior, name)}" if theirs else ""
            row += [theirs, ours]
        rows.append(row)

    short_names = [family.split("_")[0] for family in FAMILIES]
    return table(["", *(f"{name}, {whose}" for name in short_names for whose in WHOSE)], rows)
