"""The alignment of the quadrupole with the octopole, by multipole vectors (Copi et al. 2004)."""

from typing import Any

import numpy as np
from scipy.special import comb

from pycore.anomalies.large_angle.part import (
    OCTOPOLE,
    Part,
    Unmeasurable,
    described,
    require_multipoles,
)
from pycore.anomalies.large_angle.projection import Projected
from pycore.arrays import Floats, Real
from pycore.runtime import ranks
from pycore.sky.instrument import Instrument
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.marginalised import LOW_MODES
from pycore.sky.workspace import floor_as_noise, shared_pieces, workspace_of

FILTERED_MODES = range(LOW_MODES, (OCTOPOLE + 1) ** 2)
QUADRUPOLE_MODES = 5
MODES_IN_TASK = 6
# The error of a filtered mode, as a fraction of its rms.
ACCURACY = 1e-3
# The map must fix this share of each multipole's variance. The rest is the prior's.
LEAST_INFORMATION = 0.5
# A vector at the pole is a root at infinity. A leading coefficient this small stands for zero.
LEAST_LEADING = 1e-14
# Of each opposite pair of roots, we take the one on this side. No usual plane is normal to it.
SIDE = np.array([0.3137, 0.5419, 0.7797])


class Alignment(Part):
    """S_QO, of the Wiener-filtered multipoles. Every MPI rank makes it.

    Attributes
    ----------
    filters : ndarray
        [mode, pixel]: their products with a map are its filtered modes, in units of their rms.
    """

    def __init__(self, instrument: Instrument) -> None:
        require_multipoles(instrument, OCTOPOLE)
        self.description = described(
            "alignment",
            "aligned low multipoles",
            "S_QO",
            "The mean of the quadrupole's area vector dotted with each of the octopole's three, "
            "without sign, from the Wiener-filtered multipoles.",
            tail="upper",
        )

        low = LowMultipoles(instrument, OCTOPOLE)
        self.filters = _wiener_filters(low)
        information = np.sum(self.filters * low.unit_maps(FILTERED_MODES), axis=1)
        shares = map(np.mean, np.split(information, [QUADRUPOLE_MODES]))
        for name, share in zip(("quadrupole", "octopole"), shares, strict=True):
            if share < LEAST_INFORMATION:
                raise Unmeasurable(
                    f"The mask and noise leave only {share:.0%} of the {name}'s variance known, "
                    "so its Wiener filter says more of the prior than of the map."
                )

    def values(self, skies: Projected) -> Real:
        quadrupole, octopole = _vectors(skies)
        areas = np.cross(octopole, np.roll(octopole, 1, axis=1))
        dots = np.einsum("sx,six->si", _normal(quadrupole), areas)
        return np.abs(dots).mean(axis=1, keepdims=True)

    def direction(self, sky: Projected) -> Real | None:
        """The normal to the quadrupole's plane, in the Galactic north."""
        [normal] = _normal(_vectors(sky)[0])
        length = np.linalg.norm(normal)
        return normal / np.copysign(length, normal[2]) if length else None

    def details(self, sky: Projected, null_powers: Real) -> dict[str, Any]:
        quadrupole, octopole = _vectors(sky)
        return {"multipole_vectors": {"quadrupole": quadrupole[0], "octopole": octopole[0]}}


def multipole_vectors(multipole: Floats) -> Real:
    """[sky, vector, axis]: the ℓ unit vectors of [sky, mode], one multipole of `sky.modes`.

    They are the roots z = cot(θ/2) exp(iφ) of Σ_m √binomial(2ℓ, ℓ+m) a_ℓm z^(ℓ+m).
    """
    count, size = multipole.shape
    ell = size // 2
    positive = (multipole[:, 1 : ell + 1] + 1j * multipole[:, ell + 1 :]) / np.sqrt(2)
    negative = (-1.0) ** np.arange(1, ell + 1) * positive.conj()
    falling = np.hstack([positive[:, ::-1], multipole[:, :1], negative])
    falling *= np.sqrt(comb(2 * ell, np.arange(size)))

    least = LEAST_LEADING * np.abs(falling).max(axis=1) + np.finfo(float).tiny
    leading = np.where(np.abs(falling[:, 0]) < least, least, falling[:, 0])
    companion = np.tile(np.eye(2 * ell, k=-1, dtype=complex), (count, 1, 1))
    companion[:, 0] = -falling[:, 1:] / leading[:, None]
    roots = np.linalg.eigvals(companion)

    square = np.abs(roots) ** 2
    points = np.stack([2 * roots.real, 2 * roots.imag, square - 1], axis=-1)
    points /= (square + 1)[..., None]
    chosen = np.argsort(points @ SIDE, axis=1)[:, ell:]
    return np.take_along_axis(points, chosen[..., None], axis=1)


def _vectors(skies: Projected) -> tuple[Real, Real]:
    quadrupole, octopole = np.split(skies.filtered, [QUADRUPOLE_MODES], axis=1)
    return multipole_vectors(quadrupole), multipole_vectors(octopole)


def _normal(quadrupole: Real) -> Real:
    return np.cross(quadrupole[:, 0], quadrupole[:, 1])


def _wiener_filters(low: LowMultipoles) -> Real:
    def solved(indices: range) -> Real:
        inverse = workspace_of(low.instrument).inverse
        return inverse.solve(low.unit_maps(indices), accuracy=ACCURACY)

    pieces = shared_pieces(
        floor_as_noise(low.instrument),
        solved,
        ranks.batches(FILTERED_MODES, MODES_IN_TASK),
        name="wiener-filters",
        depends_on={"accuracy": ACCURACY},
        label="Wiener filters of the quadrupole and octopole",
    )
    return np.vstack(pieces)
