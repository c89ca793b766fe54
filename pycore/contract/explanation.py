"""What a result offers a later analysis, which asks whether it explains that one's findings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycore.arrays import Complex, Real
from pycore.contract.result import Result
from pycore.sky.observation import Observation


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """A model that was fitted to the map. It is a `Fit` or an `Ensemble`.

    Attributes
    ----------
    name : str
        Tells it from the others of its result, such as "left".
    title : str
        What it is, for a row of a table, such as "the left-handed pattern".
    ln_bayes_factor, ln_bayes_factor_error : float or None
        With it over without. None if the analysis gives no verdict.
    note : str
        Sentences on just what is subtracted or drawn.
    """

    name: str
    title: str
    ln_bayes_factor: float | None
    ln_bayes_factor_error: float | None
    note: str


@dataclass(frozen=True, kw_only=True)
class Fit(Explanation):
    """A pattern to subtract from the map.

    Attributes
    ----------
    seen_by : callable
        From an observation to the pattern's map in µK: through its beam, at its Nside and in its
        frame.
    """

    seen_by: Callable[[Observation], Real]


Redraw = Callable[[Complex, np.random.Generator], Complex]
"""From an isotropic CMB and a random stream to the CMB of another model.

Both are coefficients in µK and healpy's order, with no beam.
"""


@dataclass(frozen=True, kw_only=True)
class Ensemble(Explanation):
    """A way to draw skies that are not isotropic.

    Attributes
    ----------
    lmax : int
        The highest multipole that it changes.
    redraw : callable
        From a frame and a band limit of at most `lmax` to the `Redraw` for such coefficients.
    depends_on : dict
        The numbers, arrays and settings that fix its skies. They name its pieces in a checkpoint.
    """

    lmax: int
    redraw: Callable[[str, int], Redraw]
    depends_on: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Explaining:
    """An analysis' part in explaining what a later one finds.

    Attributes
    ----------
    offers : callable
        From a converged result to each `Fit` and `Ensemble`. Each is a row of a table, so a few do.
    map_hashes : callable
        From a result to the hashes of the maps that it was fitted to, so that a script cannot pass
        another map's. By default it is the result's field `data_sha256`, which holds
        ``sky.preparation.as_stored(observation).data_sha256``.
    ensembles : callable
        From the request to the number of ensembles that its result will offer, for the plan.
    """

    offers: Callable[[Any], Iterable[Fit | Ensemble]]
    map_hashes: Callable[[Any], Iterable[str | None]] = lambda result: [
        getattr(result, "data_sha256", None)
    ]
    ensembles: Callable[[Any], int] = lambda request: 0


@dataclass(frozen=True)
class Earlier:
    """What the analyses before one have to offer it. Only those with `Explaining` count.

    Attributes
    ----------
    results : sequence of Result
        Converged or not. The plan comes before any, and has none.
    failed : sequence of str
        The names of the analyses that gave no result.
    planned_ensembles : int
        How many ensembles they are expected to offer.
    """

    results: Sequence[Result] = ()
    failed: Sequence[str] = ()
    planned_ensembles: int = 0
