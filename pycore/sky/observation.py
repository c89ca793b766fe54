"""The Observation: a map, and all that is known about how it was made."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
from pycore.sky.fill_values import fill_values
from pycore.sky.geometry import FRAME_CODES
from pycore.sky.instrument import (
    MOST_LMAX_PER_NSIDE,
    Instrument,
    instrument_fields,
    padded,
    require_long_tables,
    share_derived,
)
from pycore.sky.masks import as_flags, require_not_inverted, resample_mask
from pycore.sky.noise import WhiteNoise
from pycore.sky.pixels import MARKER_SIZE, as_map, as_numbers, require_ring_order
from pycore.sky.spectrum import checked_spectrum
from pycore.sky.spellings import Frame
from pycore.sky.templates import checked_templates, kept_templates
from pycore.sky.workspace import Workspace

T_CMB_UK = 2.7255e6
MIN_KEPT_PIXELS = 48
CORRECT_THE_CARD = "correct its file's ORDERING card, or give an array in RING order"
SET_THE_ORDERING = "set sky.ordering, or give an array in RING order"


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Observation(Instrument):
    """A map of the CMB's temperature, with its mask, beam, noise and spectrum.

    On the kept pixels, data = Y (transfer × sky) + monopole + dipole + templates + noise, where Y
    makes a map of harmonic coefficients.

    Make one with `from_arrays` or `pycore.read_sky`. Its arrays are read-only, since much is
    derived from them once: `with_data` gives another sky, which shares that work.

    Attributes
    ----------
    data : ndarray
        µK in RING order, and zero where masked.
    mask : ndarray of bool
        In RING order. True keeps a pixel.
    noise : WhiteNoise
        Its ``variance`` is in µK² for each pixel, and infinite where masked.
    beam : ndarray
        B_ℓ from ℓ = 0.
    spectrum : ndarray
        C_ℓ in µK² from ℓ = 0.
    pixel_window : bool
        Whether a pixel holds the sky's mean over its area, and not the value at its centre.
    frame : {"galactic", "equatorial", "ecliptic"}
        That of the pixels.
    noise_spectrum : ndarray
        N_ℓ of the correlated noise, in µK² from ℓ = 0. It is empty if the noise is white.
    templates : ndarray
        [template, pixel]: the maps whose amplitudes are marginalised.
    template_names : tuple of str
        One for each.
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
        """Today's fields from those of a stored file of format 1, whose noise is an array."""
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
        noise_spectrum_uK2: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        marginalise: Mapping[str, ArrayLike] | Sequence[ArrayLike] = (),
        spectrum: str | ArrayLike = "planck2018",
        pixel_window: bool = True,
        frame: Frame = "galactic",
        check_power: bool = True,
        check_noise: bool = True,
    ) -> Self:
        """Check and copy your arrays. Give one form of the beam and one of the noise.

        Pixels that hold NaN, UNSEEN or a fill value, or whose noise is zero, are masked too.

        Parameters
        ----------
        data_uK : array_like
            A HEALPix map in µK and RING order, to Nside 4096.
        fwhm_arcmin : float, optional
            The full width at half maximum of a Gaussian beam, in arcminutes.
        beam : array_like, optional
            Any other beam, as B_ℓ from ℓ = 0.
        noise_rms_uK : float or array_like, optional
            The white noise's rms in a pixel, in µK: one number, or a RING map at the same Nside.
        noise_cl_uK2 : float, optional
            The noise as a flat spectrum N_ℓ, in µK².
        noise_variance_uK2 : float or array_like, optional
            The noise's variance in a pixel, in µK²: one number, or a map.
        noise_spectrum_uK2 : array_like, optional
            Correlated noise, which adds to the white: N_ℓ in µK² from ℓ = 0, as the map holds it.
            It is zero past its end.
        mask : array_like, optional
            A RING map at any Nside, in the map's frame. Values over 0.5 keep a pixel.
        marginalise : dict or list of array_like, optional
            Foreground templates of unknown amplitude, with or without names. Each is a RING map at
            the same Nside, as the map holds it, in any unit.
        spectrum : str or array_like, default "planck2018"
            "wmap7", "wmap9" or "planck2018"; or C_ℓ in µK² from ℓ = 0.
        pixel_window : bool, default True
            False if the map holds point samples, or if `beam` includes the pixel window.
        frame : {"galactic", "equatorial", "ecliptic"}, default "galactic"
            That of the maps. Positions in results are always Galactic.
        check_power : bool, default True
            False skips the checks of the map, but for those of its unit and its noise.
        check_noise : bool, default True
            False takes the noise as stated, in place of measuring it.

        Returns
        -------
        Observation

        Raises
        ------
        InputError
            If an array cannot be used, a map looks NESTED, or the mask looks inverted.
        """
        if frame not in list(FRAME_CODES):
            raise InputError(f"the frame is {frame!r}, not one of {', '.join(FRAME_CODES)}")
        data = as_map(data_uK, "the map")
        variance = noise_forms.pixel_variance(
            data.size, rms=noise_rms_uK, cl=noise_cl_uK2, variance=noise_variance_uK2
        )
        if not variance.ndim:
            variance = np.full(data.size, variance)

        flags = None if mask is None else as_flags(mask)
        if check_power and flags is not None:
            require_ring_order(flags, np.ones_like(flags), "the mask", CORRECT_THE_CARD)
            require_not_inverted(flags, frame)
        names, templates = checked_templates(marginalise, data.size)
        for template in templates:
            data[np.isnan(template)] = np.nan
        keep = _kept_pixels(data, variance, flags)
        if check_power:
            require_ring_order(data, keep, "the map", SET_THE_ORDERING)
            require_ring_order(variance, keep, "the noise map", CORRECT_THE_CARD)
        data[~keep] = 0.0
        variance[~keep] = np.inf

        cl = checked_spectrum(spectrum)
        # Arrays that are read-only already are spared a second copy.
        observation = cls(
            data=read_only(data),
            mask=read_only(keep),
            noise=WhiteNoise(read_only(variance)),
            beam=checked_beam(fwhm_arcmin, beam, cl.size - 1),
            spectrum=cl,
            pixel_window=pixel_window,
            frame=frame,
            check_power=check_power,
            check_noise=check_noise,
            noise_spectrum=noise_forms.checked_noise_spectrum(noise_spectrum_uK2),
            templates=kept_templates(templates, names, keep),
            template_names=names,
        )
        require_long_tables(observation)
        return observation._with_tables_as_long_as_noise()

    def _with_tables_as_long_as_noise(self) -> Self:
        """The beam ends the modelled multipoles, and correlated noise may go on past the CMB."""
        size = min(self.noise_spectrum.size, MOST_LMAX_PER_NSIDE * self.nside + 1)
        if size <= self.beam.size:
            return self
        return replace(self, beam=padded(self.beam, size), spectrum=padded(self.spectrum, size))

    def with_data(self, data_uK: ArrayLike) -> Self:
        """Another sky, seen in the same way. It shares the work that depends on the instrument.

        A sky whose noise or mask the checks correct has an instrument of its own, and shares none.

        Parameters
        ----------
        data_uK : array_like
            A map in µK and RING order, at the same Nside. What lies under the mask is ignored.

        Returns
        -------
        Observation
            With a copy of the map, and the same mask, beam, noise and spectrum.

        Raises
        ------
        InputError
            If the map has another size, or a kept pixel holds NaN, UNSEEN or an infinity.
        """
        data = as_numbers(data_uK, "the map")
        if data.shape != self.mask.shape:
            raise InputError(
                f"the map has shape {data.shape}, but this observation has Nside {self.nside}, "
                f"and so {self.mask.size} pixels"
            )
        data[~self.mask] = 0.0
        # NaN fails both comparisons.
        if not (data.min() > -MARKER_SIZE and data.max() < MARKER_SIZE):
            missing = np.count_nonzero(~(np.abs(data) < MARKER_SIZE))
            raise InputError(
                f"the map has no value in {missing} of the pixels that the mask keeps: "
                "Observation.from_arrays masks such pixels"
            )
        return self.seen_by(self.workspace, read_only(data))

    def seen_by(self, workspace: Workspace, data_uK: Real) -> Self:
        """A map of a workspace's instrument, taken on trust. Scripts need only `with_data`.

        Parameters
        ----------
        workspace : Workspace
            Such as ``self.workspace.coarser(nside)``.
        data_uK : ndarray
            A map in µK at that instrument's Nside, and zero under its mask.

        Returns
        -------
        Observation
            With this one's `check_power` and `check_noise`.
        """
        other = replace(self, **instrument_fields(workspace.instrument), data=data_uK)
        vars(other)["workspace"] = workspace
        share_derived(workspace.instrument, other)
        return other

    @cached_property
    def workspace(self) -> Workspace:
        """The work that depends on the instrument alone, such as the inverse covariance C⁻¹."""
        # It gets an instrument without the map, which it would otherwise keep alive.
        instrument = Instrument(**instrument_fields(self))
        share_derived(self, instrument)
        return Workspace(instrument)

    @cached_property
    def data_sha256(self) -> str:
        """The SHA-256 hash of `data`, in hexadecimal."""
        return hashlib.sha256(self.data.data).hexdigest()


def _kept_pixels(data: Real, variance: Real, flags: Flags | None) -> Flags:
    """Each step looks only at what is still kept, so what lies under the mask changes nothing."""
    keep = np.isfinite(data)
    if flags is not None:
        keep &= resample_mask(flags, healpy.npix2nside(data.size))
    keep = noise_forms.observed(variance, keep)

    if keep.sum() >= MIN_KEPT_PIXELS:
        for value in fill_values(data[keep]):
            keep &= data != value
    if keep.sum() < MIN_KEPT_PIXELS:
        raise InputError(
            f"the mask and missing values leave only {keep.sum()} pixels "
            "(in a mask, 1 keeps a pixel)"
        )
    return keep
