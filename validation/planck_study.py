"""The study of examples/planck_study.yaml: Planck's four maps, under two masks."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import healpy
import numpy as np

import pycore
from pycore.arrays import Real
from pycore.calibration import CalibrationSettings, ScanResult, calibrate
from pycore.dipole import DipoleSettings
from pycore.run import Command
from pycore.runtime import ranks
from pycore.significance.p_values import scanned
from pycore.study import columns
from pycore.study.entries import Entry, read_entry
from validation.page import p_cells, section, table

CONFIG = Path(__file__).parent.parent / "examples" / "planck_study.yaml"
# It stays, so that its reports can be read.
OUTPUT = CONFIG.with_name("out-planck-study")
QUOTED_RUN = "smica-common"
SCAN = "dipole_scan"
USUAL_LMAX = 64
SCAN_ROWS = (
    r"The highest \|q\|/σ",
    f"p at ℓ = {USUAL_LMAX}, as if that had been chosen in advance",
    "p at the peak, likewise",
    "**p, allowing for the scan**",
    "The same, with skies ranked by their least local p-value",
)


def report(
    smica: Real, nilc: Real, sevem: Real, commander: Real, mask: Real, small_mask: Real
) -> str:
    """The section `planck-study`. The maps are in µK."""
    files = {
        "smica_n128.fits": smica,
        "nilc_n128.fits": nilc,
        "sevem_n128.fits": sevem,
        "commander_n128.fits": commander,
        "common_mask_n128.fits": mask,
        "mask_1percent_n128.fits": small_mask,
    }
    config = ranks.on_root(lambda: _laid_out(files))
    try:
        Command(owns_process=False).run(config, OUTPUT, "force", check=False)
    finally:
        if ranks.is_root():
            shutil.rmtree(config.parent)
    return text(OUTPUT)


def text(folder: Path) -> str:
    """The section, from the finished study in this folder. Every MPI rank calls it."""
    entries = [read_entry(name, folder / name) for name in pycore.compare(folder).names]
    return section(
        "A study: four Planck maps and two masks",
        "This is [the example](../examples/planck_study.yaml) as it stands. The maps are at Nside "
        "128 and 60′, with a floor of 2 µK and the Planck 2018 spectrum held fixed. The checks "
        "refuse SEVEM and Commander under the 1% mask, for the foregrounds that it leaves. The "
        "runs look at one sky, so their agreement adds no significance. Each p-value has its 95% "
        "interval, and each limit is at 95%.",
        _table(entries),
        *_scan_paragraphs(pycore.open_run(folder / QUOTED_RUN)),
    )


def _scan_paragraphs(run: pycore.Run) -> list[str]:
    fixed = run.calibration.scans[SCAN]
    free = calibrate(
        run.observation,
        CalibrationSettings(skies=run.calibration.skies),
        dipole=DipoleSettings(scan=True),
        seed=run.summary["seed"],
    ).scans[SCAN]
    rows = zip(SCAN_ROWS, _scan_cells(fixed), _scan_cells(free), strict=True)
    return [
        "### SMICA after the scan",
        f"Under the common mask, the step's limit is [scanned](scan.md) from ℓ = "
        f"{fixed.cuts[0]:.0f} to {fixed.cuts[-1]:.0f}, on the map and on "
        f"{run.calibration.skies:,} isotropic skies. The first column is the study's. The second "
        "has the default, `spectrum: sampled`, which scales each multipole to its expected power. "
        "Each p-value has its 95% interval.",
        table(["", "spectrum fixed", "spectrum sampled"], rows),
        "pycore ranks skies by their highest |q|/σ. The last row is another valid test, which is "
        "noisier because few skies fix each local p-value. The choice between them was made with "
        "this map's result known, so both are given.",
    ]


def _scan_cells(scan: ScanResult) -> list[str]:
    """One for each of the SCAN_ROWS."""
    p_values = [
        scan.local[np.searchsorted(scan.cuts, USUAL_LMAX)],
        scan.local[scan.best],
        scan.p,
        scanned(scan.values, scan.null_values).p,
    ]
    peak = f"{scan.values[scan.best]:.2f}, at ℓ = {scan.cuts[scan.best]:.0f}"
    return [peak, *("{1} ({2})".format(*p_cells(p)) for p in p_values)]


def _laid_out(files: Mapping[str, Real]) -> Path:
    """A copy of the config, with its files beside it where every rank can read them."""
    folder = Path(tempfile.mkdtemp(prefix="out-inputs-", dir=CONFIG.parent))
    for name, pixels in files.items():
        healpy.write_map(folder / name, pixels, dtype=float)
    return Path(shutil.copy(CONFIG, folder))


def _table(entries: list[Entry]) -> str:
    """A column for each run, since there are fewer of them than of quantities."""
    rows = [["sky analysed", *(f"{entry.sky['analysed_f_sky']:.1%}" for entry in entries)]]
    for part in columns.sections(entries):
        strongest = [each for each in part.feature_columns if each.key.endswith(".1")]
        for column in *part.columns, *strongest:
            cells = map(columns.cell_text, column.cells.values())
            rows.append([column.name.replace("|", r"\|"), *cells])
    return table(["", *(entry.name for entry in entries)], rows)
