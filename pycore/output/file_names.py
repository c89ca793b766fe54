"""The files that a config's run may write, so that one in the way is found before any work.

tests/test_resume.py holds these names to those that the writers use.
"""

from collections.abc import Iterator

from pycore.config.bianchi import BianchiSettings
from pycore.config.dipole import DipoleSettings
from pycore.config.file import Config
from pycore.config.sources import SourcesSection

ALWAYS = ("report.html", "results.npz", "sky_map.png", "sky_power.png")
GETDIST_ENDINGS = (".txt", ".paramnames", ".ranges")


def planned_files(config: Config) -> set[str]:
    names = set(ALWAYS)
    if config.sources is not None:
        names.update(_source_files(config.sources))
    if config.dipole is not None:
        names.update(_dipole_files(config.dipole))
    if config.bianchi is not None:
        names.update(_bianchi_files(config.bianchi))
    if config.calibrate is not None:
        analyses = [name for name in ("sources", "dipole", "bianchi") if getattr(config, name) is not None]
        figures = ("null", "recovery") if config.calibrate.inject else ("null",)
        names.add("calibration.ecsv")
        names.update(f"calibration_{analysis}_{figure}.png" for analysis in analyses for figure in figures)
    return names


def _source_files(section: SourcesSection) -> Iterator[str]:
    yield "sources.ecsv"
    for model in section.models:
        yield from (f"{model}_{figure}.png" for figure in ("filters", "candidates", "posterior"))


def _dipole_files(settings: DipoleSettings) -> Iterator[str]:
    yield from ("dipole.ecsv", "dipole.nc", "dipole.paramnames", "dipole.ranges")
    yield from (f"dipole_{chain + 1}.txt" for chain in range(settings.chains))
    yield from (f"dipole_{figure}.png" for figure in ("corner", "direction", "amplitude", "spectrum"))


def _bianchi_files(settings: BianchiSettings) -> Iterator[str]:
    yield "bianchi.ecsv"
    sample_endings = (*GETDIST_ENDINGS, "_dead-birth.txt") if settings.integrator == "multinest" else GETDIST_ENDINGS
    for family in settings.model:
        root = f"bianchi_{family}"
        yield from (f"{root}_posteriors.png", f"{root}_maps.png")
        yield from (f"{root}_{hand}{ending}" for hand in ("none", *settings.handedness) for ending in sample_endings)
        yield from (f"{root}_{hand}_{kind}.fits" for hand in settings.handedness for kind in ("pattern", "subtracted"))
