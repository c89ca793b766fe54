"""A study's plan: what each variation will do, and the order in which they share the most work."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from pycore import plan
from pycore.job import Job
from pycore.output.text import INDENT
from pycore.runtime.identity import fingerprint
from pycore.sky.instrument import instrument_fields
from pycore.sky.preparation import as_stored
from pycore.sky.workspace import floor_as_noise


class Likeness(NamedTuple):
    """Fingerprints of a variation. Two share more of their work, the more of these agree."""

    covariance: str
    instrument: str
    settings: str


class Outline(NamedTuple):
    """All that is kept of a checked variation until its turn."""

    sky_lines: list[str]
    step_lines: list[str]
    notes: list[str]
    estimate: plan.Estimate
    likeness: Likeness
    is_finished: bool


def outline(job: Job, notes: list[str], *, is_finished: bool) -> Outline:
    """That of a screened job, with the notes on resuming it."""
    seen = as_stored(job.observation)
    likeness = Likeness(
        covariance=fingerprint(instrument_fields(floor_as_noise(seen))),
        instrument=fingerprint(instrument_fields(seen)),
        settings=fingerprint({"settings": job.config.model_dump_json(exclude={"sky"})}),
    )
    steps = [cost.text for cost in job.costs]
    return Outline(plan.sky_lines(job), steps, notes, plan.estimate(job), likeness, is_finished)


def lines(variation: Outline, earlier: Outline | None) -> list[str]:
    """A variation's part of the plan. Its steps are left out if the one before had the same."""
    steps = variation.step_lines
    if variation.is_finished:
        steps = ["It is finished already."]
    elif earlier is not None and not earlier.is_finished and earlier.step_lines == steps:
        steps = ["The analyses are as above."]
    return indented([*variation.sky_lines, *steps, *variation.notes])


def indented(texts: Iterable[str]) -> list[str]:
    """As they stand under a variation's name."""
    return [INDENT + text for text in texts]


def conclusion(outlines: Mapping[str, Outline]) -> list[str]:
    """The end of the plan: what is shared, and the cost of the whole."""
    waiting = {name: each for name, each in outlines.items() if not each.is_finished}
    groups: dict[str, list[str]] = {}
    for name in running_order(waiting):
        groups.setdefault(waiting[name].likeness.covariance, []).append(name)
    shared = [names for names in groups.values() if len(names) > 1]

    texts = [f"Variations to run: {len(waiting)} of {len(outlines)}"]
    texts += [
        f"These have one covariance, and share its work: {', '.join(each)}" for each in shared
    ]
    if waiting:
        texts += plan.cost_lines([each.estimate for each in waiting.values()])
    if shared:
        texts.append("That time takes nothing off for the shared work.")
    return texts


def running_order(outlines: Mapping[str, Outline]) -> list[str]:
    """Those that are alike follow each other, since only the latest one's work is kept."""
    firsts: dict[tuple[str, ...], int] = {}
    places = {}
    for name, each in outlines.items():
        starts = [each.likeness[: length + 1] for length in range(len(each.likeness))]
        places[name] = [firsts.setdefault(start, len(firsts)) for start in starts]
    return sorted(outlines, key=lambda name: (places[name], not outlines[name].is_finished))


def lenders(outlines: Mapping[str, Outline]) -> list[str]:
    """The finished variations whose null skies will serve the next one that is run."""
    return [
        name
        for name, following in pairwise(running_order(outlines))
        if outlines[name].is_finished
        and not outlines[following].is_finished
        and outlines[name].likeness == outlines[following].likeness
    ]
