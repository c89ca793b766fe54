"""A search's whole result, for one model and for several."""

from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from pycore.arrays import Real
from pycore.contract import Result
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky.observation import Observation
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import Source, source_map
from pycore.sources.results.candidate import Candidate, Dropped
from pycore.sources.results.population import OneSource, Population
from pycore.sources.settings import SearchSettings


@stored
@dataclass(frozen=True, repr=False)
class ModelResult:
    """The search for one model of source. `print` and a notebook show its table.

    Attributes
    ----------
    model : SourceModel
        What was looked for.
    candidates : tuple of Candidate
        The best first, or in the order of their list. Tables and figures number them from 1, so
        candidate 1 is ``candidates[0]``.
    dropped : tuple of Dropped
        The peaks that did not become candidates.
    thresholds : dict
        From each filter's size in degrees to the significance that makes a candidate. It is empty
        for a blind search with ``method="whole_sky"``.
    population : Population
        The posterior of all its sources together.
    one_source : OneSource or None
        Only from a blind search with ``method="whole_sky"``.
    blind : bool
        False if the candidates came from a list.
    settings : SearchSettings or None
        Those of the search. None in a result of format 1, whose summary holds them.
    data_sha256 : str or None
        Of the searched map. None in a result of format 1.
    ln_bayes_factor, ln_bayes_factor_error : float or None
        The population's, as in summary.json. They are a verdict only if
        ``population.no_verdict_reason`` is None.
    """

    model: SourceModel = field(compare=False)
    candidates: tuple[Candidate, ...]
    dropped: tuple[Dropped, ...]
    thresholds: dict[float, float]
    population: Population
    one_source: OneSource | None = None
    blind: bool = False
    settings: SearchSettings | None = None
    data_sha256: str | None = None

    @property
    def ln_bayes_factor(self) -> float | None:
        """ln B of a population over none: see `Population`."""
        return self.population.ln_bayes_factor

    @property
    def ln_bayes_factor_error(self) -> float | None:
        """The numerical error of ln B."""
        return self.population.ln_bayes_factor_error

    def best_fit(self, number: int | None = None) -> Source:
        """The source that fits one candidate best.

        It has the centre and size of the posterior's peak, and the least-squares amplitudes there,
        which the prior does not bound. A result of format 1 has only those within the prior.

        Parameters
        ----------
        number : int, optional
            The candidate's number in the tables, from 1. By default it is the candidate with the
            highest evidence ratio, which may be a chance peak.

        Returns
        -------
        Source

        Raises
        ------
        InputError
            If there is no such candidate.
        """
        count = len(self.candidates)
        if not count:
            raise InputError(f"the search found no {self.model.name} candidate")
        if number is None:
            candidate = max(self.candidates, key=lambda each: each.ln_evidence_ratio)
        elif 1 <= number <= count:
            candidate = self.candidates[number - 1]
        else:
            raise InputError(
                f"there is no {self.model.name} candidate {number}: they run from 1 to {count}"
            )
        return Source(
            self.model,
            candidate.lon_deg,
            candidate.lat_deg,
            candidate.size_deg,
            amplitude=candidate.fitted_amplitude or candidate.amplitude,
            edge_amplitude=candidate.fitted_edge_amplitude or candidate.edge_amplitude,
        )

    def best_fit_map(self, observation: Observation, number: int | None = None) -> Real:
        """The source of `best_fit` as a map, which can be subtracted from ``observation.data``.

        Parameters
        ----------
        observation : Observation
            It gives the Nside, the frame, the beam and the pixel window.
        number : int, optional
            As for `best_fit`.

        Returns
        -------
        ndarray
            µK in RING order, under the mask too. It keeps its monopole and dipole.
        """
        return source_map(observation, [self.best_fit(number)])

    def summary(self) -> dict[str, Any]:
        """This model's part of summary.json.

        Returns
        -------
        dict
            What stands there under ``sources.<model>``.
        """
        summary: dict[str, Any] = self._alone().summary()[self.model.name]
        return summary

    def figures(self, observation: Observation) -> dict[str, Figure]:
        """This model's figures. They may be restyled and saved.

        Parameters
        ----------
        observation : Observation
            The sky that was searched.

        Returns
        -------
        dict of matplotlib.figure.Figure
            By the names of their files, such as "bubble_candidates".
        """
        return self._alone().figures(observation)

    def __repr__(self) -> str:
        return repr(self._alone())

    def _alone(self) -> "SearchResult":
        return SearchResult({self.model.name: self})

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """For `open_run`: the fields of format 1 as today's.

        That did not record whether a search was blind, so only what a list cannot give shows it.

        Parameters
        ----------
        fields : dict
            As they were stored.
        version : int
            The file's format.
        """
        blind = fields["dropped"] or fields.get("one_source") or not fields["candidates"]
        return fields | {"blind": bool(blind)}


class SearchResult(Result, dict[str, ModelResult]):
    """What `search` returns: a dict of each model's `ModelResult`, by the model's name.

    `print` and a notebook show the command's table. It compares, copies and pickles as a dict does.
    Each model has a Bayes factor of its own, as in ``results["bubble"].ln_bayes_factor``.

    Attributes
    ----------
    settings : SearchSettings or None
        Those of the search. None if its models do not share any, as in a result of format 1.
    """

    @property
    def settings(self) -> SearchSettings | None:
        """The settings that all its models share, if there are any."""
        each = [result.settings for result in self.values()]
        are_shared = each and all(settings == each[0] for settings in each)
        return each[0] if are_shared else None

    def copy(self) -> "SearchResult":
        """A shallow copy.

        Returns
        -------
        SearchResult
            It holds the same `ModelResult` for each name.
        """
        return SearchResult(self)
