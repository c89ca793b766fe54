"""The one provider of null skies: isotropic Gaussian skies, seen by a given instrument."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pycore.arrays import Complex, Real, Single, read_only
from pycore.runtime import checkpoint, ranks
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.simulate import draw_correlated_noise
from pycore.sky.solver.inverse_covariance import InverseCovariance, block_length
from pycore.sky.transform import transform
from pycore.sky.view import SkyView, as_block, filter_sky
from pycore.sky.workspace import shared_pieces

# A longer block is solved no faster, and shares worse among ranks.
SKIES_PER_BLOCK = 8

Value = TypeVar("Value")
Pair = tuple[Complex, Complex]


class _Draw(NamedTuple):
    pixels: Real
    cmb: Complex
    """To the band limit of the draw, which under a noise floor lies past the instrument's."""
    rng: np.random.Generator


class NullSky(SkyView):
    """One null sky. Whatever is first asked of it is worked out for its whole block at once."""

    def __init__(
        self, instrument: Instrument, new_stream: Callable[[], np.random.Generator]
    ) -> None:
        super().__init__(instrument)
        self._new_stream = new_stream
        self._draw: _Draw | None = None
        self._pairs: dict[tuple[InverseCovariance, int], Pair] = {}

    @property
    def pixels(self) -> Real:
        return self._drawn().pixels

    @property
    def cmb(self) -> Complex:
        """The coefficients of the CMB in it, in µK and through the beam."""
        return harmonics.truncate(self._drawn().cmb, self.instrument.lmax)

    @property
    def rng(self) -> np.random.Generator:
        """What is left of its random stream, for anything that is added to it."""
        return self._drawn().rng

    def paired(self, inverse: InverseCovariance, lmax: int) -> Pair:
        """A sky's filtered coefficients to `lmax` as we see it, and as a better experiment does.

        It is a sky of its own, and not that of `pixels`. The better experiment has no mask or
        template, and the lowest white noise everywhere. The difference between the two is
        independent of ours. Both hold any noise floor as real noise, so their variance is F.
        """
        if (inverse, lmax) not in self._pairs:
            block = self._companions()
            pairs = _draw_pairs(inverse, lmax, [sky._new_stream() for sky in block])
            for sky, pair in zip(block, pairs, strict=True):
                sky._pairs[inverse, lmax] = pair
        return self._pairs[inverse, lmax]

    def _drawn(self) -> _Draw:
        if self._draw is None:
            block = self._companions()
            draws = _draw_skies(self.instrument, [sky._new_stream() for sky in block])
            for sky, draw in zip(block, draws, strict=True):
                sky._draw = draw
        assert self._draw is not None
        return self._draw


class _SmoothParts(NamedTuple):
    """All but the white noise, in µK, with a row for each sky."""

    cmb: Complex
    """Through the beam."""
    alm: Complex
    """With the correlated noise."""
    maps: Single
    """Of `alm`. Rounding leaves about 2e-5 µK in a pixel, far below any map's noise."""


def _draw_smooth(instrument: Instrument, rngs: Sequence[np.random.Generator]) -> _SmoothParts:
    cmb = np.array([harmonics.draw_alm(instrument.signal_spectrum, rng) for rng in rngs])
    alm = cmb
    if instrument.noise_spectrum.size:
        alm = cmb + np.array([draw_correlated_noise(instrument, rng) for rng in rngs])
    maps = transform(instrument.nside, instrument.lmax, single=True).synthesise(alm)
    return _SmoothParts(cmb, alm, maps)


def _draw_skies(instrument: Instrument, rngs: Sequence[np.random.Generator]) -> Iterator[_Draw]:
    """The skies of `simulate.draw_sky`, by one transform."""
    held = without_floor(instrument)
    smooth = _draw_smooth(held, rngs)
    for rng, alm, smooth_map in zip(rngs, smooth.cmb, smooth.maps, strict=True):
        pixels = held.effective_noise.draw(rng)
        pixels += smooth_map
        np.copyto(pixels, 0.0, where=~held.mask)
        yield _Draw(read_only(pixels), alm, rng)


def _draw_pairs(
    inverse: InverseCovariance, lmax: int, rngs: Sequence[np.random.Generator]
) -> Iterator[Pair]:
    """`NullSky.paired` for each stream."""
    instrument = inverse.instrument
    least = instrument.white_variance.min()
    variance = np.where(instrument.mask, instrument.white_variance, least)
    smooth = _draw_smooth(instrument, rngs)
    noises = _white_maps(variance, rngs)
    filtered = filter_sky(inverse, smooth.maps + noises)

    # The better experiment's noise is a fraction of ours, and a fresh draw.
    fraction = least / variance
    noises *= fraction
    if fraction.min() < 1:
        noises += _white_maps(least * (1 - fraction), rngs)
    noise_alms = transform(instrument.nside, lmax, single=True).adjoint(noises)

    total_power = instrument.smooth_spectrum + least * instrument.pixel_area
    weights = instrument.transfer / total_power
    weights[:FIRST_MULTIPOLE] = 0.0
    for ours, signal, noise_alm in zip(filtered, smooth.alm, noise_alms, strict=True):
        seen = harmonics.truncate(signal, lmax) + instrument.pixel_area * noise_alm
        yield harmonics.truncate(ours, lmax), harmonics.scale(seen, weights)


def _white_maps(variance: Real, rngs: Sequence[np.random.Generator]) -> Real:
    """[sky, pixel]: white noise of this variance, from each stream."""
    maps = np.empty((len(rngs), variance.size))
    for rng, pixels in zip(rngs, maps, strict=True):
        rng.standard_normal(out=pixels)
    maps *= np.sqrt(variance)
    return maps


def best_weights(instrument: Instrument) -> Real:
    """The isotropic weights of the better experiment of `NullSky.paired`."""
    return instrument.isotropic_weights(instrument.white_variance.min())


def keep_values(values: list[Any], *, key: str) -> None:
    """Save a value for each sky as `NullSkies.each` would have. Every MPI rank calls it."""
    batches = ranks.batches(range(len(values)), SKIES_PER_BLOCK)
    checkpoint.keep_missing(
        {checkpoint.batch_key(key, batch): values[batch.start : batch.stop] for batch in batches}
    )


@dataclass(frozen=True)
class NullSkies:
    """A library of null skies. Each has its own random stream, whichever rank draws it.

    They come in blocks, which share each transform and each solve. A sky's numbers do not depend
    on its block, so a `measure` need only look at one sky at a time.

    Attributes
    ----------
    instrument : Instrument
        What sees them.
    seed : int
        The run's.
    purpose : str
        Libraries of different purposes are independent.
    """

    instrument: Instrument
    seed: int
    purpose: str

    def get(self, index: int) -> NullSky:
        """The sky of this number."""
        return NullSky(self.instrument, partial(stream, self.seed, self.purpose, index))

    def each(
        self,
        measure: Callable[[NullSky], Value],
        count: int,
        *,
        key: str,
        label: str,
        per_task: int = SKIES_PER_BLOCK,
    ) -> list[Value]:
        """`measure(sky)` for the first `count` skies, over the ranks. Every MPI rank calls it.

        `key` names the values in the checkpoint, and `label` in the progress bar.
        """
        return self.each_block(
            lambda skies: map(measure, skies), count, key=key, label=label, per_task=per_task
        )

    def each_block(
        self,
        measure: Callable[[Sequence[NullSky]], Iterable[Value]],
        count: int,
        *,
        key: str,
        label: str,
        per_task: int = SKIES_PER_BLOCK,
    ) -> list[Value]:
        """As `each`, for a `measure` that takes a block of skies and gives a value for each."""

        def measure_batch(batch: range) -> list[Value]:
            return checkpoint.remembered(
                checkpoint.batch_key(key, batch),
                lambda: list(chain.from_iterable(map(measure, self.blocks(batch)))),
            )

        batches = ranks.map_tasks(measure_batch, ranks.batches(range(count), per_task), label=label)
        return [value for batch in batches for value in batch]

    def shared(
        self,
        measure: Callable[[Iterator[NullSky]], Value],
        count: int,
        *,
        depends_on: Mapping[str, Any],
        label: str,
        per_task: int = SKIES_PER_BLOCK,
    ) -> list[Value]:
        """`measure(skies)` for each batch of `per_task` skies, made once for the instrument.

        It is for mean fields and the like: see `workspace.shared_pieces`. The values are known
        by `purpose` and `depends_on` alone, so another `measure` needs another of either.
        """
        return shared_pieces(
            self.instrument,
            lambda batch: measure(chain.from_iterable(self.blocks(batch))),
            ranks.batches(range(count), per_task),
            name=self.purpose.replace(" ", "-"),
            depends_on={"seed": self.seed, **depends_on},
            label=label,
        )

    def blocks(self, indices: range) -> Iterator[list[NullSky]]:
        """The skies of these numbers, a block at a time."""
        length = min(block_length(self.instrument.nside), SKIES_PER_BLOCK)
        for block in ranks.batches(indices, length):
            yield as_block([self.get(index) for index in block])
