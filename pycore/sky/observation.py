"""The Observation: a map, and all that is known about how it was made."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pycore.arrays import Real, read_only
from pycore.errors import InputError
from pycore.runtime.storage import stored
from pycore.sky import noise_forms
from pycore.sky.beams import checked_beam
from pycore.sky.geometry import FRAME_CODES
from pycore.sky.instrument import (
    MOST_LMAX_PER_NSIDE,
    Instrument,
    instrument_fields,
    padded,
    require_long_tables,
    share_derived,
)
from pycore.sky.kept_pixels import kept_by_masks, kept_pixels
from pycore.sky.noise import WhiteNoise
from pycore.sky.pixels import CORRECT_THE_CARD, MARKER_SIZE, as_map, as_numbers, require_ring_order
from pycore.sky.spectrum import checked_spectrum
from pycore.sky.spellings import Frame
from pycore.sky.templates import (
    FittedTemplates,
    checked_templates,
    kept_templates,
    require_ring_templates,
    roughly_cleaned,
)
from pycore.sky.workspace import Workspace, workspace_of

T_CMB_UK = 2.7255e6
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
    subtracted : FittedTemplates or None
        The fit that the checks have taken out of `data`, as in a finished run's observation.
    """

    data: Real
    check_power: bool = True
    check_noise: bool = True
    subtracted: FittedTemplates | None = None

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
        smoothed_noise_cl_uK2: float | None = None,
        native_fwhm_arcmin: float = 0.0,
        mask: ArrayLike | Sequence[ArrayLike] | None = None,
        marginalise: Mapping[str, ArrayLike] | Sequence[ArrayLike] = (),
        spectrum: str | ArrayLike = "planck2018",
        pixel_window: bool = True,
        frame: Frame = "galactic",
        check_power: bool = True,
        check_noise: bool = True,
    ) -> Self:
        """Check and copy your arrays. Give one form of the beam and one of the white noise.

        With correlated noise the white may be left out, and a noise floor is chosen.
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
        smoothed_noise_cl_uK2 : float, optional
            Noise that was white until the map was smoothed to its beam: its N_ℓ before, in µK².
        native_fwhm_arcmin : float, default 0
            The width of the map's Gaussian beam before that smoothing, in arcminutes.
        mask : array_like or list of them, optional
            A RING map at any Nside, in the map's frame. Values over 0.5 keep a pixel. A list keeps
            the pixels that all of its masks keep.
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
        cl = checked_spectrum(spectrum)
        bl = checked_beam(fwhm_arcmin, beam, cl.size - 1)
        correlated = noise_forms.summed(
            noise_forms.checked_noise_spectrum(noise_spectrum_uK2),
            noise_forms.smoothed_spectrum(
                smoothed_noise_cl_uK2, native_fwhm_arcmin, bl, data.size, pixel_window
            ),
        )

        white = {"rms": noise_rms_uK, "cl": noise_cl_uK2, "variance": noise_variance_uK2}
        is_floor = bool(correlated.size) and all(form is None for form in white.values())
        if is_floor:
            white["variance"] = noise_forms.chosen_floor(cl[: bl.size] * bl**2, correlated)
        variance = noise_forms.pixel_variance(data.size, **white)
        if not variance.ndim:
            variance = np.full(data.size, variance)

        unmasked = kept_by_masks(mask, data.size, frame, check=check_power)
        names, templates = checked_templates(marginalise, data.size)
        keep = kept_pixels(data, variance, unmasked, templates, names)
        templates = kept_templates(templates, names, keep)
        data[~keep] = 0.0
        if check_power:
            sky = roughly_cleaned(data, templates, keep)
            require_ring_order(sky, keep, "the map", SET_THE_ORDERING)
            require_ring_order(variance, keep, "the noise map", CORRECT_THE_CARD)
            require_ring_templates(templates, names, keep)
        variance[~keep] = np.inf
        floor = np.where(keep, variance, 0.0) if is_floor else None

        # Arrays that are read-only already are spared a second copy.
        observation = cls(
            data=read_only(data),
            mask=read_only(keep),
            noise=WhiteNoise(read_only(variance), floor),
            beam=bl,
            spectrum=cl,
            pixel_window=pixel_window,
            frame=frame,
            check_power=check_power,
            check_noise=check_noise,
            noise_spectrum=correlated,
            templates=templates,
            template_names=names,
        )
        require_long_tables(observation)
        observation = observation._with_tables_as_long_as_noise()
        # At once: in a loop, the sky that holds the work so far is about to be dropped.
        vars(observation)["workspace"] = workspace_of(observation)
        return observation

    def _with_tables_as_long_as_noise(self) -> Self:
        """The beam ends the modelled multipoles, and correlated noise may go on past the CMB."""
        size = min(self.noise_spectrum.size, MOST_LMAX_PER_NSIDE * self.nside + 1)
        if size <= self.beam.size:
            return self
        return replace(self, beam=padded(self.beam, size), spectrum=padded(self.spectrum, size))

    def with_data(self, data_uK: ArrayLike) -> Self:
        """Another sky, seen in the same way. It shares the work that depends on the instrument.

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

    def seen_by(
        self, workspace: Workspace, data_uK: Real, subtracted: FittedTemplates | None = None
    ) -> Self:
        """A map of a workspace's instrument, taken on trust. Scripts need only `with_data`.

        Parameters
        ----------
        workspace : Workspace
            Such as ``self.workspace.coarser(nside)``.
        data_uK : ndarray
            A map in µK at that instrument's Nside, and zero under its mask.
        subtracted : FittedTemplates, optional
            The fit that has been taken out of it.

        Returns
        -------
        Observation
            With this one's `check_power` and `check_noise`.
        """
        fields = instrument_fields(workspace.instrument)
        other = replace(self, **fields, data=data_uK, subtracted=subtracted)
        vars(other)["workspace"] = workspace
        share_derived(workspace.instrument, other)
        return other

    @cached_property
    def workspace(self) -> Workspace:
        """The work that depends on the instrument alone, such as the inverse covariance C⁻¹."""
        return workspace_of(self)

    @cached_property
    def data_sha256(self) -> str:
        """The SHA-256 hash of `data`, in hexadecimal."""
        return hashlib.sha256(self.data.data).hexdigest()
