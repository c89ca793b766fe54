"""The posterior of the CMB in an isotropic Gaussian sky: its mean, and draws from it.

The mean is W d = C_ℓ × transfer × Yᵀ C⁻¹ d. A draw is a new sky s, plus W times the map less a
simulated map of s (Hoffman and Ribak 1991).
"""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral

import numpy as np

from pycore.algebra.field import Field
from pycore.algebra.results import MapsResult
from pycore.algebra.settings import MapsSettings, seen_by_algebra
from pycore.arrays import Complex, Real, read_only
from pycore.contract import public_call
from pycore.errors import InputError
from pycore.runtime import checkpoint, ranks
from pycore.runtime.identity import fingerprint
from pycore.runtime.streams import stream
from pycore.sky import harmonics
from pycore.sky.degrade import FINEST_NSIDE
from pycore.sky.observation import Observation
from pycore.sky.simulate import noisy_map
from pycore.sky.solver.inverse_covariance import block_length

# A field's error along any direction, in σ of the posterior.
POSTERIOR_ACCURACY = 0.1
# The same in σ of the prior, as a solve takes it, stays within these. Rounding sets the first.
SOLVE_ACCURACY_LIMITS = (1e-6, 1e-3)
LABEL = "Blocks of constrained realisations"


def wiener_filter(observation: Observation, *, nside: int = FINEST_NSIDE) -> Field:
    """The posterior mean of the CMB, if the sky is isotropic with the observation's spectrum.

    It allows for the mask, all the noise and any templates. It fades where the map says little:
    deep in the mask, and on scales below the noise. Each MPI rank that calls it works alone.

    Parameters
    ----------
    observation : Observation
        The sky. It is checked as for an analysis.
    nside : int, default 512
        A finer map is averaged to this. It is a power of 2, from 8 to 512.

    Returns
    -------
    Field
        As coefficients, a map or a file, with the beam or without.

    Raises
    ------
    InputError
        If the map is far from its description.
    """
    with ranks.each_rank_alone():
        sky = seen_by_algebra(observation, nside)
        return _field(sky, _filtered(sky, sky.data))


def constrained_realisations(
    observation: Observation,
    numbers: int | Iterable[int],
    *,
    seed: int = 0,
    nside: int = FINEST_NSIDE,
) -> list[Field]:
    """Independent draws from the posterior of the CMB, whose mean is `wiener_filter`.

    Each agrees with the map where that is measured, and has the spectrum's full power everywhere,
    up to its `lmax`. Under MPI every rank calls it, and gets them all.

    Parameters
    ----------
    observation : Observation
        The sky. It is checked as for an analysis.
    numbers : int or iterable of int
        How many to draw, or which, such as ``range(100, 200)``. They are numbered from 0.
    seed : int, default 0
        A sky's realisation depends only on this and on its number.
    nside : int, default 512
        A finer map is averaged to this. It is a power of 2, from 8 to 512.

    Returns
    -------
    list of Field
        One for each number.

    Raises
    ------
    InputError
        If the map is far from its description, or a number is not a whole one from 0.
    """
    listed = _listed(numbers)
    ranks.require_alike(numbers=listed)
    with public_call("realisations", observation=observation, seed=seed, nside=nside):
        draws = Draws(seen_by_algebra(observation, nside), seed)
        drawn = ranks.map_tasks(draws.fields, draws.blocks(listed), label=LABEL)
        return [field for block in drawn for field in block]


def maps(
    observation: Observation, settings: MapsSettings | None = None, *, seed: int = 0
) -> MapsResult:
    """What the config's `maps` section makes, as a result for `write_results`.

    The result holds only the first realisation. `write_results` draws them a few at a time, as it
    writes their files. Under MPI every rank calls it, and gets the result.

    Parameters
    ----------
    observation : Observation
        The sky.
    settings : MapsSettings, optional
        By default only the Wiener filter is made.
    seed : int, default 0
        That of `constrained_realisations`.

    Returns
    -------
    MapsResult

    Raises
    ------
    InputError
        If the map is far from its description.
    """
    settings = settings or MapsSettings()
    nside = settings.nside
    first = constrained_realisations(
        observation, min(settings.realisations, 1), seed=seed, nside=nside
    )
    wiener = ranks.on_root(lambda: wiener_filter(observation, nside=nside))
    return MapsResult(settings, seed, wiener, next(iter(first), None))


class Draws:
    """A sky's realisations for one seed. Each block of them is a piece of any checkpoint."""

    def __init__(self, sky: Observation, seed: int) -> None:
        self._sky = sky
        self._seed = seed
        self._origin = fingerprint({"sky": sky, "seed": seed})

    def blocks(self, numbers: Sequence[int]) -> list[list[int]]:
        """The numbers, in lists that are solved together."""
        length = block_length(self._sky.nside)
        return [list(numbers[first : first + length]) for first in range(0, len(numbers), length)]

    def fields(self, block: list[int]) -> list[Field]:
        """Those of one block."""
        key = f"realisations-{fingerprint({'origin': self._origin, 'numbers': block})}"
        # The files are written outside the analysis' own part of the checkpoint.
        with checkpoint.for_any_analysis():
            drawn = checkpoint.remembered(key, lambda: _drawn(self._sky, block, self._seed))
        return [_field(self._sky, alm) for alm in drawn]

    def prepare(self, count: int) -> None:
        """Leave the first `count` in the checkpoint, and none in memory. Every rank calls it."""

        def keep(block: list[int]) -> None:
            self.fields(block)

        ranks.map_tasks(keep, self.blocks(range(count)), label=LABEL)

    def one_by_one(self, count: int) -> Iterator[Field]:
        """The first `count`, with only a block of them in memory."""
        for block in self.blocks(range(count)):
            yield from self.fields(block)


def _listed(numbers: int | Iterable[int]) -> list[int]:
    given = list(numbers) if isinstance(numbers, Iterable) else [numbers]
    for number in given:
        if not isinstance(number, Integral) or int(number) < 0:
            raise InputError(f"realisations are counted in whole numbers from 0, not {number!r}")
    return [int(each) for each in (given if isinstance(numbers, Iterable) else range(numbers))]


def _drawn(sky: Observation, numbers: list[int], seed: int) -> Complex:
    """[realisation, coefficient]."""
    fields = []
    differences = []
    for number in numbers:
        rng = stream(seed, "constrained realisation", number)
        alm = harmonics.draw_alm(sky.spectrum[: sky.lmax + 1], rng)
        difference = sky.data - noisy_map(sky, harmonics.scale(alm, sky.transfer), rng)
        if sky.noise.floor is not None:
            # C has noise that the map lacks. Without it, a draw would lack power near the floor.
            difference += np.sqrt(sky.noise.floor) * rng.standard_normal(difference.size)
        fields.append(alm)
        differences.append(difference)
    return np.array(fields) + _filtered(sky, np.array(differences))


def _filtered(sky: Observation, pixels: Real) -> Complex:
    """W times a map, or each of a block."""
    # No mode's posterior is narrower than its prior by more than this.
    least_noise = sky.white_variance.min() * sky.pixel_area
    narrowing = np.sqrt(least_noise / (least_noise + sky.signal_spectrum.max()))
    accuracy = float(np.clip(POSTERIOR_ACCURACY * narrowing, *SOLVE_ACCURACY_LIMITS))
    return harmonics.scale(sky.workspace.inverse.filter(pixels, accuracy=accuracy), sky.spectrum)


def _field(sky: Observation, alm: Complex) -> Field:
    return Field(read_only(alm), sky.transfer, sky.nside, sky.frame)
