"""What the marginalised foregrounds take from a source. They are the instrument's `templates`.

Let C₀⁻¹ be the inverse covariance with only the monopole and dipole marginalised. Then
C⁻¹ = C₀⁻¹ − WᵀW, where W has a row for each foreground. So a source's template t has F = F₀ − u·u,
with the overlaps u = Wt. These are convolutions, as q is, and so are exact everywhere.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from pycore.arrays import Complex, Real
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.convolution import MAX_L
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument, once_per_instrument
from pycore.sky.marginalised import LOW_MODES, independent_templates, marginalised_modes
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.template_fit import whitened_fit_weights
from pycore.sources.model.templates import with_band_limit


@dataclass(frozen=True, eq=False)
class Foregrounds:
    """W, for one instrument.

    Attributes
    ----------
    weights : ndarray
        W [foreground, pixel], in 1/µK.
    filtered : ndarray
        transfer × Yᵀ of each row, as `InverseCovariance.filter` gives it for a sky.
    """

    weights: Real
    filtered: Complex

    @classmethod
    def of(cls, weights: Real, transfer: Real) -> Self:
        """To the band limit of the transfer."""
        alms = [harmonics.synthesise_adjoint(row, transfer.size - 1) for row in weights]
        return cls(weights, harmonics.scale(np.array(alms), transfer))

    def overlaps(self, alms: Complex) -> Real:
        """u [template, foreground] of coefficients [template, coefficient] in µK with no beam."""
        lmax = min(harmonics.band_limit(alms), harmonics.band_limit(self.filtered))
        return _products(with_band_limit(alms, lmax), with_band_limit(self.filtered, lmax))

    def overlaps_at(self, windows: Real, directions: Real) -> Real:
        """The same for windows [template, ℓ], each about its own direction in the map's frame."""
        lmax = min(windows.shape[1] - 1, harmonics.band_limit(self.filtered))
        rows = with_band_limit(self.filtered, lmax)
        overlaps = np.empty((len(windows), len(rows)))
        for own, window, direction in zip(overlaps, windows, directions, strict=True):
            alm = harmonics.radial_alm(window[: lmax + 1], direction)
            own[:] = _products(alm[None], rows)[0]
        return overlaps


def _products(alms: Complex, rows: Complex) -> Real:
    """[alm, row]: the fields' dot products. The rows may fill gigabytes, and are not copied."""
    counted = alms * harmonics.multiplicities(harmonics.band_limit(alms))
    return np.einsum("tn,fn->tf", counted.view(float), rows.view(float))


def foregrounds_of(inverse: InverseCovariance) -> Foregrounds | None:
    """None if it marginalises none. It takes a solve for each foreground, once."""
    instrument = inverse.instrument
    if not instrument.template_names:
        return None
    held = _held(instrument)
    if not held:
        held.append(Foregrounds.of(_weights(inverse), instrument.transfer[: MAX_L + 1]))
    return held[0]


def _weights(inverse: InverseCovariance) -> Real:
    try:
        return whitened_fit_weights(inverse)
    except InputError:
        # Averaging has left nothing new of some foreground, so C⁻¹ ignores that one.
        instrument = inverse.instrument

    kept = np.flatnonzero(instrument.mask)
    low = marginalised_modes(pixel_directions(instrument.nside, kept))
    is_new = independent_templates(np.vstack([low, instrument.templates[:, kept]]))[LOW_MODES:]
    if not is_new.any():
        return np.zeros((1, instrument.mask.size))
    names = tuple(compress(instrument.template_names, is_new))
    fewer = replace(instrument, templates=instrument.templates[is_new], template_names=names)
    return whitened_fit_weights(InverseCovariance(fewer))


@once_per_instrument
def _held(instrument: Instrument) -> list[Foregrounds]:
    return []


def lost_fraction(information: Real, loss: Real) -> Real:
    """[...]: the most that any mixture of the profiles loses of its F₀ [..., profile, profile]."""
    if information.shape[-1] == 1:
        return loss[..., 0, 0] / information[..., 0, 0]

    # The larger root x of det(loss − x F₀) = 0.
    main, cross, edge = information[..., 0, 0], information[..., 0, 1], information[..., 1, 1]
    lost_main, lost_cross, lost_edge = loss[..., 0, 0], loss[..., 0, 1], loss[..., 1, 1]
    determinant = main * edge - cross**2
    mean = (main * lost_edge + edge * lost_main - 2 * cross * lost_cross) / (2 * determinant)
    product = (lost_main * lost_edge - lost_cross**2) / determinant
    return mean + np.sqrt(np.maximum(mean**2 - product, 0))


def less_loss(information: Real, loss: Real) -> Real:
    """F₀ less the loss u uᵀ. Where an error in F₀ would leave less than nothing, it is zero."""
    return information - loss / np.maximum(lost_fraction(information, loss), 1)[..., None, None]
