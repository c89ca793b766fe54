"""Maps from the unit cube to the parameters of ΛCDM, under Table 1's priors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.stats import qmc

from pycore.arrays import Flags, Real
from pycore.bianchi.settings import LEAST_MATTER, Priors

Columns = dict[str, Real]
NAMES = ("a_s", "n_s", "tau", "omega_b_h2", "omega_c_h2", "lcdm_omega_lambda", "lcdm_omega_k")
# The acoustic scale, ln Ω_c h², ln Ω_b h², n_s and ln(A_s exp(−2τ)) that WMAP and Planck find, to six σ of WMAP's.
USUAL_CENTRE = np.array([-0.747, np.log(0.116), np.log(0.0225), 0.97, np.log(1.86e-9)])
USUAL_REACH = np.array([0.016, 0.27, 0.14, 0.085, 0.16])
BOX_SIGMAS = 6.0


class Placed(NamedTuple):
    parameters: Columns
    ln_density: Real
    """The prior's, in the cube. It is −∞ outside the prior, where the parameters mean nothing."""


def matter_density(parameters: Columns) -> Real:
    return 1 - parameters["lcdm_omega_lambda"] - parameters.get("lcdm_omega_k", 0.0)


def between(limits: tuple[float, float] | Real, shares: Real) -> Real:
    return limits[0] + (limits[1] - limits[0]) * shares


@dataclass(frozen=True)
class WholePrior:
    """The named parameters over their whole ranges."""

    priors: Priors
    names: tuple[str, ...]

    @property
    def dimensions(self) -> int:
        return len(self.names)

    def place(self, cube: Real) -> Placed:
        parameters = self._parameters(cube)
        return Placed(
            parameters,
            np.where(self._has_matter(parameters, len(cube)), -np.log(self._valid_share), -np.inf),
        )

    def ln_prior(self, parameters: Columns) -> Real:
        """Per unit of each parameter, and of ln A_s."""
        inside, ln_volume = (
            self._has_matter(parameters, len(parameters["a_s"])),
            np.log(self._valid_share),
        )
        for name in self.names:
            low, high = getattr(self.priors, name)
            inside &= (low <= parameters[name]) & (parameters[name] <= high)
            ln_volume += np.log(np.log(high / low) if name == "a_s" else high - low)
        return np.where(inside, -ln_volume, -np.inf)

    def features(self, cube: Real, parameters: Columns) -> Real:
        """Coordinates of order 1 in which ln C_ℓ is smooth. They are shrunk where it is almost linear."""
        logs = np.log(
            [parameters["omega_b_h2"], parameters["omega_c_h2"], matter_density(parameters)]
        ).T
        return np.hstack([cube[:, :3] * [0.1, 0.1, 0.05], logs / [4, 3, 2], 0.7 * cube[:, 6:]])

    def _parameters(self, cube: Real) -> Columns:
        return {
            name: np.exp(between(np.log(self.priors.a_s), shares))
            if name == "a_s"
            else between(getattr(self.priors, name), shares)
            for name, shares in zip(self.names, cube.T, strict=True)
        }

    def _has_matter(self, parameters: Columns, count: int) -> Flags:
        return (
            matter_density(parameters) >= LEAST_MATTER
            if len(self.names) > 1
            else np.ones(count, bool)
        )

    @cached_property
    def _valid_share(self) -> float:
        if len(self.names) <= 1:
            return 1.0
        cube = qmc.Sobol(self.dimensions, seed=0).random_base2(14)
        return float(self._has_matter(self._parameters(cube), len(cube)).mean())


@dataclass(frozen=True)
class AcousticBox:
    """The part of the prior that high multipoles allow, in the coordinates that they measure.

    The cube's first five axes span a sheared box in USUAL_CENTRE's coordinates. τ follows, and ln Ω_m for an open
    universe, each over its whole range. The acoustic scale then fixes Ω_k, or Ω_m for a flat universe.
    """

    whole: WholePrior
    centre: Real
    axes: Real
    """5 × dimensions. Its last columns tilt the box with τ and Ω_m."""

    @classmethod
    def usual(cls, whole: WholePrior) -> Self:
        return cls(whole, USUAL_CENTRE, USUAL_REACH[:, None] * np.eye(5, whole.dimensions))

    @property
    def names(self) -> tuple[str, ...]:
        return self.whole.names

    @property
    def dimensions(self) -> int:
        return self.whole.dimensions

    def place(self, cube: Real) -> Placed:
        priors = self.whole.priors
        acoustic, ln_cold, ln_baryons, index, ln_damped = self._coordinates(cube).T
        tau, cold, baryons = between(priors.tau, cube[:, 5]), np.exp(ln_cold), np.exp(ln_baryons)
        # The sound horizon goes as (Ω_m h²)^−0.25 (Ω_b h²)^−0.08. Any smooth guess would give the same integral.
        ln_shift = 0.25 * np.log(cold + baryons) - 0.08 * ln_baryons - acoustic
        volume = 2**5 * abs(np.linalg.det(self.axes[:, :5])) * np.ptp(priors.tau) * cold * baryons
        if is_open := "lcdm_omega_k" in self.names:
            ends = np.log(priors.lcdm_omega_m)
            matter = np.exp(between(ends, cube[:, 6]))
            curvature, slope = _solve(ln_shift, np.c_[matter, np.full(len(cube), 0.02)], unknown=1)
            volume *= matter * np.ptp(ends)
        else:
            matter, slope = _solve(ln_shift, np.tile([0.25, 0.0], (len(cube), 1)), unknown=0)
            curvature = np.zeros(len(cube))
        values = (
            np.exp(ln_damped + 2 * tau),
            index,
            tau,
            baryons,
            cold,
            1 - matter - curvature,
            curvature,
        )
        parameters = dict(zip(self.names, values[: 6 + is_open], strict=True))
        return Placed(parameters, self.whole.ln_prior(parameters) + np.log(volume / slope))

    def features(self, cube: Real, parameters: Columns) -> Real:
        return cube * [1, 0.7, 0.5, 0.1, 0.1, 0.1, 3][: self.dimensions]

    def edge_share(self, cube: Real, weights: Real) -> float:
        """The share of a posterior that lies in the box's outer twentieth."""
        return float(weights[np.any(np.abs(cube[:, :5] - 0.5) > 0.475, axis=1)].sum())

    def around(self, cube: Real, weights: Real) -> Self:
        """The box that fits a posterior. If this one has cut the posterior off, the new one is no smaller."""
        cube = cube[:, : self.dimensions]
        coordinates, free, root = (
            self._coordinates(cube),
            np.c_[np.ones(len(cube)), 2 * cube[:, 5:] - 1],
            weights**0.5,
        )
        trend = np.linalg.lstsq(root[:, None] * free, root[:, None] * coordinates)[0]
        reach = BOX_SIGMAS * root * (coordinates - free @ trend).T
        if self.edge_share(cube, weights) > 0.02:
            reach = np.hstack([reach, self.axes[:, :5]])
        return replace(
            self,
            centre=trend[0],
            axes=np.hstack([np.linalg.cholesky(reach @ reach.T), trend[1:].T]),
        )

    def _coordinates(self, cube: Real) -> Real:
        return self.centre + np.einsum("ij,nj->ni", self.axes, 2 * cube - 1)


Space = WholePrior | AcousticBox
_NODES, _WEIGHTS = leggauss(20)
_FIRST = 1091**-0.5
_SCALES = between((_FIRST, 1.0), (_NODES + 1) / 2) ** 2


def _ln_shift(densities: Real) -> Real:
    """ln of √Ω_m times the distance to last scattering, for Ω_m and Ω_k along the last axis."""
    matter, curvature = densities[..., :1], densities[..., 1:]
    rates = (matter + curvature * _SCALES + (1 - matter - curvature) * _SCALES**3) ** -0.5
    distance = (1 - _FIRST) * np.einsum("...i,i", rates, _WEIGHTS)
    angle = np.sqrt(curvature[..., 0] + 1e-30) * distance
    return np.log(np.sqrt(matter[..., 0]) * distance * np.sinh(angle) / angle)


def _solve(ln_shift: Real, densities: Real, unknown: int) -> tuple[Real, Real]:
    """One column of `densities` by Newton's method, and the slope there. The slope is infinite if there is no root."""
    step, limits = 1e-6 * np.eye(2)[unknown], ((LEAST_MATTER / 2, 1.0), (0.0, 0.6))[unknown]
    for _ in range(8):
        here, beyond = _ln_shift(np.array([densities, densities + step]))
        slope, miss, last = (beyond - here) / 1e-6, ln_shift - here, densities[:, unknown].copy()
        densities[:, unknown] = np.clip(
            last + miss / slope, np.maximum(last / 3 * (1 - unknown), limits[0]), limits[1]
        )
        if np.abs(densities[:, unknown] - last).max() < 1e-7:
            break
    return densities[:, unknown], np.where(np.abs(miss) < 1e-5, np.abs(slope), np.inf)
