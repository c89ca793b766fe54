"""The `sky` section."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pycore.inputs.settings import ConfigPath, Count, Number, Positive, Settings
from pycore.inputs.sky_parts import (
    AnyFrame,
    BeamSettings,
    Column,
    Masks,
    MaskSettings,
    NoiseSettings,
    Templates,
    spelt,
)
from pycore.sky.spectrum import BUILTIN_SPECTRA
from pycore.sky.spellings import Ordering, ordering_named

MAX_HOLES = 100_000
MAX_NOISE_CONTRAST = 1e6


def _spectrum_named(word: str) -> str | None:
    return word.lower() if word.lower() in BUILTIN_SPECTRA else None


SpectrumName = Annotated[Literal["wmap7", "wmap9", "planck2018"], spelt(_spectrum_named)]


class SimulationSettings(Settings):
    """The keys of ``sky.simulate``: a sky drawn with the section's beam, noise, spectrum and mask.

    In a config's own `sky`, and in `pycore.read_sky`, each analysis adds a key that plants its
    anomaly. A misspelt key's message names the nearest, or lists them all.

    Attributes
    ----------
    nside : int
        The HEALPix resolution: a power of 2 from 8 to 2048. It is required.
    galactic_cut_deg : float, default 0
        Galactic latitudes within so many degrees of the plane are masked.
    holes : int, default 0
        The number of masked discs at random places, to 100,000.
    hole_radius_deg : float, default 0.6
        Their radius, in degrees.
    noise_contrast : float, default 1
        The noise variance is this many times lower at the ecliptic poles than on the ecliptic.
        Its mean is kept.
    """

    nside: Literal[8, 16, 32, 64, 128, 256, 512, 1024, 2048]
    galactic_cut_deg: Annotated[Number, Field(ge=0, lt=90)] = 0.0
    holes: Annotated[Count, Field(le=MAX_HOLES)] = 0
    hole_radius_deg: Annotated[Positive, Field(le=90)] = 0.6
    noise_contrast: Annotated[Number, Field(ge=1 / MAX_NOISE_CONTRAST, le=MAX_NOISE_CONTRAST)] = 1.0


class SkySettings(Settings):
    """The keys of a config's `sky` section, which are also the keywords of `pycore.read_sky`.

    Give `map` or `simulate`, and always `beam` and `noise`. A key that holds keys of its own takes
    a dict. Paths are relative to the config's folder, or in a script to the working directory, and
    may hold ``~`` and variables such as ``$SCRATCH``.

    Attributes
    ----------
    map : str or Path, optional
        A HEALPix FITS file, whole or partial, to Nside 4096. Missing pixels are masked.
    simulate : dict, optional
        A simulated sky in place of a map. Its keys are ``nside`` (8 to 2048, required),
        ``galactic_cut_deg`` (masks lower latitudes; default 0), ``holes`` and ``hole_radius_deg``
        (masked discs at random places; default 0 and 0.6), and ``noise_contrast`` (the variance on
        the ecliptic over that at its poles; default 1). A config and `pycore.read_sky` also take a
        key for each analysis' anomaly, such as ``modulation``.
    field : int or str, default 0
        The map's column, by name or by number from 0. In a file of several tables it is ``TABLE``
        or ``TABLE/COLUMN``. The other keys that choose a column take the same forms.
    unit : str, optional
        "K", "mK" or "uK", thermodynamic, or "dT/T" for a dimensionless map. By default it is the
        header's.
    ordering : {"ring", "nested"}, optional
        By default it is the header's. It also serves a mask or noise map whose header is silent.
    frame : {"galactic", "equatorial", "ecliptic"}, optional
        By default it is the header's, or else Galactic. It also serves a noise map whose header is
        silent. Positions in results are always Galactic.
    mask : str, Path or list, optional
        A HEALPix FITS file at any Nside and in any frame. Values over 0.5 keep a pixel. By default
        there is none. A list of masks keeps the pixels that all of them keep. Each is a file, or
        ``{"file": ..., "field": ..., "frame": ...}`` to override the next two keys.
    mask_field : int or str, optional
        The mask's column. It is needed if there are several and none is ``TMASK``, ``MASK``,
        ``TEMPERATURE``, ``I_STOKES`` or ``N_OBS``.
    mask_frame : {"galactic", "equatorial", "ecliptic"}, optional
        By default it is the mask's header's. It is needed if that names none and the map is not
        Galactic.
    beam : dict
        ``{"fwhm_arcmin": 60}`` for a Gaussian of that full width at half maximum, in arcminutes.
        Or ``{"file": "beam.txt"}``, a text or FITS table of ℓ and B_ℓ, to which ``field`` adds a
        choice of column.
    pixel_window : bool, default True
        False if the map holds point samples, or if the beam file includes the pixel window.
    noise : dict
        White noise, in one of four forms. ``{"rms_uK": 2}`` is the rms of a pixel in µK.
        ``{"cl_uK2": 0.02}`` is a flat N_ℓ in µK². ``{"variance_map": file}`` is a map of the
        variance, rms or inverse variance, as its header or an added ``unit`` says (``mK^2``, ``mK``
        or ``mK^-2``). ``{"hits_map": file, "sigma0_uK": 6549}`` gives the variance σ₀²/hits. A
        noise map has the map's Nside and frame, and ``field`` chooses its column. Correlated noise
        adds to that, or stands alone: ``{"spectrum": file}`` is a table of ℓ and N_ℓ in µK² as the
        map holds it, and ``{"smoothed": {"cl_uK2": 0.02, "native_fwhm_arcmin": 13}}`` is white
        noise that was smoothed with the map.
    marginalise : str, Path or list, optional
        Templates: HEALPix FITS files of foregrounds as the map holds them, in any unit. Their
        amplitudes are marginalised, and reported. Each is a file, or
        ``{"file": ..., "field": ..., "name": ...}``.
    check_power : bool, default True
        False skips the checks of the map, but for those of its unit and its noise.
    check_noise : bool, default True
        False takes the noise as stated, in place of measuring it.
    spectrum : str or Path, default "planck2018"
        "wmap7", "wmap9" or "planck2018"; or a text or FITS table of ℓ and TT. That may be C_ℓ or
        D_ℓ, in µK², mK² or K², or dimensionless: its level tells which.
    spectrum_field : int or str, optional
        That file's column. By default it is the one titled ``TT``, or else the first beside ℓ.
    """

    FORMS: ClassVar[Mapping[str, tuple[str, ...]]] = {"map": (), "simulate": ()}

    map: ConfigPath | None = None
    simulate: SimulationSettings | None = None
    field: Column = 0
    unit: str | None = None
    ordering: Annotated[Ordering, spelt(ordering_named)] | None = None
    frame: AnyFrame | None = None
    mask: Masks | None = None
    mask_field: Column | None = None
    mask_frame: AnyFrame | None = None
    beam: BeamSettings
    pixel_window: bool = True
    noise: NoiseSettings
    marginalise: Templates = ()
    check_power: bool = True
    check_noise: bool = True
    spectrum: Annotated[SpectrumName | ConfigPath, Field(union_mode="left_to_right")] = "planck2018"
    spectrum_field: Column | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self.require_one_of(*self.FORMS)
        if self.simulate is not None and self.frame not in (None, "galactic"):
            raise ValueError("a simulated sky is in the galactic frame")
        is_uneven = self.simulate is not None and self.simulate.noise_contrast != 1
        if is_uneven and not self.noise.has_white_form:
            raise ValueError("simulate.noise_contrast needs white noise, such as noise.rms_uK")
        return self

    @property
    def masks(self) -> tuple[MaskSettings, ...]:
        """Each mask, with the section's `mask_field` and `mask_frame` where it has none."""
        if self.mask is None:
            return ()
        # Validation would expand the variables in a path a second time.
        listed = self.mask
        if not isinstance(listed, tuple):
            listed = (MaskSettings.model_construct(file=listed),)
        shared: dict[str, Any] = {"field": self.mask_field, "frame": self.mask_frame}
        return tuple(
            MaskSettings.model_construct(**shared | each.model_dump(exclude_none=True))
            for each in listed
        )
