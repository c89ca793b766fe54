"""Write the validation page, or one analysis's part of it."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

from pycore.runtime import ranks
from pycore.sky.map_files import read_column
from validation import calibration, errors, leakage, modulated_sky, null_skies, patches, real_sky

INTRODUCTION = """# Validation

Our numbers beside the papers'. This command writes the page, in under an hour on two cores:

    ./run mpirun -n 2 python -m validation --smica SMICA_uK.fits --mask COMMON_MASK.fits --v-band WMAP_V_mK.fits

The three maps are Planck 2018 SMICA, its common mask and WMAP9's V band, at Nside 128.
The two skies have a 60′ beam. `--only sources` or `--only dipole` rewrites one part."""
TITLES = {"sources": "## Sources: Feeney et al. 2013", "dipole": "## Dipole modulation: Shaikh et al. 2019"}


def replace_part(page: Path, name: str, sections: list[str]) -> None:
    old = page.read_text(encoding="utf-8").rstrip().split("\n\n## ")[1:] if page.exists() else []
    parts = {"## " + part.partition("\n")[0]: "## " + part for part in old}
    parts[TITLES[name]] = "\n\n".join([TITLES[name], *sections])
    ordered = [parts[title] for title in TITLES.values() if title in parts]
    page.write_text("\n\n".join([INTRODUCTION, *ordered]) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("--smica", type=Path, required=True, help="in µK")
    parser.add_argument("--mask", type=Path, required=True)
    parser.add_argument("--v-band", type=Path, required=True, help="in mK")
    parser.add_argument("--only", choices=TITLES)
    parser.add_argument("--page", type=Path, default=Path("docs/validation.md"))
    options = parser.parse_args()
    smica, mask, v_band = (read_column(path, 0).values for path in (options.smica, options.mask, options.v_band))
    reports: dict[str, list[Callable[[], str]]] = {
        "sources": [
            errors.report,
            lambda: real_sky.report(smica, mask),
            patches.report,
            lambda: leakage.report(smica, mask, 1000 * v_band),
            lambda: null_skies.report(mask),
        ],
        "dipole": [
            calibration.report,
            lambda: modulated_sky.step_report(smica, mask),
            lambda: modulated_sky.power_law_report(smica, mask),
            lambda: modulated_sky.injection_report(mask),
        ],
    }
    ranks.start()
    logging.basicConfig(level=logging.INFO if ranks.is_root() else logging.ERROR, format="%(message)s")
    for name in [options.only] if options.only else TITLES:
        sections = []
        for make in reports[name]:
            sections.append(make())
            logging.info("%s\n", sections[-1])
        if ranks.is_root():
            replace_part(options.page, name, sections)


if __name__ == "__main__":
    main()
