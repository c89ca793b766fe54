"""Write the built-in spectra with CAMB: ./run python scripts/make_spectra.py"""

from pathlib import Path

import camb
import numpy as np

LMAX = 4096
# Lensing mixes in higher multipoles, so CAMB computes so many more.
LENSING_MARGIN = 500
FOLDER = Path(__file__).parent.parent / "pycore" / "sky" / "spectra"
WMAP = {"pivot_scalar": 0.002, "mnu": 0.0, "num_massive_neutrinos": 0}
COSMOLOGIES: dict[str, tuple[str, dict[str, float]]] = {
    "wmap7": (
        "WMAP7+BAO+H0 (Komatsu et al. 2011)",
        {
            "H0": 70.4,
            "ombh2": 0.0226,
            "omch2": 0.1123,
            "tau": 0.087,
            "ns": 0.963,
            "As": 2.441e-9,
            **WMAP,
        },
    ),
    "wmap9": (
        "WMAP9 alone (Hinshaw et al. 2013)",
        {
            "H0": 70.0,
            "ombh2": 0.02264,
            "omch2": 0.1138,
            "tau": 0.089,
            "ns": 0.972,
            "As": 2.41e-9,
            **WMAP,
        },
    ),
    "planck2018": (
        "Planck 2018 TT,TE,EE+lowE+lensing best fit (Planck Collaboration 2020)",
        {
            "H0": 67.32,
            "ombh2": 0.022383,
            "omch2": 0.12011,
            "tau": 0.0543,
            "ns": 0.96605,
            "As": 2.1005e-9,
            "mnu": 0.06,
        },
    ),
}


def main() -> None:
    """Write each cosmology's lensed D_ℓ of the temperature, in µK² from ℓ = 2."""
    for name, (title, parameters) in COSMOLOGIES.items():
        settings = camb.set_params(
            lmax=LMAX + LENSING_MARGIN, lens_potential_accuracy=2, **parameters
        )
        spectra = camb.get_results(settings).get_lensed_scalar_cls(LMAX, CMB_unit="muK")
        rows = np.c_[np.arange(LMAX + 1), spectra[:, 0]]

        values = " ".join(f"{key}={value}" for key, value in parameters.items())
        header = f"{title}: lensed TT from CAMB {camb.__version__}\n{values}\nl  D_l [uK^2]"
        np.savetxt(FOLDER / f"{name}.txt", rows[2:], fmt=["%d", "%.7e"], header=header)


if __name__ == "__main__":
    main()
