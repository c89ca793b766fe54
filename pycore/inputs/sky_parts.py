"""The keys of the `sky` section that hold keys of their own."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from pycore.inputs.settings import ConfigPath, Count, Number, Positive, Settings
from pycore.sky.beams import MAX_FWHM_ARCMIN
from pycore.sky.noise_forms import MAX_RMS_UK
from pycore.sky.spellings import Frame, frame_named

# A message leaves out the parts of a key that hold a bracket.
ONE_FILE = "[file]"
LIST_OF_FILES = "[list]"


def spelt(meaning: Callable[[str], str | None]) -> BeforeValidator:
    """A word that is not known is passed on, to be refused beside the ones that are."""

    def respelt(word: object) -> object:
        if not isinstance(word, str):
            return word
        return meaning(word) or word

    return BeforeValidator(respelt)


AnyFrame = Annotated[Frame, spelt(frame_named)]
Column = Count | str
Width = Annotated[Number, Field(ge=0, le=MAX_FWHM_ARCMIN)]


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

    FORMS: ClassVar[Mapping[str, tuple[str, ...]]] = {"fwhm_arcmin": (), "file": ("field",)}

    fwhm_arcmin: Width | None = None
    file: ConfigPath | None = None
    field: Column | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.require_one_of(*self.FORMS)
        if self.field is not None and self.file is None:
            raise ValueError("field belongs to a file")
        return self


class SmoothedNoiseSettings(Settings):
    """The keys of ``sky.noise.smoothed``: noise that was white until the map was smoothed.

    Attributes
    ----------
    cl_uK2 : float
        Its flat spectrum N_ℓ before the smoothing, in µK². It is required.
    native_fwhm_arcmin : float, default 0
        The width of the map's Gaussian beam before the smoothing, in arcminutes.
    """

    cl_uK2: Positive
    native_fwhm_arcmin: Width = 0.0


class NoiseSettings(Settings):
    """The keys of ``sky.noise``.

    White noise is one of `rms_uK`, `cl_uK2`, `variance_map` and `hits_map`. Its rms in a pixel
    must lie between 10⁻⁵ and 10⁸ µK. Correlated noise, from `spectrum` and `smoothed`, adds to it.
    With correlated noise alone, pycore chooses a noise floor.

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
    spectrum : str or Path, optional
        A text or FITS table of ℓ and the correlated noise's N_ℓ as the map holds it, which is zero
        past the table's end. It is in µK², unless its title says D_ℓ or gives another unit.
    spectrum_field : int or str, optional
        That table's column. By default it is the one titled ``N_l``, or else the first beside ℓ.
    smoothed : dict, optional
        White noise that was smoothed with the map: ``{"cl_uK2": 0.02, "native_fwhm_arcmin": 13}``.
    """

    FORMS: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "rms_uK": (),
        "cl_uK2": (),
        "variance_map": ("field", "unit"),
        "hits_map": ("field", "sigma0_uK"),
    }

    rms_uK: Positive | None = None
    cl_uK2: Positive | None = None
    variance_map: ConfigPath | None = None
    hits_map: ConfigPath | None = None
    sigma0_uK: Annotated[Positive, Field(le=MAX_RMS_UK)] | None = None
    field: Column | None = None
    unit: str | None = None
    spectrum: ConfigPath | None = None
    spectrum_field: Column | None = None
    smoothed: SmoothedNoiseSettings | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        is_correlated = self.spectrum is not None or self.smoothed is not None
        if self.has_white_form or not is_correlated:
            self.require_one_of(*self.FORMS)
        if self.spectrum_field is not None and self.spectrum is None:
            raise ValueError("spectrum_field belongs to a spectrum")
        if is_correlated and self.field is not None and not (self.variance_map or self.hits_map):
            raise ValueError("field belongs to a noise map; a spectrum's column is spectrum_field")
        if (self.hits_map is None) != (self.sigma0_uK is None):
            raise ValueError("hits_map and sigma0_uK go together")
        if self.unit is not None and self.variance_map is None:
            raise ValueError("unit belongs to a variance_map")
        return self

    @property
    def has_white_form(self) -> bool:
        """Whether any white noise is stated."""
        return any(getattr(self, key) is not None for key in self.FORMS)


class MaskSettings(Settings):
    """One of a list of masks in ``sky.mask``. A path alone stands for its `file`.

    Attributes
    ----------
    file : str or Path
        A HEALPix FITS file at any Nside and in any frame. It is required.
    field : int or str, optional
        Its column, in place of ``sky.mask_field``.
    frame : {"galactic", "equatorial", "ecliptic"}, optional
        Its frame, in place of ``sky.mask_frame``.
    """

    file: ConfigPath
    field: Column | None = None
    frame: AnyFrame | None = None


class TemplateSettings(Settings):
    """One of the templates in ``sky.marginalise``. A path alone stands for its `file`.

    Attributes
    ----------
    file : str or Path
        A HEALPix FITS file in the map's frame, at its Nside or a higher one. It is required.
    field : int or str, default 0
        Its column, by name or by number from 0.
    name : str, optional
        What the results call it. By default it is the file's name, without its suffix.
    """

    file: ConfigPath
    field: Column = 0
    name: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None


def _as_files(given: Any) -> Any:
    """One file or a list of them, each as keys."""
    listed = given if isinstance(given, list | tuple) else [given]
    return [{"file": each} if isinstance(each, str | Path) else each for each in listed]


def _form_of_masks(given: Any) -> str:
    return LIST_OF_FILES if isinstance(given, list | tuple | dict | MaskSettings) else ONE_FILE


Templates = Annotated[tuple[TemplateSettings, ...], BeforeValidator(_as_files)]
# One path stays one, since that is how a run's manifest records it.
Masks = Annotated[
    Annotated[ConfigPath, Tag(ONE_FILE)]
    | Annotated[tuple[MaskSettings, ...], BeforeValidator(_as_files), Tag(LIST_OF_FILES)],
    Discriminator(_form_of_masks),
]
