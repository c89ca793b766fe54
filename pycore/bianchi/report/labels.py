"""Each parameter's symbol, and how a figure shows it."""

from typing import NamedTuple


class Label(NamedTuple):
    """A symbol in LaTeX, a name in words, and the unit of a figure's axis with its size."""

    symbol: str
    words: str
    unit: str = ""
    unit_size: float = 1.0


LABELS = {
    "a_s": Label("A_s", "primordial amplitude", "$10^{-9}$", 1e-9),
    "n_s": Label("n_s", "spectral index"),
    "tau": Label(r"\tau", "optical depth"),
    "omega_b_h2": Label(r"\Omega_b h^2", "baryons"),
    "omega_c_h2": Label(r"\Omega_c h^2", "cold dark matter"),
    "lcdm_omega_lambda": Label(r"\Omega_\Lambda", "cosmology's"),
    "lcdm_omega_k": Label(r"\Omega_k", "curvature"),
    "omega_m": Label(r"\Omega_m^B", "pattern's"),
    "omega_lambda": Label(r"\Omega_\Lambda^B", "pattern's"),
    "x": Label("x", "spiral length", "$c/H_0$"),
    "vorticity": Label(r"(\omega/H)_0", "vorticity", "$10^{-10}$", 1e-10),
    "alpha_deg": Label(r"\alpha", "Euler angle", "deg"),
    "beta_deg": Label(r"\beta", "Euler angle", "deg"),
    "gamma_deg": Label(r"\gamma", "Euler angle", "deg"),
}
