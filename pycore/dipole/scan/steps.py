"""Modulations that are the same over a range of multipoles, and zero outside it."""

from collections.abc import Sequence

import numpy as np

from pycore.arrays import Real
from pycore.dipole.model import motion
from pycore.dipole.settings import DipoleSettings
from pycore.sky.instrument import Instrument


def step_shapes(limits: Sequence[tuple[int, int]]) -> Real:
    """f(ℓ) for each lowest and highest multipole: [step, ℓ], from ℓ = 0 to one past them all."""
    lowest, highest = np.transpose(limits)[..., None]
    ell = np.arange(highest.max() + 2)
    return ((ell >= lowest) & (ell <= highest)).astype(float)


def motion_shifts(instrument: Instrument, settings: DipoleSettings, shapes: Real) -> Real:
    """[step, Galactic axis]: what our own motion adds to each estimate. Zero if it is included."""
    if settings.include_motion:
        return np.zeros((len(shapes), 3))
    return np.array([motion.expected_shift(instrument, settings, shape) for shape in shapes])
