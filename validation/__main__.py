"""Write the validation page, or some sections of it."""

import argparse
import logging
import re
from collections.abc import Callable
from pathlib import Path

from pycore.arrays import Real
from pycore.bianchi import read_wmap
from pycore.bianchi.cosmology.high_l import Bandpowers
from pycore.inputs.map_files import read_column
from pycore.runtime import ranks
from validation import (
    dipole_ranks,
    errors,
    false_alarms,
    kills,
    leakage,
    modulated_sky,
    null_skies,
    p_values,
    patches,
    planted_patterns,
    population,
    real_sky,
    rotating_sky,
    stand_ins,
)

INTRODUCTION = """# Validation

Our numbers beside the papers'. This command writes the page, in about three hours on two cores:

    ./run mpirun -n 2 python -m validation --smica F --mask F --v-band F --ilc F --w-band F --wmap-tt F

`--help` says what the files are. The maps are at Nside 128, with a 60′ beam. `--only NAME...` rewrites some sections,
and `integrators` and `lower-factors` need [MultiNest](configuration.md#multinest). Sections on sources refer to
Feeney et al. 2013, those on modulation to Shaikh et al. 2019, and those on rotation to McEwen et al. 2013."""
FILES = {
    "smica": "Planck 2018 SMICA, in µK",
    "mask": "Planck's common mask",
    "v-band": "WMAP9's V band, in mK",
    "ilc": "WMAP9's ILC, in mK",
    "w-band": "WMAP9's W band with foregrounds removed, in mK",
    "wmap-tt": "WMAP9's unbinned TT spectrum",
}
# Each section's function, and the files that it takes.
SECTIONS: dict[str, tuple[Callable[..., str], tuple[str, ...]]] = {
    "errors": (errors.report, ()),
    "population": (population.report, ()),
    "table-8": (real_sky.report, ("smica", "mask")),
    "patches": (patches.report, ()),
    "leakage": (leakage.report, ("smica", "mask", "v-band")),
    "null-skies": (null_skies.report, ("mask",)),
    "dipole-ranks": (dipole_ranks.report, ()),
    "dipole-one-sided": (dipole_ranks.one_sided_report, ()),
    "step": (modulated_sky.step_report, ("smica", "mask")),
    "power-law": (modulated_sky.power_law_report, ("smica", "mask")),
    "injection": (modulated_sky.injection_report, ("mask",)),
    "planted-patterns": (planted_patterns.planted_report, ("mask", "wmap-tt")),
    "hemispheres": (planted_patterns.hemisphere_report, ()),
    "integrators": (planted_patterns.integrator_report, ()),
    "rotating-sky": (rotating_sky.tables_report, ("ilc", "w-band", "mask", "wmap-tt")),
    "lower-factors": (rotating_sky.gap_report, ("ilc", "smica", "wmap-tt")),
    "stand-ins": (stand_ins.report, ()),
    "uniformity": (p_values.uniformity_report, ()),
    "surprise": (p_values.smica_report, ("smica", "mask")),
    "false-alarms": (false_alarms.report, ()),
    "kills": (kills.report, ()),
}


def read(name: str, path: Path) -> Real | Bandpowers:
    """Maps come back in µK."""
    return (
        read_wmap(path)
        if name == "wmap-tt"
        else read_column(path, 0).values * (1000 if "mK" in FILES[name] else 1)
    )


def replace_section(page: Path, name: str, text: str) -> None:
    pieces = re.split(r"<!-- (\S+) -->", page.read_text(encoding="utf-8") if page.exists() else "")
    texts = dict(zip(pieces[1::2], pieces[2::2], strict=True)) | {name: text}
    ordered = [f"<!-- {each} -->\n{texts[each].strip()}" for each in SECTIONS if each in texts]
    page.write_text("\n\n".join([INTRODUCTION, *ordered]) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    for name, meaning in FILES.items():
        parser.add_argument(f"--{name}", dest=name, type=Path, metavar="FILE", help=meaning)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--page", type=Path, default=Path("docs/validation.md"))
    options = parser.parse_args()
    paths = {name: vars(options)[name] for each in options.only for name in SECTIONS[each][1]}
    if missing := [f"--{name}" for name, path in paths.items() if path is None]:
        parser.error(f"these sections need {', '.join(missing)}")
    ranks.start()
    logging.basicConfig(
        level=logging.INFO if ranks.is_root() else logging.ERROR, format="%(message)s"
    )
    for name in options.only:
        report, needed = SECTIONS[name]
        text = report(*(read(each, paths[each]) for each in needed))
        if ranks.is_root():
            replace_section(options.page, name, text)


if __name__ == "__main__":
    main()
