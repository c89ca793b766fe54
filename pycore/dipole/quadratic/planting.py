"""The change that a modulation makes to a null sky."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.sky import harmonics


def added_by(
    modulation: Modulation,
    parameters: Parameters,
    limits: tuple[float, float],
    cmb: Complex,
    transfer: Real,
) -> Complex:
    """What modulating the multipoles within `limits` adds, to the modulation's lmax + 1.

    Both `cmb` and the result are in µK, and have been through `transfer`.
    """
    lowest, highest = limits
    transfer = transfer[: modulation.lmax + 2]
    ell = np.arange(transfer.size)
    is_modulated = (ell >= lowest) & (ell <= highest) & (transfer != 0)
    unsmoothing = np.divide(1, transfer, out=np.zeros(ell.size), where=is_modulated)

    field = harmonics.scale(harmonics.truncate(cmb, modulation.lmax + 1), unsmoothing)
    return harmonics.scale(modulation.apply(field, parameters) - field, transfer)
