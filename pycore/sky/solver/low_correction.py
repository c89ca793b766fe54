"""Fits the preconditioner to a solve whose lowest multipoles do not have the instrument's power.

Cosmic variance lets a sampled C_ℓ stray far at the lowest ℓ, and each such multipole would cost the
solve a few more iterations. Let T make a map of their modes, in units of the instrument's rms. C
then gains T Δ Tᵀ for a diagonal Δ, and Woodbury's identity turns the preconditioner M into
M − MT Δ (I + TᵀMT Δ)⁻¹ TᵀM.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycore.arrays import Floats, Indices, Real
from pycore.runtime.threads import thread_count
from pycore.sky import modes
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import LOW_MODES
from pycore.sky.transform import Transform
from pycore_kernels import descent

# Higher multipoles stray too little to repay the reading of their maps.
CORRECTED_LMAX = 5
# M is too rough to follow a C_ℓ past these multiples of the instrument's.
RATIO_RANGE = (0.01, 100.0)


class _Maps(NamedTuple):
    weighted: Floats
    """MT [mode, kept pixel]."""
    overlaps: Real
    """TᵀMT."""
    identity: Real
    """I, scaled up to at least TᵀMT, as it is to TᵀC⁻¹T. That keeps the new M positive definite."""


class LowCorrection:
    """For vectors over `pixels`. Its maps are made when a solve first needs them.

    `approximate` is M, and `projector` is the marginalised modes and their duals in the vectors'
    precision.
    """

    def __init__(
        self,
        instrument: Instrument,
        pixels: Indices,
        approximate: Callable[[Floats], Floats],
        projector: tuple[Floats, Floats],
    ) -> None:
        self._lmax = min(CORRECTED_LMAX, instrument.lmax)
        self._degrees = modes.degrees(self._lmax)[LOW_MODES:]
        self._variances = instrument.smooth_spectrum[self._degrees]
        self._correlated = instrument.correlated_spectrum[self._degrees]
        self._nside = instrument.nside
        self._pixels = pixels
        self._approximate = approximate
        self._projector = projector

    def gains(self, spectrum: Real) -> Real | None:
        """The matrix between MT and TᵀM for a spectrum through the beam, if it needs one."""
        variances = spectrum[self._degrees] + self._correlated
        if np.array_equal(variances, self._variances) or not self._variances.all():
            return None
        changes = np.clip(variances / self._variances, *RATIO_RANGE) - 1
        maps = self._maps
        return -changes[:, None] * np.linalg.inv(maps.identity + maps.overlaps * changes)

    def add(self, gains: list[Real | None], vectors: Floats, preconditioned: Floats) -> None:
        """Correct M times the vectors [map, kept pixel] in place, each with its own gains."""
        if all(each is None for each in gains):
            return
        nothing = np.zeros_like(self._maps.overlaps)
        matrices = np.array([nothing if each is None else each for each in gains])
        descent.add_low_rank(self._maps.weighted, matrices, vectors, preconditioned, thread_count())

    @cached_property
    def _maps(self) -> _Maps:
        units = np.eye((self._lmax + 1) ** 2)[LOW_MODES:]
        alm = np.array([modes.to_alm(unit) for unit in np.sqrt(self._variances)[:, None] * units])
        templates = Transform(self._nside, self._lmax, pixels=self._pixels).synthesise(alm)
        templates = templates.astype(self._projector[0].dtype)
        descent.project(*self._projector, templates, thread_count())

        weighted = self._approximate(templates)
        overlaps = np.einsum("ip,jp", templates, weighted, dtype=float)
        overlaps = (overlaps + overlaps.T) / 2
        largest = max(np.linalg.eigvalsh(overlaps)[-1], 1.0)
        return _Maps(weighted, overlaps, largest * np.eye(len(overlaps)))
