"""Write the validation page. The maps are at Nside 128 with a 60′ beam and the pixel window."""

import argparse
from pathlib import Path

from pycore.runtime import ranks
from pycore.sky.map_files import read_column
from validation import errors, leakage, null_skies, patches, real_sky

INTRODUCTION = """# Validation

Our numbers beside those of Feeney et al. 2013. This command writes the page, in about half an hour on two cores:

    ./run python -m validation --smica SMICA_uK.fits --mask COMMON_MASK.fits --v-band WMAP_V_mK.fits

The three maps are Planck 2018 SMICA, its common mask and WMAP9's V band, at Nside 128.
The two skies have a 60′ beam."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("--smica", type=Path, required=True, help="in µK")
    parser.add_argument("--mask", type=Path, required=True)
    parser.add_argument("--v-band", type=Path, required=True, help="in mK")
    parser.add_argument("--page", type=Path, default=Path("docs/validation.md"))
    options = parser.parse_args()
    smica, mask, v_band = (read_column(path, 0).values for path in (options.smica, options.mask, options.v_band))
    sections = [INTRODUCTION]
    for make in (
        errors.report,
        lambda: real_sky.report(smica, mask),
        patches.report,
        lambda: leakage.report(smica, mask, 1000 * v_band),
        lambda: null_skies.report(mask),
    ):
        sections.append(make())
        if ranks.is_root():
            print(sections[-1], end="\n\n", flush=True)
    if ranks.is_root():
        options.page.write_text("\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
