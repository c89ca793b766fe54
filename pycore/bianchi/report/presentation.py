"""How the rotating universe's result is shown."""

from collections.abc import Iterator
from pathlib import Path

from pycore.bianchi.report import figures, files, tables, words
from pycore.bianchi.results import BianchiResult
from pycore.bianchi.settings import BianchiSettings
from pycore.contract import Citation, Finding, Presentation
from pycore.output.table_files import GETDIST_ENDINGS, write_table
from pycore.sky.observation import Observation

TABLE = "bianchi.ecsv"


def _findings(result: BianchiResult) -> Iterator[Finding]:
    settings = result.settings
    for name, family in result.models.items():
        for hand, found in family.patterns.items():
            yield Finding(
                anomaly=f"{hand}-handed rotation ({name.replace('_', ' ')})",
                key=f"bianchi.models.{name}.{hand}",
                scope=words.scope(settings),
                ln_bayes_factor=found.ln_bayes_factor,
                ln_bayes_factor_error=found.ln_bayes_factor_error,
                caveats=words.caveats(found, family, settings.priors),
                question=settings.question(has_high_l=result.has_high_l),
            )


def _write_files(result: BianchiResult, observation: Observation, folder: Path) -> None:
    write_table(folder / TABLE, tables.model_table(result))
    files.write_files(folder, observation, result)


def _file_names(settings: BianchiSettings) -> Iterator[str]:
    yield TABLE
    sample_endings = [".txt", *GETDIST_ENDINGS]
    if settings.integrator == "multinest":
        sample_endings.append("_dead-birth.txt")
    for family in settings.model:
        root = f"bianchi_{family}"
        yield from (f"{root}_posteriors.png", f"{root}_maps.png")
        yield from (
            f"{root}_{hand}{ending}"
            for hand in ("none", *settings.handedness)
            for ending in sample_endings
        )
        yield from (
            f"{root}_{hand}_{kind}.fits"
            for hand in settings.handedness
            for kind in ("pattern", "subtracted")
        )


PRESENTATION = Presentation(
    result=BianchiResult,
    findings=_findings,
    summarise=tables.summarise,
    describe=tables.describe,
    figures=lambda result, observation: figures.figures(observation, result),
    write_files=_write_files,
    file_names=_file_names,
    section=Path(__file__).with_name("section.html"),
    citations=(Citation("McEwen et al. 2013", "1303.3409", "the Bianchi models and their priors"),),
)
