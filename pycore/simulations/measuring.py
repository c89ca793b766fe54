"""The statistics of the user's simulations: a few at a time, over the ranks, and resumable."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pycore.arrays import Real
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.simulations.library import Part, Simulations
from pycore.simulations.power import PowerCheck
from pycore.simulations.reader import Entry, Reader
from pycore.simulations.results import UsedMap, UsedSimulations
from pycore.sky.cleaning import cleaned
from pycore.sky.null_skies import SKIES_PER_BLOCK
from pycore.sky.observation import Observation
from pycore.sky.preparation import as_stored
from pycore.sky.solver.inverse_covariance import block_length
from pycore.sky.view import MapView, SkyView, as_block

# A task holds its maps of noise for so many blocks. A longer one would share worse among ranks.
BLOCKS_PER_TASK = 4
HEADERS_PER_TASK = 50
# The headers of such a file cannot all be reached without unpacking it.
PACKED_SUFFIXES = (".gz", ".bz2", ".zip")
# Fewer maps of noise than this do not show how the noise scatters.
FEW_NOISE_MAPS = 10

Item = TypeVar("Item")


class Measuring(Protocol):
    """The statistics that the simulations go through, as `calibration.battery.Battery` has them."""

    observation: Observation
    key: str

    def view(self, pixels: Real) -> MapView: ...

    def reduce(self, skies: Sequence[SkyView]) -> list[Real]: ...

    def reduce_map(self) -> list[Real]: ...

    def values_among(
        self, reduced: Sequence[Real], mean_of_others: Callable[[Real], Real]
    ) -> Real: ...


class _Sky(NamedTuple):
    """One simulation: its CMB, and any noise."""

    entries: list[Entry]

    @property
    def name(self) -> str:
        return " + ".join(entry.name for entry in self.entries)

    def pixels(self, check: PowerCheck) -> Real:
        """The noise is checked apart, since the sum's power may not show that it is missing."""
        total = np.sum([entry.pixels() for entry in self.entries], axis=0)
        for noise in self.entries[1:]:
            check.require_noise(noise.pixels(), noise.name)
        return total


class _Measured(NamedTuple):
    """Of one simulation."""

    maps: list[UsedMap]
    """Its CMB, and any noise."""
    power: Real
    reduced: list[Real]
    """For each statistic."""


def check_simulations(observation: Observation, simulations: Simulations) -> None:
    """Refuse what the headers and the first sky show to be wrong. Every MPI rank calls it."""
    if observation.data_sha256 in simulations.checked:
        return
    ranks.require_alike(simulations=[simulations.count, simulations.noise_count])
    reader = Reader(simulations, observation)
    parts: list[Part] = ["cmb", "noise"]
    files = [(path, part) for part in parts for path in _unpacked(simulations.listed_files(part))]
    ranks.map_tasks(
        lambda batch: _inspect(reader, batch),
        _in_runs(files, HEADERS_PER_TASK),
        label="Simulations: batches of headers",
    )

    check = _power_check(observation, simulations)

    def check_first() -> None:
        sky = _sky(simulations, reader, 0, partial(reader.entry, "noise"))
        seen = cleaned(as_stored(observation).with_data(sky.pixels(check)))
        check.require_plausible(check.measure(seen.data), sky.name)

    ranks.on_root(check_first)
    simulations.checked.add(observation.data_sha256)


def measure_simulations(
    battery: Measuring, observation: Observation, simulations: Simulations, title: str
) -> tuple[Real, Real, UsedSimulations]:
    """The map's values, the simulations' [sky, description], and what was used.

    Every MPI rank calls it. The observation is that of the battery, before it was screened.
    """
    reader = Reader(simulations, observation)
    check = _power_check(observation, simulations)

    def measure_task(blocks: Sequence[range]) -> dict[int, _Measured]:
        noise = cache(partial(reader.entry, "noise"))
        found: dict[int, _Measured] = {}
        for block in blocks:
            skies = [_sky(simulations, reader, index, noise) for index in block]
            found |= dict(zip(block, _measured(skies, battery, reader, check), strict=True))
        return found

    tasks = tasks_for(simulations.count, simulations.noise_count)
    parts = ranks.map_tasks(measure_task, tasks, label=f"{title}: batches of simulations")
    by_index = {index: sky for part in parts for index, sky in part.items()}
    skies = [by_index[index] for index in range(simulations.count)]
    used = _record(skies, simulations, check)

    def values_of_all() -> Real:
        of_map = battery.reduce_map()
        reduced = [
            np.concatenate([own, [sky.reduced[place] for sky in skies]])
            for place, own in enumerate(of_map)
        ]
        return battery.values_among(reduced, partial(mean_of_others, simulations.noise_count))

    values = ranks.on_root(values_of_all)
    return values[0], values[1:], used


def mean_of_others(noise_count: int, values: Real) -> Real:
    """Each sky's mean of `values` [sky, ...] over those that do not share its noise.

    The map comes first, and then simulations that take `noise_count` maps of noise in turn. If
    they all share one, each leaves out only itself.
    """
    simulations = len(values) - 1
    period = noise_count if noise_count > 1 else simulations
    groups = np.r_[period, np.arange(simulations) % period]
    sums = np.zeros((period + 1, *values.shape[1:]), np.result_type(values, float))
    np.add.at(sums, groups, values)
    others = len(values) - np.bincount(groups)
    return ((sums.sum(axis=0) - sums).T / others).T[groups]


def tasks_for(count: int, noise_count: int) -> list[Sequence[range]]:
    """The skies in blocks, and together in a task those blocks that take the same maps of noise.

    More skies leave the earlier blocks as they are, so a longer run reuses a shorter one's.
    """
    period = count
    if noise_count:
        period = noise_count * max(SKIES_PER_BLOCK // noise_count, 1)
    rounds = ranks.batches(range(count), period)

    tasks: list[Sequence[range]] = []
    for first in range(0, period, SKIES_PER_BLOCK):
        blocks = [each[first : first + SKIES_PER_BLOCK] for each in rounds]
        tasks += _in_runs([block for block in blocks if block], BLOCKS_PER_TASK)
    return tasks


def _in_runs(items: Sequence[Item], length: int) -> list[Sequence[Item]]:
    return [items[run.start : run.stop] for run in ranks.batches(range(len(items)), length)]


def _inspect(reader: Reader, files: Sequence[tuple[Path, Part]]) -> None:
    for path, part in files:
        reader.inspect(path, part)


def _unpacked(files: list[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() not in PACKED_SUFFIXES]


def _power_check(observation: Observation, simulations: Simulations) -> PowerCheck:
    wanted = simulations.format.check_power
    judges_bands = observation.check_power if wanted is None else wanted
    return PowerCheck(as_stored(observation), simulations.key, judges_bands=judges_bands)


def _sky(
    simulations: Simulations, reader: Reader, index: int, noise: Callable[[int], Entry]
) -> _Sky:
    entries = [reader.entry("cmb", index)]
    if simulations.noise_count:
        entries.append(noise(index % simulations.noise_count))
    return _Sky(entries)


def _measured(
    skies: Sequence[_Sky], battery: Measuring, reader: Reader, check: PowerCheck
) -> list[_Measured]:
    """A block's piece is known by its files' contents. Those are hashed only if they are new."""
    stamps = [[entry.stamp for entry in sky.entries] for sky in skies]
    hashes = checkpoint.remembered(
        f"hashes-{fingerprint({'stamps': stamps})}",
        lambda: [[entry.sha256() for entry in sky.entries] for sky in skies],
    )
    key = fingerprint({"hashes": hashes, "reader": reader.key, "statistics": battery.key})
    piece = checkpoint.remembered(f"simulations-{key}", lambda: _piece(skies, battery, check))

    measured = []
    for place, sky in enumerate(skies):
        power = piece["power"][place]
        check.require_plausible(power, sky.name)  # the piece may be of a run that did not check
        names = [entry.name for entry in sky.entries]
        maps = list(map(UsedMap, names, hashes[place]))
        measured.append(_Measured(maps, power, [each[place] for each in piece["reduced"]]))
    return measured


def _piece(skies: Sequence[_Sky], battery: Measuring, check: PowerCheck) -> dict[str, Any]:
    powers = []
    reduced = []
    for solved_together in _in_runs(skies, block_length(battery.observation.nside)):
        views = as_block([battery.view(sky.pixels(check)) for sky in solved_together])
        for sky, view in zip(solved_together, views, strict=True):
            powers.append(check.measure(view.pixels))
            check.require_plausible(powers[-1], sky.name)
        reduced.append(battery.reduce(views))
    by_statistic = [np.concatenate(each) for each in zip(*reduced, strict=True)]
    return {"power": np.array(powers), "reduced": by_statistic}


def _record(
    skies: Sequence[_Measured], simulations: Simulations, check: PowerCheck
) -> UsedSimulations:
    cmb = [sky.maps[0] for sky in skies]
    noise = [sky.maps[1] for sky in skies[: simulations.noise_count]]
    distinct = len({each.sha256 for each in cmb})
    independent = min(distinct, len(noise) or distinct)
    mean_power, caveats = check.judge_mean(np.array([sky.power for sky in skies]), independent)

    if distinct < len(cmb):
        caveats.append(
            f"Only {distinct} of the {len(cmb)} simulations have a CMB of their own, and the rest "
            "are copies, so the p-values are less sure than their intervals say."
        )
    if 0 < len(noise) < min(FEW_NOISE_MAPS, len(cmb)):
        caveats.append(
            f"The simulations have too few maps of noise ({len(noise)}) to show how it scatters, "
            "so a p-value holds only where the noise matters little."
        )
    return UsedSimulations(cmb, noise, mean_power, _notes(simulations), caveats)


def _notes(simulations: Simulations) -> list[str]:
    count = simulations.count
    notes = []
    if not simulations.is_whole:
        notes.append(f"They are the first {count} of {len(simulations.maps['cmb'])}.")
    if 0 < simulations.noise_count < count:
        notes.append(
            f"The {count} maps of the CMB share {simulations.noise_count} of noise, "
            "which are reused in turn."
        )
    if simulations.beam is not None:
        noise = (
            "but not their noise" if simulations.format.smooth_noise is False else "noise and all"
        )
        notes.append(f"They were smoothed from their own beam to the map's, {noise}.")
    return notes
