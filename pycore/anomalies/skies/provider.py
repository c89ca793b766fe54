"""Blocks of null skies in single precision."""

from collections.abc import Callable, Iterator

import numpy as np

from pycore.arrays import Floats, Single
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.floor import without_floor
from pycore.sky.instrument import Instrument
from pycore.sky.transform import transform

CmbChange = Callable[[Floats, range], None]
"""Edits in place the CMB [sky, coefficient] of the skies of these numbers.

The coefficients are in µK, through `BulkSkies.transfer`, and in single precision.
"""


class BulkSkies:
    def __init__(
        self, instrument: Instrument, seed: int, purpose: str, change: CmbChange | None = None
    ) -> None:
        self.instrument = instrument
        self._held = without_floor(instrument)
        self.lmax = self._held.lmax
        self.transfer = self._held.transfer
        self.block_length = 8
        self._seed = seed
        self._purpose = purpose
        self._change = change

    def maps(self, numbers: range) -> Single:
        held = self._held
        rngs = [stream(self._seed, self._purpose, number) for number in numbers]
        alm = np.array([harmonics.draw_alm(held.signal_spectrum, rng) for rng in rngs], "c8")
        if self._change:
            self._change(alm, numbers)
        if held.noise_spectrum.size:
            alm += np.array([harmonics.draw_alm(held.correlated_spectrum, rng) for rng in rngs])
        maps = transform(held.nside, self.lmax, single=True).synthesise(alm)
        for pixels, rng in zip(maps, rngs, strict=True):
            pixels[:] = np.where(held.mask, pixels + held.effective_noise.draw(rng), 0)
        return maps

    def blocks(self, numbers: range) -> Iterator[Single]:
        return map(self.maps, ranks.batches(numbers, self.block_length))
