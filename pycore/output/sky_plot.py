"""Maps on matplotlib's Mollweide axes, in Galactic coordinates with longitude rising to the left."""

from typing import Any

import healpy
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from pycore.arrays import Real
from pycore.sky.geometry import frame_rotation, from_galactic, offset


def projected(lon_deg: Any, lat_deg: Any) -> tuple[Any, Any]:
    return np.radians((180 - lon_deg) % 360 - 180), np.radians(lat_deg)


def draw_map(axes: Axes, pixels_uK: Real, frame: str, columns: int = 720) -> None:
    """NaN is drawn grey."""
    x, y = (
        np.linspace(-np.pi, np.pi, columns + 1),
        np.linspace(-np.pi / 2, np.pi / 2, columns // 2 + 1),
    )
    lon, lat = np.meshgrid(-(x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
    galactic = healpy.ang2vec(np.degrees(lon.ravel()), np.degrees(lat.ravel()), lonlat=True)
    values = pixels_uK[
        healpy.vec2pix(healpy.get_nside(pixels_uK), *frame_rotation("galactic", frame) @ galactic.T)
    ]
    reach = max(np.nanmax(np.abs(values)), 1.0)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.65")
    mesh = axes.pcolormesh(
        x, y, values.reshape(lon.shape), cmap=colours, vmin=-reach, vmax=reach, rasterized=True
    )
    axes.figure.colorbar(mesh, ax=axes, label="µK", shrink=0.6)
    label_sky(axes)


def label_sky(axes: Axes) -> None:
    ticks = np.array([120, 60, 0, 300, 240])
    axes.set_xticks(
        projected(ticks, 0)[0], [f"{tick}°" for tick in ticks], fontsize=8, color="0.25"
    )
    axes.set_yticks(np.radians([-60, -30, 0, 30, 60]))
    axes.grid(linewidth=0.3, color="0.4")


def draw_circle(
    axes: Axes, lon_deg: float, lat_deg: float, radius_deg: float, **style: Any
) -> None:
    rim = offset(
        from_galactic(lon_deg, lat_deg), np.radians(radius_deg), np.linspace(0, 2 * np.pi, 361)
    )
    x, y = projected(*healpy.vec2ang(rim, lonlat=True))
    seams = np.flatnonzero(np.abs(np.diff(x)) > np.pi) + 1
    axes.plot(np.insert(x, seams, np.nan), np.insert(y, seams, np.nan), **style)
