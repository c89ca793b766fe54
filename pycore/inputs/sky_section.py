"""The `sky` section."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pycore.inputs.settings import ConfigPath, Count, Number, Positive, Settings
from pycore.sky.beams import MAX_FWHM_ARCMIN
from pycore.sky.noise_forms import MAX_RMS_UK
from pycore.sky.spectrum import BUILTIN_SPECTRA
from pycore.sky.spellings import Frame, Ordering, frame_named, ordering_named

MAX_HOLES = 100_000
MAX_NOISE_CONTRAST = 1e6


def _spelt(meaning: Callable[[str], str | None]) -> BeforeValidator:
    """A word that is not known is passed on, to be refused beside the ones that are."""

    def respelt(word: object) -> object:
        if not isinstance(word, str):
            return word
        return meaning(word) or word

    return BeforeValidator(respelt)


def _spectrum_named(word: str) -> str | None:
    return word.lower() if word.lower() in BUILTIN_SPECTRA else None


AnyFrame = Annotated[Frame, _spelt(frame_named)]
SpectrumName = Annotated[Literal["wmap7", "wmap9", "planck2018"], _spelt(_spectrum_named)]
Column = Count | str


class BeamSettings(Settings):
    """The keys of ``sky.beam``. Give `fwhm_arcmin` or `file`.

    Attributes
    ----------
    fwhm_arcmin : float, optional
        The full width at half maximum of a Gaussian beam, in arcminutes from 0 to 2200.
    file : str or Path, optional
        A text or FITS table of ℓ and B_ℓ, or a Planck CMB map that carries its beam. A column
        titled ``B_l^2`` or ``TT_2_TT`` is read as the square.
    field : int or str, optional
        The file's column, by name or by number from 0. By default it is one with a usual name, or
        else the first beside ℓ.
    """

    fwhm_arcmin: Annotated[Number, Field(ge=0, le=MAX_FWHM_ARCMIN)] | None = None
    file: ConfigPath | None = None
    field: Column | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("fwhm_arcmin", "file")
        if self.field is not None and self.file is None:
            raise ValueError("field belongs to a file")
        return self


class NoiseSettings(Settings):
    """The keys of ``sky.noise``. Give `rms_uK`, `cl_uK2`, `variance_map` or `hits_map`.

    The noise is white. Its rms in a pixel must lie between 10⁻⁵ and 10⁸ µK.

    Attributes
    ----------
    rms_uK : float, optional
        The rms in each pixel, in µK. For a smoothed map, a small value serves as a noise floor.
    cl_uK2 : float, optional
        The noise as a flat spectrum N_ℓ, in µK².
    variance_map : str or Path, optional
        A HEALPix FITS file at the map's Nside and in its frame. Its unit says whether it holds a
        variance (``mK^2``), an rms (``mK``) or an inverse variance (``mK^-2``).
    hits_map : str or Path, optional
        Such a file of the number of observations in each pixel. The variance is σ₀²/hits.
    sigma0_uK : float, optional
        σ₀, the rms of one observation in µK. It is needed with `hits_map`.
    field : int or str, optional
        The file's column, by name or by number from 0. It is needed if there are several and none
        has a usual name, such as ``N_OBS``, ``HITS`` or ``II_COV``.
    unit : str, optional
        That of `variance_map`. By default it is the header's. With no unit at all, and a map in
        µK, it is ``uK^2``, unless the column has a name such as ``RMS`` or ``IVAR``.
    """

    rms_uK: Positive | None = None
    cl_uK2: Positive | None = None
    variance_map: ConfigPath | None = None
    hits_map: ConfigPath | None = None
    sigma0_uK: Annotated[Positive, Field(le=MAX_RMS_UK)] | None = None
    field: Column | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of("rms_uK", "cl_uK2", "variance_map", "hits_map")
        if (self.hits_map is None) != (self.sigma0_uK is None):
            raise ValueError("hits_map and sigma0_uK go together")
        if self.unit is not None and self.variance_map is None:
            raise ValueError("unit belongs to a variance_map")
        return self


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
    mask : str or Path, optional
        A HEALPix FITS file at any Nside and in any frame. Values over 0.5 keep a pixel. By default
        there is none.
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
        noise map has the map's Nside and frame, and ``field`` chooses its column.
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

    map: ConfigPath | None = None
    simulate: SimulationSettings | None = None
    field: Column = 0
    unit: str | None = None
    ordering: Annotated[Ordering, _spelt(ordering_named)] | None = None
    frame: AnyFrame | None = None
    mask: ConfigPath | None = None
    mask_field: Column | None = None
    mask_frame: AnyFrame | None = None
    beam: BeamSettings
    pixel_window: bool = True
    noise: NoiseSettings
    check_power: bool = True
    check_noise: bool = True
    spectrum: Annotated[SpectrumName | ConfigPath, Field(union_mode="left_to_right")] = "planck2018"
    spectrum_field: Column | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        self.require_one_of("map", "simulate")
        if self.simulate is not None and self.frame not in (None, "galactic"):
            raise ValueError("a simulated sky is in the galactic frame")
        return self
