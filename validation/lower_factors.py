"""What moves the Bayes factors, which are lower than those of McEwen et al. 2013."""

from dataclasses import replace
from typing import Any

import pycore
from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings, Priors
from pycore.bianchi.cosmology.high_l import Bandpowers
from validation import plain_multinest
from validation.page import Row, section, table
from validation.planted_patterns import PIVOT_RATIO, camb_spectrum
from validation.skies import real_sky

# WMAP9 with BAO, H₀ and the CMB's small scales: Hinshaw et al. 2013, Table 4.
# A_s is moved from 0.002/Mpc to 0.05/Mpc.
WMAP9_WITH_BAO = {
    "a_s": 2.464e-9 * PIVOT_RATIO ** (0.9608 - 1),
    "n_s": 0.9608,
    "tau": 0.081,
    "omega_b_h2": 0.02223,
    "omega_c_h2": 0.1153,
    "lcdm_omega_lambda": 0.7135,
}


def report(ilc: Real, smica: Real, wmap: Bandpowers) -> str:
    """The section `lower-factors`, which needs MultiNest. The maps are in µK."""
    base = real_sky(ilc, spectrum="wmap9")
    return section(
        "Rotation: why our Bayes factors are lower",
        "The fixed decoupled model on the full sky. Each row changes one thing from the second. "
        "Errors are about 0.01. Δχ² is how far subtracting the best pattern lowers χ².",
        table(["", "ln B, left", "ln B, right", "best Δχ², left"], _rows(base, smica, wmap)),
        "The cosmology of McEwen et al. 2013 fits WMAP9, BAO and supernovae, and its values are "
        "not listed. The row with BAO and the Hubble constant H₀ (Hinshaw et al. 2013, Table 4) "
        "stands in for it. The map and the choice of spectrum each move ln B by about 0.2 or less. "
        "Only a spectrum a tenth lower raises it much, and the published A_s rules that out.",
        "The integrator matters more. Below, the map and the likelihood are those of the second "
        "row. Plain MultiNest samples all seven of the pattern's parameters from their prior, with "
        "α and γ periodic, 400 live points, an evidence tolerance of 0.5 and no mode separation. "
        "Each value is one run.",
        plain_multinest.comparison(base),
        "Plain draws from the prior agree with pycore's integrators. At its usual efficiencies of "
        "0.8 and 0.3, plain MultiNest is high for the left hand by 0.8 to 1.6, which is many times "
        "its stated error, and the published 1.7 lies among its results. The excess tends to fall "
        "as the ellipsoids grow, as it should if they cut off parts of the contours. So this bias "
        "is enough to give the published left-handed value. That does not show that it did: McEwen "
        "et al. 2013 used MultiNest, but do not state its settings, and their map is the official "
        "ILC. Nor does any run reproduce their right-handed 0.6.",
    )


def _rows(base: pycore.Observation, smica: Real, wmap: Bandpowers) -> list[Row]:
    ilc = base.data
    with_bao = camb_spectrum(WMAP9_WITH_BAO)
    lowered = replace(base, spectrum=0.9 * base.spectrum, check_power=False)
    return [
        ["McEwen et al. 2013", "+1.7", "+0.6", ""],
        _row("ILC, WMAP9 spectrum held fixed", base),
        _row("map: SMICA", real_sky(smica, spectrum="wmap9")),
        _row("spectrum: WMAP9 with BAO and H₀", real_sky(ilc, spectrum=with_bao)),
        _row("spectrum: WMAP7", real_sky(ilc, spectrum="wmap7")),
        _row("spectrum: Planck 2018", real_sky(ilc, spectrum="planck2018")),
        _row("spectrum: 0.9 × WMAP9", lowered),
        _row("amplitude free, with WMAP's high ℓ, as published", base, wmap, vary_amplitude=True),
        _row("amplitude free, ℓ ≤ 32 alone", base, vary_amplitude=True),
        _row("densities' prior not renormalised", base, priors=Priors(normalise_densities=False)),
        _row("emission at redshift 1000", base, emission_redshift=1000),
    ]


def _row(
    label: str,
    sky: pycore.Observation,
    high_l: Bandpowers | None = None,
    *,
    vary_amplitude: bool = False,
    **options: Any,
) -> Row:
    settings = BianchiSettings(vary_amplitude=vary_amplitude, **options)
    family = bianchi.infer(sky, settings, high_l=high_l).models["fixed_decoupled"]
    left = family.patterns["left"]
    right = family.patterns["right"]
    return [
        label,
        f"{left.ln_bayes_factor:+.2f}",
        f"{right.ln_bayes_factor:+.2f}",
        f"{left.delta_chi_squared:.1f}",
    ]
