"""The Observation: a map, and all that is known about how it was made."""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import healpy
import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Flags, Real, read_only
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky import noise_forms
from pycore.sky.beams import checked_beam
from pycore.sky.geometry import FRAME_CODES
from pycore.sky.instrument import Instrument
from pycore.sky.masks import keep_flags, require_not_inverted, resample_mask
from pycore.sky.noise import WhiteNoise
from pycore.sky.pixels import as_map, fill_values, require_ring_order
from pycore.sky.spectrum import checked_spectrum
from pycore.sky.spellings import Frame
from pycore.sky.workspace import Workspace

T_CMB_UK = 2.7255e6
MIN_KEPT_PIXELS = 48
CORRECT_THE_CARD = "correct its file's ORDERING card, or give an array in RING order"


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Observation(Instrument):
    """data = Y (transfer × sky) + monopole + dipole + white noise, on the kept pixels.

    Make one with `from_arrays` or `pycore.read_sky`. Its arrays are read-only, since much is
    derived from them once: `with_data` gives another sky, which shares that work.

    Attributes
    ----------
    data : ndarray
        µK in RING order, and zero where masked.
    mask, noise, beam, spectrum, pixel_window, frame
        As in `Instrument`.
    check_power : bool
        Whether the analyses refuse a map whose spectrum is far from the model's.
    check_noise : bool
        Whether the analyses measure the noise that the map holds, or take it as stated.
    """

    data: Real
    check_power: bool = True
    check_noise: bool = True

    def __repr__(self) -> str:
        return f"<Observation: Nside {self.nside}, {self.frame}, f_sky {self.f_sky:.3f}>"

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 held the noise as an array."""
        variance = fields.pop("noise_variance")
        return fields | {"noise": WhiteNoise(variance)}

    @classmethod
    def from_arrays(
        cls,
        data_uK: ArrayLike,
        *,
        fwhm_arcmin: float | None = None,
        beam: ArrayLike | None = None,
        noise_rms_uK: ArrayLike | None = None,
        noise_cl_uK2: float | None = None,
        noise_variance_uK2: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        spectrum: str | ArrayLike = "planck2018",
        pixel_window: bool = True,
        frame: Frame = "galactic",
        check_power: bool = True,
        check_noise: bool = True,
    ) -> Self:
        """Check and copy a user's arrays. Give one form of the beam and one of the noise.

        Maps are in RING order, and `beam` (B_ℓ) and `spectrum` (C_ℓ in µK²) start at ℓ = 0. In `mask`, 1 keeps a pixel.
        Pixels that hold NaN, UNSEEN or a fill value, or whose noise is zero, are masked too.
        """
        if frame not in list(FRAME_CODES):
            raise InputError(f"the frame is {frame!r}, not one of {', '.join(FRAME_CODES)}")
        data = as_map(data_uK, "the map")
        variance = noise_forms.pixel_variance(
            data.size, rms=noise_rms_uK, cl=noise_cl_uK2, variance=noise_variance_uK2
        )
        flags = None if mask is None else keep_flags(as_map(mask, "the mask"))
        if check_power and flags is not None:
            require_ring_order(flags, np.ones_like(flags), "the mask", CORRECT_THE_CARD)
            require_not_inverted(flags, frame)
        keep = _kept_pixels(data, variance, flags)
        if check_power:
            require_ring_order(
                data, keep, "the map", "set sky.ordering, or give an array in RING order"
            )
            require_ring_order(variance, keep, "the noise map", CORRECT_THE_CARD)
        data[~keep], variance[~keep] = 0.0, np.inf
        data, variance = read_only(data), read_only(variance)  # which spares them a second copy

        cl = checked_spectrum(spectrum)
        bl = checked_beam(fwhm_arcmin, beam, cl.size - 1)
        observation = cls(
            keep, WhiteNoise(variance), bl, cl, pixel_window, frame, data, check_power, check_noise
        )
        observation.require_long_tables()
        return observation

    def with_data(self, data_uK: Real) -> Self:
        """Another sky, seen in the same way.

        Parameters
        ----------
        data_uK : ndarray
            A map in µK and RING order, at the same Nside.
        """
        other = replace(self, data=read_only(np.where(self.mask, data_uK, 0.0)))
        vars(other)["workspace"] = self.workspace
        return other

    def seen_by(self, workspace: Workspace, data_uK: Real) -> Self:
        """A map in µK of another instrument, which is checked as this one is."""
        other = replace(self, **_instrument_fields(workspace.instrument), data=data_uK)
        vars(other)["workspace"] = workspace
        return other

    @cached_property
    def workspace(self) -> Workspace:
        """The work that depends on the instrument alone."""
        return Workspace(Instrument(**_instrument_fields(self)))

    @cached_property
    def data_sha256(self) -> str:
        """The hash of the kept pixels, in µK."""
        return hashlib.sha256(self.data.data).hexdigest()


def _instrument_fields(instrument: Instrument) -> dict[str, Any]:
    return {field.name: getattr(instrument, field.name) for field in fields(Instrument)}


def _kept_pixels(data: Real, variance: Real, flags: Flags | None) -> Flags:
    """Each step looks only at what those before it have kept, so what lies under the mask changes nothing."""
    keep = np.isfinite(data)
    if flags is not None:
        keep &= resample_mask(flags, healpy.npix2nside(data.size))
    keep = noise_forms.observed(variance, keep)
    if keep.sum() >= MIN_KEPT_PIXELS:
        for value in fill_values(data[keep]):
            keep &= data != value
    if keep.sum() < MIN_KEPT_PIXELS:
        raise InputError(
            f"the mask and missing values leave only {keep.sum()} pixels (in a mask, 1 keeps a pixel)"
        )
    return keep
