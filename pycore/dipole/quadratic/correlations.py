"""All that the quadratic estimator needs of a sky: each multipole's power, and its tie to the next.

They depend on neither α nor the pivot, so one set of null skies serves every model to an lmax.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import healpy
import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.settings import DipoleSettings
from pycore.sky import harmonics
from pycore.sky.null_skies import NullSkies, NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance

SKIES_PER_TASK = 8
LABEL = "Dipole: null skies for the quadratic estimate"


class Correlations(NamedTuple):
    """Of a sky's inverse-variance filtered coefficients x, in 1/µK². Many skies add a first axis.

    Attributes
    ----------
    power : ndarray
        The sum of squares over m, from ℓ = 0 to lmax + 1.
    pairs : ndarray
        [axis, ℓ] from ℓ = 0 to lmax: the integral over the sky of n_axis x_ℓ(n) x_ℓ₊₁(n), where
        x_ℓ is the map of one multipole.
    """

    power: Real
    pairs: Real

    def up_to(self, lmax: int) -> "Correlations":
        """Those that a modulation to a lower `lmax` needs."""
        return Correlations(self.power[..., : lmax + 2], self.pairs[..., : lmax + 1])

    def weighted(self, couplings: Real, expected_power: Real | None) -> Real:
        """[index, axis] after any axis of skies: the pairs' sums with `couplings` [index, ℓ].

        With `expected_power`, each multipole up to lmax is first scaled to that.
        """
        pairs = self.pairs
        if expected_power is not None:
            scales = np.ones(self.power.shape)
            scales[..., 2:-1] = np.sqrt(expected_power[2:-1] / self.power[..., 2:-1])
            pairs = pairs * (scales[..., :-1] * scales[..., 1:])[..., None, :]
        return np.einsum("al,...il->...ai", couplings, pairs)


class Training(NamedTuple):
    """Null skies as we see them, and as the better experiment of `NullSky.paired` does, if any."""

    ours: Correlations
    better: Correlations | None

    def up_to(self, lmax: int) -> "Training":
        """What a modulation to a lower `lmax` needs."""
        return Training(self.ours.up_to(lmax), self.better and self.better.up_to(lmax))


class Correlator:
    """Measures `Correlations` for a modulation up to `lmax`."""

    def __init__(self, lmax: int) -> None:
        self._lmax = lmax
        self._step = Modulation(DipoleSettings(lmax=lmax))

    def __call__(self, filtered: Complex) -> Correlations:
        """`filtered` is a sky view's, and reaches at least lmax + 1."""
        lmax = self._lmax
        filtered = harmonics.truncate(filtered, lmax + 1)
        modes = 2 * np.arange(lmax + 2) + 1
        signs = (-1.0) ** np.arange(lmax - 2)

        pairs = np.zeros((3, lmax + 1))
        for axis, vector in enumerate(np.eye(3)):
            change = self._step.apply(filtered, Parameters(vector, alpha=0.0)) - filtered
            # Multiplying by n brings each multipole both its neighbours, so these are the sums of
            # pairs ℓ − 1 and ℓ. No pair holds the dipole, so an alternating sum parts them.
            both = modes * healpy.alm2cl(filtered, change)
            pairs[axis, 2:lmax] = signs * np.cumsum(signs * both[2:lmax])
            pairs[axis, lmax] = both[lmax + 1]
        return Correlations(power=modes * healpy.alm2cl(filtered), pairs=pairs)


def training_like_map(inverse: InverseCovariance, lmax: int, count: int, seed: int) -> Training:
    """From `count` skies that have the map's own mean field and scatter. Every rank calls it."""
    # Paired skies would hold a noise floor that the map lacks.
    train = paired_training if inverse.instrument.noise.floor is None else plain_training
    return train(inverse, lmax, count, seed)


def paired_training(inverse: InverseCovariance, lmax: int, count: int, seed: int) -> Training:
    """From `count` paired skies, which hold any noise floor as real noise. Every rank calls it."""
    correlate = Correlator(lmax)

    def measure(skies: Iterator[NullSky]) -> dict[str, dict[str, Real]]:
        ours, better = zip(*(sky.paired(inverse, lmax + 1) for sky in skies), strict=True)
        return {"ours": as_piece(map(correlate, ours)), "better": as_piece(map(correlate, better))}

    pieces = NullSkies(inverse.instrument, seed, "dipole training").shared(
        measure, count, per_task=SKIES_PER_TASK, depends_on={"pairs_to": lmax}, label=LABEL
    )
    return Training(
        ours=joined([piece["ours"] for piece in pieces]),
        better=joined([piece["better"] for piece in pieces]),
    )


def plain_training(inverse: InverseCovariance, lmax: int, count: int, seed: int) -> Training:
    """From `count` null skies, which lack any noise floor as the map does. Every rank calls it."""
    correlate = Correlator(lmax)

    def measure(skies: Iterator[NullSky]) -> dict[str, Real]:
        return as_piece(correlate(sky.filtered(inverse)) for sky in skies)

    pieces = NullSkies(inverse.instrument, seed, "dipole null").shared(
        measure, count, per_task=SKIES_PER_TASK, depends_on={"pairs_to": lmax}, label=LABEL
    )
    return Training(ours=joined(pieces), better=None)


def as_piece(skies: Iterable[Correlations]) -> dict[str, Real]:
    """In the form that a workspace keeps."""
    power, pairs = zip(*skies, strict=True)
    return {"power": np.array(power), "pairs": np.array(pairs)}


def joined(pieces: list[dict[str, Real]]) -> Correlations:
    """The skies of several of those pieces."""
    return Correlations(
        power=np.concatenate([piece["power"] for piece in pieces]),
        pairs=np.concatenate([piece["pairs"] for piece in pieces]),
    )
