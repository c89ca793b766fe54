"""One simulation, from its file or array to the pixels that the analyses would see of it."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import healpy
import numpy as np

from pycore.arrays import Indices, Real
from pycore.errors import InputError, reading
from pycore.inputs.sky_maps import inspect_temperature, microkelvin_in, read_temperature
from pycore.runtime.identity import fingerprint
from pycore.simulations.library import ROLE, Part, Simulations
from pycore.simulations.resampling import Averaging, Resampler
from pycore.sky.averaging import Averager
from pycore.sky.fill_values import fill_values
from pycore.sky.geometry import nested_to_ring
from pycore.sky.observation import Observation
from pycore.sky.pixels import as_map
from pycore.sky.preparation import as_stored
from pycore.sky.spellings import Frame

# Fill values are looked for among at most so many pixels, since they must be sorted.
SAMPLED_PIXELS = 100_000


@dataclass(frozen=True)
class Entry:
    """The CMB or the noise of one simulation. Each function does its work once, when it is asked.

    Attributes
    ----------
    name : str
        Its file, or its place in the sequence.
    stamp : object
        It changes whenever the content does, and costs next to nothing.
    sha256 : callable
        Gives the hash of the content.
    pixels : callable
        Gives the map in µK, at the Nside of the screened map and zero under its mask.
    """

    name: str
    stamp: Any
    sha256: Callable[[], str]
    pixels: Callable[[], Real]


class Reader:
    """Treats simulations as a map was treated. The observation is that before it was screened.

    Attributes
    ----------
    key : str
        The fingerprint of all that fixes an entry's pixels, beside its content and the observation.
    """

    def __init__(self, simulations: Simulations, observation: Observation) -> None:
        self._simulations = simulations
        self._section = simulations.key
        self._given = observation
        self._seen = as_stored(observation)
        self._reading = simulations.reading._replace(fallback_frame=observation.frame)
        self._resamplers: dict[tuple[int, Part], Averaging] = {}
        self._averager: Averager | None = None
        self._kept_sample = cache(partial(_kept_sample, observation))

        stated = simulations.format
        self.key = fingerprint(
            {
                "reading": self._reading,
                "beam": simulations.beam,
                "pixel window": stated.pixel_window,
                "smooth noise": stated.smooth_noise,
            }
        )

    def entry(self, part: Part, index: int) -> Entry:
        """A file is not read yet. An array is made small at once, since it may be a large one."""
        given = self._simulations.maps[part][index]
        if isinstance(given, str | os.PathLike):
            path = Path(given)
            stamp = _stamp(path)
            sha256 = cache(partial(_file_sha256, path, stamp))
            return Entry(str(path), stamp, sha256, cache(partial(self._read, path, stamp, part)))

        name = f"{part}[{index}]"
        fine = self._array_in_uK(given, name)
        digest = hashlib.sha256(fine.data).hexdigest()
        pixels = self._like_the_map(fine, name, part)
        return Entry(name, digest, lambda: digest, lambda: pixels)

    def inspect(self, path: Path, part: Part) -> None:
        """Raise InputError for all that a file's headers show to be wrong."""
        nside, frame = inspect_temperature(path, self._reading, ROLE)
        self._require_frame(frame, str(path))
        self._resampler(nside, str(path), part)

    def _resampler(self, nside: int, name: str, part: Part) -> Averaging:
        """For maps of this Nside. `name` is that of one, for a refusal."""
        if (nside, part) not in self._resamplers:
            self._resamplers[nside, part] = self._new_resampler(nside, name, part)
        return self._resamplers[nside, part]

    def _new_resampler(self, nside: int, name: str, part: Part) -> Averaging:
        given = self._given
        if nside < given.nside:
            raise InputError(
                f"{ROLE} {name} has Nside {nside}, and the map {given.nside}: "
                "lower the map's to match it"
            )
        stated = self._simulations.format
        if part == "cmb":
            window = given.pixel_window if stated.pixel_window is None else stated.pixel_window
            return Resampler(
                given, nside, self._simulations.beam, self._section, pixel_window=window
            )
        if stated.smooth_noise is False:
            return Averaging(given, nside)

        is_unlike_cmb = self._simulations.listed_nside() not in (None, nside)
        if is_unlike_cmb and stated.beam is not None and stated.smooth_noise is None:
            raise InputError(
                f"{ROLE} {name} has another Nside than the CMB's files, so their beam may not be "
                f"its own: set {self._section}.smooth_noise, to false if it is as the map holds it"
            )
        return self._resampler(nside, name, "cmb")

    def _read(self, path: Path, stamp: Any, part: Part) -> Real:
        found = read_temperature(path, self._reading, ROLE)
        _require_unchanged(path, stamp)
        self._require_frame(found.frame, str(path))
        return self._like_the_map(found.data_uK, str(path), part)

    def _array_in_uK(self, given: Any, name: str) -> Real:
        """A copy in RING order, with NaN where it has no value."""
        if isinstance(given, Observation):
            self._require_frame(given.frame, name)
            return np.where(given.mask, given.data, np.nan)

        how = self._reading
        self._require_frame(how.frame or self._given.frame, name)
        pixels = as_map(given, f"{ROLE} {name}")
        pixels *= microkelvin_in(how.unit or "uK", self._section, f"{ROLE} {name}")
        return nested_to_ring(pixels) if how.ordering == "nested" else pixels

    def _require_frame(self, frame: Frame, name: str) -> None:
        if frame != self._given.frame:
            raise InputError(
                f"{ROLE} {name} is in the {frame} frame, and the map in the {self._given.frame}: "
                f"rotate it, or set {self._section}.frame if its header is wrong"
            )

    def _like_the_map(self, fine: Real, name: str, part: Part) -> Real:
        given = self._given
        resampler = self._resampler(healpy.npix2nside(fine.size), name, part)
        self._blank_fill_values(fine, name)
        pixels = resampler(fine, zero_is_missing=part == "cmb")
        pixels[~given.mask] = 0.0
        if given.nside > self._seen.nside:
            self._averager = self._averager or Averager(given, self._seen.nside)
            pixels = self._averager(pixels)
        pixels[~self._seen.mask] = 0.0

        if missing := np.count_nonzero(np.isnan(pixels)):
            place = "within a beam of" if resampler.smooths else "in"
            raise InputError(
                f"{ROLE} {name} lacks values {place} {missing} of the pixels that the map's mask "
                "keeps, as if it had a wider mask: give whole skies, or widen sky.mask"
            )
        return pixels

    def _blank_fill_values(self, fine: Real, name: str) -> None:
        """As in the map, a value such as the zero that a mask leaves stands for missing data."""
        sample = fine[self._kept_sample(healpy.npix2nside(fine.size))]
        sample = sample[~np.isnan(sample)]
        try:
            found = fill_values(sample) if sample.size else []
        except InputError as error:
            raise InputError(f"{ROLE} {name}: {error}") from None
        for value in found:
            fine[fine == value] = np.nan


def _kept_sample(observation: Observation, nside: int) -> Indices:
    """Pixels of this Nside, spread over those that the observation's mask keeps."""
    size = healpy.nside2npix(nside)
    pixels = np.arange(0, size, 1 + size // SAMPLED_PIXELS)
    parents = healpy.vec2pix(observation.nside, *healpy.pix2vec(nside, pixels))
    return pixels[observation.mask[parents]]


def _stamp(path: Path) -> tuple[Any, ...]:
    """Any write moves the change time, even one that puts the modification time back."""
    with reading(path, ROLE):
        state = path.stat()
    return os.path.realpath(path), state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns


def _require_unchanged(path: Path, stamp: Any) -> None:
    if _stamp(path) != stamp:
        raise InputError(
            f"{ROLE} {path} changed while it was being read: run again once it is whole"
        )


def _file_sha256(path: Path, stamp: Any) -> str:
    with reading(path, ROLE), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    _require_unchanged(path, stamp)
    return digest
