"""Write the validation page, or some sections of it."""

import argparse
import logging
import re
from collections.abc import Callable
from pathlib import Path

from pycore.arrays import Real
from pycore.runtime import ranks
from pycore.sky.map_files import read_column
from validation import calibration, errors, leakage, modulated_sky, null_skies, patches, real_sky

INTRODUCTION = """# Validation

Our numbers beside the papers'. This command writes the page, in about an hour on two cores:

    ./run mpirun -n 2 python -m validation --smica SMICA_uK.fits --mask COMMON_MASK.fits --v-band WMAP_V_mK.fits

The three maps are Planck 2018 SMICA, its common mask and WMAP9's V band, at Nside 128.
The two skies have a 60′ beam. `--only NAME...` rewrites some sections, and `--help` lists their names.
Sections on sources refer to Feeney et al. 2013, and those on modulation to Shaikh et al. 2019."""
SECTIONS: dict[str, Callable[[Real, Real, Real], str]] = {
    "errors": lambda smica, mask, v_band: errors.report(),
    "table-8": lambda smica, mask, v_band: real_sky.report(smica, mask),
    "patches": lambda smica, mask, v_band: patches.report(),
    "leakage": leakage.report,
    "null-skies": lambda smica, mask, v_band: null_skies.report(mask),
    "calibration": lambda smica, mask, v_band: calibration.report(),
    "step": lambda smica, mask, v_band: modulated_sky.step_report(smica, mask),
    "power-law": lambda smica, mask, v_band: modulated_sky.power_law_report(smica, mask),
    "injection": lambda smica, mask, v_band: modulated_sky.injection_report(mask),
}


def replace_section(page: Path, name: str, text: str) -> None:
    pieces = re.split(r"<!-- (\S+) -->", page.read_text(encoding="utf-8") if page.exists() else "")
    texts = dict(zip(pieces[1::2], pieces[2::2], strict=True)) | {name: text}
    ordered = [f"<!-- {each} -->\n{texts[each].strip()}" for each in SECTIONS if each in texts]
    page.write_text("\n\n".join([INTRODUCTION, *ordered]) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("--smica", type=Path, required=True, help="in µK")
    parser.add_argument("--mask", type=Path, required=True)
    parser.add_argument("--v-band", type=Path, required=True, help="in mK")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--page", type=Path, default=Path("docs/validation.md"))
    options = parser.parse_args()
    smica, mask, v_band = (read_column(path, 0).values for path in (options.smica, options.mask, options.v_band))
    ranks.start()
    logging.basicConfig(level=logging.INFO if ranks.is_root() else logging.ERROR, format="%(message)s")
    for name in options.only:
        text = SECTIONS[name](smica, mask, 1000 * v_band)
        if ranks.is_root():
            replace_section(options.page, name, text)


if __name__ == "__main__":
    main()
