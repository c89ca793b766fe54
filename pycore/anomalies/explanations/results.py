"""The statistics' p-values under each explanation, and what must be said beside them."""

from dataclasses import dataclass, field
from typing import Literal

from pycore.contract import stored
from pycore.significance.results import PValue

Kind = Literal["subtracted", "drawn"]

USED_TWICE = "Each explanation was fitted to this same sky, so the sky is used twice."
BIASES: dict[Kind, str] = {
    "subtracted": (
        "A best fit also takes up chance features, and no fit is subtracted from the null skies. "
        "So a p-value that rises is biased high, in the explanation's favour. A fit removes power "
        "too, which biases the p-value of a lack of power low."
    ),
    "drawn": (
        "Skies from a posterior are made to resemble this one. So the p-values among them are "
        "biased high, in the explanation's favour."
    ),
}
HOW_TO_READ = "An explanation whose ln B is not well above 0 says little, whatever its p-values."


@stored
@dataclass(frozen=True, kw_only=True)
class Explained:
    """The statistics, if one explanation is granted. Its p-values are biased: see `caveat`.

    Attributes
    ----------
    title : str
        What the explanation is.
    kind : {"subtracted", "drawn"}
        The map less a fit is ranked among the null skies, or the map as it is among skies that are
        drawn from a posterior.
    ln_bayes_factor, ln_bayes_factor_error : float or None
        The explanation's own, with it over without. None if its analysis gives no verdict.
    note : str
        Sentences on just what was subtracted or drawn.
    skies : int
        How many the map was ranked among.
    values : dict of float
        Each statistic of the map that was ranked, by name.
    p_values : dict of PValue
        By the same names.
    joint : PValue
        For the most unusual of them, allowing for having tried them all.
    """

    title: str
    kind: Kind
    ln_bayes_factor: float | None
    ln_bayes_factor_error: float | None
    note: str
    skies: int
    values: dict[str, float]
    p_values: dict[str, PValue]
    joint: PValue

    @property
    def label(self) -> str:
        """What was done, for a row of a table."""
        if self.kind == "subtracted":
            return f"without {self.title}"
        return f"among skies from {self.title}"

    @property
    def caveat(self) -> str:
        """Which way its p-values are biased, and why."""
        return f"{USED_TWICE} {BIASES[self.kind]}"


@stored
@dataclass(frozen=True)
class Explanations:
    """All the explanations that were tried.

    Attributes
    ----------
    tried : dict of Explained
        By a name such as "bianchi_left", which starts with that of the analysis.
    absent : dict of str
        For each analysis that offered none, a sentence that says why.
    """

    tried: dict[str, Explained] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)

    @property
    def caveats(self) -> list[str]:
        """The sentences that must stand wherever the p-values of `tried` do."""
        kinds = {each.kind for each in self.tried.values()}
        biases = [bias for kind, bias in BIASES.items() if kind in kinds]
        return [USED_TWICE, *biases, HOW_TO_READ] if biases else []
