"""How the rotating universe's result is shown."""

from collections.abc import Iterator
from pathlib import Path

from pycore.bianchi.report import figures, files, screen, tables, words
from pycore.bianchi.report.compared import compared
from pycore.bianchi.results import BianchiResult
from pycore.bianchi.settings import question
from pycore.contract import Citation, Finding, Presentation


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
                question=question(settings, has_high_l=result.has_high_l),
            )


PRESENTATION = Presentation(
    result=BianchiResult,
    findings=_findings,
    summarise=tables.summarise,
    describe=screen.describe,
    compared=compared,
    figures=figures.figures,
    write_files=files.write_files,
    file_names=files.file_names,
    section=Path(__file__).with_name("section.html"),
    citations=(Citation("McEwen et al. 2013", "1303.3409", "the Bianchi models and their priors"),),
)
