"""How a search's result is shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pycore.contract import Citation, Finding, Presentation
from pycore.errors import InputError
from pycore.output.table_files import write_table
from pycore.sky.observation import Observation
from pycore.sources.model.models import SourceModel
from pycore.sources.report import figures, screen, tables, words
from pycore.sources.report.compared import compared
from pycore.sources.results import ModelResult, SearchResult
from pycore.sources.settings import SourcesSection

CATALOGUE = "sources.ecsv"
FIGURES = ("filters", "candidates", "cutouts", "posterior")
CITATIONS = (
    Citation("Feeney et al. 2013", "1210.2725", "the source search and its priors"),
    Citation(
        "Osborne, Senatore and Smith 2013",
        "1305.1970",
        "the evidence over the whole sky, in a blind search or a calibration",
    ),
    Citation("Neal 2001", "physics/9803008", "annealed importance sampling, in a blind search"),
)


def _findings(results: SearchResult) -> Iterator[Finding]:
    for name, result in results.items():
        has_verdict = words.verdict(result.population) is not None
        yield Finding(
            anomaly=f"{name} sources",
            key=f"sources.{name}",
            scope=words.scope(result.model, blind=result.blind),
            ln_bayes_factor=result.ln_bayes_factor if has_verdict else None,
            ln_bayes_factor_error=result.ln_bayes_factor_error if has_verdict else None,
            no_verdict_reason=result.population.no_verdict_reason,
            caveats=words.caveats(result),
            # The statistic covers the whole sky of one map, which a list or a second map does not.
            question=result.model.question if has_verdict else None,
        )


def _write_files(results: SearchResult, observation: Observation, folder: Path) -> None:
    write_table(folder / CATALOGUE, tables.catalogue(results))


def _file_names(section: SourcesSection) -> list[str]:
    images = [f"{model}_{figure}.png" for model in section.models for figure in FIGURES]
    return [CATALOGUE, *images]


def _restore(stored: Mapping[str, ModelResult], models: Sequence[SourceModel]) -> SearchResult:
    """With the user's own models put back, since their functions are not stored."""
    results = SearchResult(stored)
    for model in models:
        if model.name not in results:
            raise InputError(f"the run has no source model named {model.name!r}")
        results[model.name] = replace(results[model.name], model=model)
    return results


PRESENTATION = Presentation(
    result=SearchResult,
    findings=_findings,
    summarise=tables.summarise,
    describe=screen.describe,
    figures=figures.figures,
    write_files=_write_files,
    file_names=_file_names,
    section=Path(__file__).with_name("section.html"),
    citations=CITATIONS,
    restore=_restore,
    compared=compared,
)
