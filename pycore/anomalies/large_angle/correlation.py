"""C(θ), the mean product over kept pairs of pixels, and the statistics that are made of it."""

import math
from contextlib import suppress
from itertools import pairwise
from typing import Any

import healpy
import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import block_diag
from scipy.special import roots_legendre

from pycore.anomalies.large_angle.part import (
    OCTOPOLE,
    Part,
    Unmeasurable,
    described,
    highest_seen,
    null_bands,
    require_multipoles,
    whole_transfer,
)
from pycore.anomalies.large_angle.projection import Projected, at_antipodes, band_limit, mask_alm
from pycore.arrays import Indices, Real
from pycore.contract import ScanPoint
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import FIRST_MULTIPOLE

# Higher multipoles move no statistic by a thousandth of its scatter among null skies.
USUAL_LMAX = 128
# The mask must keep this fraction of the sky's pairs at an angle, or a few of them would rule.
LEAST_PAIRS = 0.02
# This share of the multipoles fades out at the top, so that the peak at θ = 0 does not ring.
FADED_SHARE = 1 / 6
# Gauss's rule takes a node for each multipole and radian, and so many more in each interval.
SPARE_NODES = 4
# S½ from a small angle needs multipoles up to this many degrees over the angle.
LMAX_TIMES_ANGLE_DEG = 3840
SCANNED_ANGLES_DEG = range(30, 151, 5)
DRAWN_ANGLES_DEG = np.linspace(0.0, 180.0, 181)
# The mask couples D_ℓ to about so many multipoles above it.
COUPLED_MULTIPOLES = 64
LAST_SCANNED_LMAX = 32
MOST_SCANNED_LMAXES = 30
# Under a mask, an estimate of power can be negative. The odd power is held above this share of
# its expectation, so that a lack of it never reads as an excess.
LEAST_ODD_POWER = 1e-3


class Correlation:
    """C(θ) from the masked map's multipoles to `lmax`: its correlation function over the mask's."""

    def __init__(self, instrument: Instrument, lmax: int) -> None:
        self._instrument = instrument
        self._lmax = lmax
        self._fading = _fading(lmax)
        self._mask_powers = healpy.alm2cl(mask_alm(instrument, lmax)) * (
            2 * np.arange(lmax + 1) + 1
        )

    def at(self, cosines: Real) -> Real:
        """[ℓ, angle]: what takes `Projected.powers` to C(θ)."""
        terms = legvander(cosines, self._lmax) * self._fading
        pairs = terms @ self._mask_powers
        if pairs.min() < 4 * np.pi * LEAST_PAIRS:
            raise _too_few_pairs(math.degrees(math.acos(cosines[pairs.argmin()])))
        return terms.T / pairs

    def band_powers(self, lmax: int) -> Real:
        """[ℓ, ℓ from 2 to lmax]: what takes the powers to D_ℓ, with the beam divided out."""
        cosines, weights = _nodes(0.0, 180.0, self._lmax)
        spectrum = 2 * np.pi * (self.at(cosines) * weights) @ legvander(cosines, lmax)
        ell = np.arange(FIRST_MULTIPOLE, lmax + 1)
        transfer = whole_transfer(self._instrument, lmax)[ell]
        return spectrum[:, ell] * _band_factor(ell) / transfer**2


def _fading(lmax: int) -> Real:
    """The weight of each multipole: 1, and then half a cosine that reaches 0 just past `lmax`."""
    steps_left = lmax + 1 - np.arange(lmax + 1)
    return np.sin(np.pi / 2 * np.minimum(steps_left / (FADED_SHARE * lmax + 1), 1)) ** 2


class SHalf(Part):
    """S½, from `angle_deg` to 180°."""

    def __init__(self, instrument: Instrument, angle_deg: float) -> None:
        require_multipoles(instrument, OCTOPOLE)
        self.description = described(
            "s_half",
            "a lack of correlation",
            "S½ (µK⁴)",
            f"The integral of C(θ)² over cos θ from {angle_deg:g}° to 180°, where C(θ) is the "
            "mean product over kept pairs of pixels.",
        )
        needed = math.ceil(LMAX_TIMES_ANGLE_DEG / max(angle_deg, 1))
        self.lmax = band_limit(instrument, max(USUAL_LMAX, needed))
        self._correlation = Correlation(instrument, self.lmax)

        # The intervals between the angles, from 180° down for as long as the mask allows.
        angles = sorted({angle_deg, *SCANNED_ANGLES_DEG}, reverse=True)
        matrices = []
        weights = []
        for end, start in pairwise([180.0, *angles]):
            cosines, own_weights = _nodes(start, end, self.lmax)
            try:
                matrices.append(self._correlation.at(cosines))
            except Unmeasurable:
                if start >= angle_deg:
                    raise
                break
            weights.append(own_weights)

        self._at_nodes = np.hstack(matrices)
        scanned = angles[: len(weights)][::-1]
        integrals = np.cumsum(block_diag(*weights), axis=0)[::-1]
        self._integrals = np.vstack([integrals[scanned.index(angle_deg)], integrals]).T
        title = "a lack of correlation, from any angle"
        self.scan = [ScanPoint("s_half_scan", title, "θ (deg)", float(each)) for each in scanned]

    def values(self, skies: Projected) -> Real:
        return np.square(skies.powers[:, : self.lmax + 1] @ self._at_nodes) @ self._integrals

    def details(self, sky: Projected, null_powers: Real) -> dict[str, Any]:
        columns = {}
        for angle in DRAWN_ANGLES_DEG:
            with suppress(Unmeasurable):
                columns[angle] = self._correlation.at(np.cos(np.radians([angle])))
        matrix = np.hstack(list(columns.values()))
        curve = {
            "angles_deg": np.array(list(columns)),
            "values": sky.powers[0, : self.lmax + 1] @ matrix,
            "null_bands": null_bands(null_powers[:, : self.lmax + 1] @ matrix),
        }
        return {"correlation": curve}


class Antipodal(Part):
    """C(180°). It is a sum over the pixels themselves, since every multipole adds to it."""

    def __init__(self, instrument: Instrument) -> None:
        require_multipoles(instrument, OCTOPOLE)
        self.description = described(
            "c180",
            "opposed antipodes",
            "C(180°) (µK²)",
            "The mean product of kept pixels that lie opposite each other.",
        )
        is_paired = instrument.mask & at_antipodes(instrument.mask)
        if is_paired.mean() < LEAST_PAIRS:
            raise _too_few_pairs(180.0)
        self._paired_pixels = np.count_nonzero(is_paired)

    def values(self, skies: Projected) -> Real:
        return skies.antipodal[:, None] / self._paired_pixels


class Quadrupole(Part):
    """D₂."""

    def __init__(self, instrument: Instrument) -> None:
        require_multipoles(instrument, FIRST_MULTIPOLE)
        self.description = described(
            "quadrupole",
            "a low quadrupole",
            "D₂ (µK²)",
            "From the Legendre transform of C(θ), with the beam divided out.",
        )
        self.lmax = band_limit(instrument, USUAL_LMAX)
        self._weights = Correlation(instrument, self.lmax).band_powers(FIRST_MULTIPOLE)

    def values(self, skies: Projected) -> Real:
        return skies.powers[:, : self.lmax + 1] @ self._weights


class Parity(Part):
    """The mean D_ℓ of even ℓ over that of odd ℓ, from 2 to `highest`."""

    def __init__(self, instrument: Instrument, highest: int) -> None:
        require_multipoles(instrument, highest)
        self.description = described(
            "parity",
            "odd parity",
            "R",
            f"The mean of D_ℓ over even ℓ, over that for odd ℓ, from ℓ = 2 to {highest}.",
        )
        self.lmax = band_limit(instrument, max(USUAL_LMAX, highest + COUPLED_MULTIPOLES))
        last = max(highest, min(LAST_SCANNED_LMAX, highest_seen(instrument)))
        self._cuts = np.arange(OCTOPOLE, last + 1)

        ell = np.arange(FIRST_MULTIPOLE, last + 1)
        is_counted = ell[:, None] <= self._cuts
        even, odd = (is_counted & (ell[:, None] % 2 == rest) for rest in (0, 1))
        band_powers = Correlation(instrument, self.lmax).band_powers(last)
        self._even = band_powers @ even / even.sum(axis=0)
        self._odd = band_powers @ odd / odd.sum(axis=0)
        expected_odd = (_band_factor(ell) * instrument.spectrum[ell]) @ odd / odd.sum(axis=0)
        self._least_odd = LEAST_ODD_POWER * expected_odd

        spread = np.linspace(0, self._cuts.size - 1, MOST_SCANNED_LMAXES).round().astype(int)
        own = highest - OCTOPOLE
        scanned = np.union1d(spread, [own])
        self._columns = np.r_[own, scanned]
        title = "odd parity, to any multipole"
        self.scan = [
            ScanPoint("parity_scan", title, "lmax", float(cut)) for cut in self._cuts[scanned]
        ]

    def values(self, skies: Projected) -> Real:
        return self._ratios(skies.powers)[:, self._columns]

    def details(self, sky: Projected, null_powers: Real) -> dict[str, Any]:
        curve = {
            "lmax": self._cuts,
            "values": self._ratios(sky.powers)[0],
            "null_bands": null_bands(self._ratios(null_powers)),
        }
        return {"parity": curve}

    def _ratios(self, powers: Real) -> Real:
        """[sky, cut]."""
        powers = powers[:, : self.lmax + 1]
        return powers @ self._even / np.maximum(powers @ self._odd, self._least_odd)


def _nodes(start_deg: float, end_deg: float, lmax: int) -> tuple[Real, Real]:
    """Cosines and weights that integrate over cos θ between two angles."""
    width = math.radians(end_deg - start_deg)
    nodes, weights = roots_legendre(math.ceil(lmax * width) + SPARE_NODES)
    angles = math.radians(start_deg) + width / 2 * (nodes + 1)
    return np.cos(angles), width / 2 * weights * np.sin(angles)


def _band_factor(ell: Indices) -> Real:
    """D_ℓ/C_ℓ."""
    return ell * (ell + 1) / (2 * np.pi)


def _too_few_pairs(angle_deg: float) -> Unmeasurable:
    return Unmeasurable(
        f"The mask keeps under {LEAST_PAIRS:.0%} of the pairs of pixels {angle_deg:.0f}° apart."
    )
