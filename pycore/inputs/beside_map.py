"""The maps that describe the sky's map: its masks, its noise and its templates."""

from pathlib import Path

import healpy

from pycore.arrays import Flags, Real
from pycore.errors import InputError, reading
from pycore.inputs.map_files import MapColumn, read_column
from pycore.inputs.noise_files import HITS_COLUMNS, VARIANCE_COLUMNS, noise_map_variance
from pycore.inputs.sky_maps import SkyMap
from pycore.inputs.sky_parts import MaskSettings, TemplateSettings
from pycore.inputs.sky_section import SkySettings
from pycore.sky.averaging import child_pixels
from pycore.sky.masks import keep_flags, rotate_mask
from pycore.sky.noise_forms import pixel_variance, require_nside_of_map
from pycore.sky.spellings import Frame, frame_named

MASK_COLUMNS = ("TMASK", "MASK")
# Archives use these for a mask too, but in the map's own file they hold the map and its hits.
MASK_FILE_COLUMNS = (*MASK_COLUMNS, "TEMPERATURE", "I_STOKES", "N_OBS")


def read_masks(sky: SkySettings, frame: Frame) -> list[Flags]:
    """Each in the map's frame, and at its own Nside."""
    return [_read_mask(mask, sky, frame) for mask in sky.masks]


def read_noise_variance(sky: SkySettings, sky_map: SkyMap) -> Real | None:
    """The white noise: µK² in each pixel, or one number for all. None if none is stated."""
    noise = sky.noise
    if not noise.has_white_form:
        return None
    npix = sky_map.data_uK.size
    path = noise.hits_map or noise.variance_map
    if path is None:
        return pixel_variance(npix, rms=noise.rms_uK, cl=noise.cl_uK2, variance=None)

    with reading(path, "the noise map"):
        usual_names = HITS_COLUMNS if noise.hits_map else VARIANCE_COLUMNS
        column = _read_beside_map(path, sky, noise.field, "sky.noise.field", usual_names)
        require_nside_of_map(column.values, npix)
        if path != sky.map:
            _require_frame_of_map(column, sky_map.frame, sky.frame)
        return noise_map_variance(column, noise, map_is_uK=sky_map.was_in_uK)


def read_templates(sky: SkySettings, sky_map: SkyMap) -> dict[str, Real]:
    """By name: each in its own unit, at the map's Nside, and with NaN where it has no value."""
    names = _template_names(sky.marginalise)
    maps = [_read_template(template, sky, sky_map) for template in sky.marginalise]
    return dict(zip(names, maps, strict=True))


def _read_beside_map(
    path: Path, sky: SkySettings, field: int | str | None, key: str, usual_names: tuple[str, ...]
) -> MapColumn:
    """sky.ordering overrides the map's own header. In another file it only serves a silent one."""
    return read_column(
        path,
        field,
        key=key,
        usual_names=usual_names,
        ordering=sky.ordering if path == sky.map else None,
        fallback_ordering=sky.ordering,
    )


def _read_mask(mask: MaskSettings, sky: SkySettings, frame: Frame) -> Flags:
    key_start = "its " if isinstance(sky.mask, tuple) else "sky.mask_"
    frame_key = f"{key_start}frame"
    with reading(mask.file, "the mask"):
        in_map_file = mask.file == sky.map
        usual_names = MASK_COLUMNS if in_map_file else MASK_FILE_COLUMNS
        column = _read_beside_map(mask.file, sky, mask.field, f"{key_start}field", usual_names)

        own_frame = mask.frame or (frame if in_map_file else column.frame(frame_key))
        # Most masks come from archives, and are Galactic whatever the map is.
        if own_frame is None and frame != "galactic":
            raise InputError(
                f"its header names no frame, and the map is {frame}; "
                f"set {frame_key} to the mask's own"
            )
        return rotate_mask(keep_flags(column.values), own_frame or frame, frame)


def _require_frame_of_map(column: MapColumn, frame: Frame, given: Frame | None) -> None:
    """It is made for its map, so sky.frame stands in for a header that does not say."""
    own_frame = frame_named(column.frame_cards) or given or column.frame("sky.frame")
    if own_frame is None and frame != "galactic":
        raise InputError(
            f"its header names no frame, and the map is {frame}; "
            f"if both are, set sky.frame: {frame}"
        )
    if own_frame not in (None, frame):
        raise InputError(f"it is in the {own_frame} frame, and the map in the {frame}: rotate it")


def _read_template(template: TemplateSettings, sky: SkySettings, sky_map: SkyMap) -> Real:
    with reading(template.file, "the template"):
        column = _read_beside_map(template.file, sky, template.field, "its field", ())
        if template.file != sky.map:
            _require_frame_of_map(column, sky_map.frame, sky.frame)
        return _at_nside(column.values, healpy.get_nside(sky_map.data_uK), sky.pixel_window)


def _at_nside(template: Real, nside: int, pixel_window: bool) -> Real:
    """A finer template is averaged, if the map's pixels are means over their areas too."""
    own_nside = healpy.get_nside(template)
    if own_nside == nside:
        return template
    if own_nside > nside and pixel_window:
        return template[child_pixels(own_nside, nside)].mean(axis=1)

    if own_nside < nside:
        reason = "its coarse pixels have edges that the map lacks"
    else:
        reason = "with pixel_window: false it is not known how the map was sampled"
    raise InputError(
        f"it has Nside {own_nside} and the map {nside}, and {reason}: "
        f"make it at Nside {nside}, with the map's beam"
    )


def _template_names(templates: tuple[TemplateSettings, ...]) -> list[str]:
    """If any would be alike, their places in the list tell them apart."""
    names = [template.name or _default_name(template) for template in templates]
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({place})" for place, name in enumerate(names, start=1)]


def _default_name(template: TemplateSettings) -> str:
    stem = Path(template.file.name.removesuffix(".gz")).stem
    return f"{stem}/{template.field}" if template.field else stem
