"""Which of a run's results each analysis uses."""

from collections.abc import Collection
from itertools import takewhile

from pycore.analyses import ANALYSES
from pycore.contract import Explaining


def used_by(name: str, present: Collection[str]) -> dict[str, Explaining]:
    """Those of the `present` analyses whose explanations this one takes, in the table's order."""
    if ANALYSES[name].with_earlier is None:
        return {}
    before = takewhile(lambda analysis: analysis.name != name, ANALYSES.values())
    return {
        analysis.name: analysis.explaining
        for analysis in before
        if analysis.name in present and analysis.explaining is not None
    }
