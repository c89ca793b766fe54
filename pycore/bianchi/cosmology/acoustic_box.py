"""The part of the prior that the acoustic peaks allow, in the coordinates that they measure.

Those are the acoustic scale, ln Ω_c h², ln Ω_b h², n_s and ln(A_s exp(−2τ)).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.legendre import leggauss

from pycore.arrays import Real
from pycore.bianchi.cosmology.whole_prior import Columns, Placed, WholePrior, between
from pycore.bianchi.settings import LEAST_MATTER

# The cube's axes: one for each of those coordinates, then τ, and then ln Ω_m if Ω_k varies.
BOX_AXES = 5
TAU_AXIS = 5
MATTER_AXIS = 6
# The coordinates that WMAP and Planck find, and six σ of WMAP's.
USUAL_CENTRE = np.array([-0.747, np.log(0.116), np.log(0.0225), 0.97, np.log(1.86e-9)])
USUAL_REACH = np.array([0.016, 0.27, 0.14, 0.085, 0.16])
# The half-width of a box that is fitted to a posterior.
BOX_SIGMAS = 6.0
# The box's edge is its outer twentieth: what lies over this far from the middle of an axis.
EDGE_DISTANCE = 0.475
# A posterior with more probability in the edge has been cut off.
CUT_PROBABILITY = 0.02
# From the cube to the emulator's coordinates. Axes along which ln C_ℓ is almost linear are shrunk.
FEATURE_FACTORS = (1, 0.7, 0.5, 0.1, 0.1, 0.1, 3)
# The sound horizon falls as these powers of Ω_m h² and Ω_b h². Any smooth guess would give the same
# integral.
MATTER_POWER = 0.25
BARYON_POWER = 0.08

LAST_SCATTERING_REDSHIFT = 1090
DISTANCE_NODES = 20
# Keeps sinh(x)/x finite in a flat universe.
LEAST_CURVATURE = 1e-30

# Newton's method, for the density that gives an acoustic scale. Rows hold Ω_m and then Ω_k.
MATTER = 0
CURVATURE = 1
FIRST_MATTER = 0.25
FIRST_CURVATURE = 0.02
MOST_CURVATURE = 0.6
# Ω_m falls by at most this factor in a step.
STEEPEST_FALL = 3
NEWTON_STEPS = 8
SLOPE_STEP = 1e-6
SETTLED_CHANGE = 1e-7
ALLOWED_MISS = 1e-5


@dataclass(frozen=True)
class AcousticBox:
    """A sheared box in the acoustic coordinates, with the methods of a `WholePrior`.

    τ, and ln Ω_m for an open universe, run over their whole ranges. The acoustic scale then fixes
    Ω_k, or Ω_m for a flat universe.

    Attributes
    ----------
    whole : WholePrior
        The prior, to which the box's density stays normalised.
    centre : ndarray
        The acoustic coordinates at the cube's middle.
    axes : ndarray
        [coordinate, axis]: their change from there to each face. The last columns tilt the box with
        τ and Ω_m.
    """

    whole: WholePrior
    centre: Real
    axes: Real

    @classmethod
    def usual(cls, whole: WholePrior) -> Self:
        """The box about the cosmology of our own sky."""
        return cls(whole, USUAL_CENTRE, USUAL_REACH[:, None] * np.eye(BOX_AXES, whole.dimensions))

    @property
    def dimensions(self) -> int:
        """The number of the cube's axes."""
        return self.whole.dimensions

    @property
    def is_open(self) -> bool:
        """Whether Ω_k varies."""
        return self.whole.is_open

    def place(self, cube: Real) -> Placed:
        """The cosmologies at points [point, axis]."""
        priors = self.whole.priors
        acoustic, ln_cold, ln_baryons, n_s, ln_damped = self._coordinates(cube).T
        tau = between(priors.tau, cube[:, TAU_AXIS])
        cold = np.exp(ln_cold)
        baryons = np.exp(ln_baryons)
        wanted = MATTER_POWER * np.log(cold + baryons) - BARYON_POWER * ln_baryons - acoustic

        # The Jacobian from the cube to the parameters is this volume over the shift's slope.
        box_volume = 2**BOX_AXES * abs(np.linalg.det(self.axes[:, :BOX_AXES]))
        volume = box_volume * np.ptp(priors.tau) * cold * baryons
        if self.is_open:
            ln_ends = np.log(priors.lcdm_omega_m)
            matter = np.exp(between(ln_ends, cube[:, MATTER_AXIS]))
            guess = np.c_[matter, np.full(len(cube), FIRST_CURVATURE)]
            curvature, slope = _solve(wanted, guess, unknown=CURVATURE)
            volume *= matter * np.ptp(ln_ends)
        else:
            curvature = np.zeros(len(cube))
            guess = np.c_[np.full(len(cube), FIRST_MATTER), curvature]
            matter, slope = _solve(wanted, guess, unknown=MATTER)

        parameters = {
            "a_s": np.exp(ln_damped + 2 * tau),
            "n_s": n_s,
            "tau": tau,
            "omega_b_h2": baryons,
            "omega_c_h2": cold,
            "lcdm_omega_lambda": 1 - matter - curvature,
        }
        if self.is_open:
            parameters["lcdm_omega_k"] = curvature
        return Placed(parameters, self.whole.ln_prior(parameters) + np.log(volume / slope))

    def features(self, cube: Real, parameters: Columns) -> Real:
        """[point, axis]: the emulator's coordinates, in which ln C_ℓ is smooth."""
        return cube * FEATURE_FACTORS[: self.dimensions]

    def edge_probability(self, cube: Real, weights: Real) -> float:
        """The part of a posterior, given as weighted points, that lies in the box's edge."""
        in_edge = np.any(np.abs(cube[:, :BOX_AXES] - 0.5) > EDGE_DISTANCE, axis=1)
        return float(weights[in_edge].sum())

    def around(self, cube: Real, weights: Real) -> Self:
        """The box that fits a posterior. If this one has cut it off, the new one is no smaller."""
        cube = cube[:, : self.dimensions]
        coordinates = self._coordinates(cube)
        root = weights**0.5

        # The coordinates' linear trend with the other axes gives the centre and the tilt.
        others = np.c_[np.ones(len(cube)), 2 * cube[:, BOX_AXES:] - 1]
        trend = np.linalg.lstsq(root[:, None] * others, root[:, None] * coordinates)[0]
        reach = BOX_SIGMAS * root * (coordinates - others @ trend).T
        if self.edge_probability(cube, weights) > CUT_PROBABILITY:
            reach = np.hstack([reach, self.axes[:, :BOX_AXES]])
        axes = np.hstack([np.linalg.cholesky(reach @ reach.T), trend[1:].T])
        return replace(self, centre=trend[0], axes=axes)

    def _coordinates(self, cube: Real) -> Real:
        return self.centre + np.einsum("ij,nj->ni", self.axes, 2 * cube - 1)


# The distance is integrated in the square root of the scale factor, in which it is smooth.
_NODES, _WEIGHTS = leggauss(DISTANCE_NODES)
_FIRST_ROOT = (1 + LAST_SCATTERING_REDSHIFT) ** -0.5
_SCALE_FACTORS = between((_FIRST_ROOT, 1.0), (_NODES + 1) / 2) ** 2


def ln_shift(densities: Real) -> Real:
    """ln of the shift parameter: √Ω_m times the distance to last scattering, in units of c/H₀.

    The last axis of `densities` holds Ω_m and Ω_k.
    """
    matter = densities[..., :1]
    curvature = densities[..., 1:]
    vacuum = 1 - matter - curvature
    rates = (matter + curvature * _SCALE_FACTORS + vacuum * _SCALE_FACTORS**3) ** -0.5
    distance = (1 - _FIRST_ROOT) * np.einsum("...i,i", rates, _WEIGHTS)
    angle = np.sqrt(curvature[..., 0] + LEAST_CURVATURE) * distance
    return np.log(np.sqrt(matter[..., 0]) * distance * np.sinh(angle) / angle)


def _solve(wanted: Real, densities: Real, unknown: int) -> tuple[Real, Real]:
    """The column of `densities` that gives the wanted `ln_shift`, and the size of its slope there.

    The slope is infinite if there is no root.
    """
    step = SLOPE_STEP * np.eye(2)[unknown]
    for _ in range(NEWTON_STEPS):
        here, beyond = ln_shift(np.array([densities, densities + step]))
        slope = (beyond - here) / SLOPE_STEP
        miss = wanted - here

        last = densities[:, unknown].copy()
        if unknown == MATTER:
            lowest = np.maximum(last / STEEPEST_FALL, LEAST_MATTER / 2)
            densities[:, unknown] = np.clip(last + miss / slope, lowest, 1.0)
        else:
            densities[:, unknown] = np.clip(last + miss / slope, 0.0, MOST_CURVATURE)
        if np.abs(densities[:, unknown] - last).max() < SETTLED_CHANGE:
            break
    return densities[:, unknown], np.where(np.abs(miss) < ALLOWED_MISS, np.abs(slope), np.inf)
