"""The one provider of null skies: isotropic Gaussian skies, seen by a given instrument."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pycore.arrays import Complex, Real, read_only
from pycore.runtime import checkpoint, ranks
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE
from pycore.sky.noise import WhiteNoise
from pycore.sky.simulate import draw_sky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import SkyView, filter_sky
from pycore.sky.workspace import shared_pieces

Value = TypeVar("Value")


class _Draw(NamedTuple):
    pixels: Real
    cmb: Complex
    rng: np.random.Generator


class NullSky(SkyView):
    """One null sky, which is drawn when it is first looked at."""

    def __init__(
        self, instrument: Instrument, new_stream: Callable[[], np.random.Generator]
    ) -> None:
        super().__init__(instrument)
        self._new_stream = new_stream

    @cached_property
    def _drawn(self) -> _Draw:
        rng = self._new_stream()
        pixels, cmb = draw_sky(self.instrument, rng)
        return _Draw(read_only(pixels), read_only(cmb), rng)

    @property
    def pixels(self) -> Real:
        return self._drawn.pixels

    @property
    def cmb(self) -> Complex:
        """The coefficients of the CMB in it, in µK and through the beam."""
        return self._drawn.cmb

    @property
    def rng(self) -> np.random.Generator:
        """What is left of its random stream, for anything that is added to it."""
        return self._drawn.rng

    def paired(self, inverse: InverseCovariance, lmax: int) -> tuple[Complex, Complex]:
        """A sky's filtered coefficients to `lmax` as we see it, and as a better experiment does.

        It is a sky of its own, and not that of `pixels`. The better experiment has no mask, and
        the lowest noise everywhere. The difference between the two is independent of ours. Both
        hold any noise floor as real noise, so their variance is F.
        """
        rng = self._new_stream()
        instrument = inverse.instrument
        least = instrument.white_variance.min()
        variance = read_only(np.where(instrument.mask, instrument.white_variance, least))
        signal = harmonics.draw_alm(instrument.signal_spectrum, rng)
        noise = WhiteNoise(variance).draw(rng)
        ours = filter_sky(inverse, harmonics.synthesise(signal, instrument.nside) + noise)

        # The better experiment's noise is a fraction of ours, and a fresh draw.
        fraction = least / variance
        fresh = WhiteNoise(read_only(least * (1 - fraction))).draw(rng)
        noise_alm = harmonics.synthesise_adjoint(fraction * noise + fresh, lmax)
        seen = harmonics.truncate(signal, lmax) + instrument.pixel_area * noise_alm

        total_power = instrument.signal_spectrum + least * instrument.pixel_area
        weights = instrument.transfer / total_power
        weights[:FIRST_MULTIPOLE] = 0.0
        return harmonics.truncate(ours, lmax), harmonics.scale(seen, weights)


def best_weights(instrument: Instrument) -> Real:
    """The isotropic weights of the better experiment of `NullSky.paired`."""
    return instrument.isotropic_weights(instrument.white_variance.min())


@dataclass(frozen=True)
class NullSkies:
    """A library of null skies. Each has its own random stream, whichever rank draws it.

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
        return NullSky(self.instrument, lambda: stream(self.seed, self.purpose, index))

    def each(
        self,
        measure: Callable[[NullSky], Value],
        count: int,
        *,
        key: str,
        label: str,
        per_task: int = 1,
    ) -> list[Value]:
        """`measure(sky)` for the first `count` skies, over the ranks. Every MPI rank calls it.

        `key` names the values in the checkpoint, and `label` in the progress bar.
        """

        def measure_batch(batch: range) -> list[Value]:
            return checkpoint.remembered(
                f"{key}-{batch.start}-{batch.stop}",
                lambda: [measure(sky) for sky in self._skies(batch)],
            )

        batches = ranks.map_tasks(measure_batch, ranks.batches(range(count), per_task), label=label)
        return [value for batch in batches for value in batch]

    def shared(
        self,
        measure: Callable[[Iterator[NullSky]], Any],
        count: int,
        *,
        per_task: int,
        depends_on: Mapping[str, Any],
        label: str,
        gather: Callable[..., Any] = shared_pieces,
    ) -> Any:
        """`measure(skies)` for each batch of `per_task` skies, made once for the instrument.

        It is for F, mean fields and the like: see `workspace.shared_pieces`. The values are known
        by `purpose` and `depends_on` alone, so another `measure` needs another of either.
        They come as a list, or with ``gather=shared_sum`` as their sum.
        """
        return gather(
            self.instrument,
            lambda batch: measure(self._skies(batch)),
            ranks.batches(range(count), per_task),
            name=self.purpose.replace(" ", "-"),
            depends_on={"seed": self.seed, **depends_on},
            label=label,
        )

    def _skies(self, batch: range) -> Iterator[NullSky]:
        return map(self.get, batch)
