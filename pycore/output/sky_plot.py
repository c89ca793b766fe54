"""Maps on Mollweide axes, in Galactic coordinates with longitude rising to the left."""

from typing import Any

import healpy
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from pycore.arrays import Real
from pycore.sky.geometry import frame_rotation, from_galactic, offset

# A map of zeros still gets a colour scale.
SMALLEST_REACH_UK = 1.0
MASK_GREY = "0.65"
LONGITUDE_TICKS_DEG = np.array([120, 60, 0, 300, 240])
LATITUDE_TICKS_DEG = np.array([-60, -30, 0, 30, 60])
POINTS_ON_A_CIRCLE = 361


def projected(lon_deg: Any, lat_deg: Any) -> tuple[Any, Any]:
    """The axes' x and y, in radians, of Galactic positions."""
    return np.radians((180 - lon_deg) % 360 - 180), np.radians(lat_deg)


def draw_map(axes: Axes, pixels_uK: Real, frame: str, columns: int = 720) -> None:
    """A RING map in the given frame, with its colour bar. NaN is drawn grey."""
    x_edges = np.linspace(-np.pi, np.pi, columns + 1)
    y_edges = np.linspace(-np.pi / 2, np.pi / 2, columns // 2 + 1)
    lon, lat = np.meshgrid(-_midpoints(x_edges), _midpoints(y_edges))

    galactic = healpy.ang2vec(np.degrees(lon.ravel()), np.degrees(lat.ravel()), lonlat=True)
    directions = frame_rotation("galactic", frame) @ galactic.T
    pixels = healpy.vec2pix(healpy.get_nside(pixels_uK), *directions)
    image = pixels_uK[pixels].reshape(lon.shape)

    reach = max(np.nanmax(np.abs(image)), SMALLEST_REACH_UK)
    colours = colormaps["RdBu_r"].with_extremes(bad=MASK_GREY)
    mesh = axes.pcolormesh(
        x_edges, y_edges, image, cmap=colours, vmin=-reach, vmax=reach, rasterized=True
    )
    axes.figure.colorbar(mesh, ax=axes, label="ΔT (µK)", shrink=0.6)
    label_sky(axes)


def label_sky(axes: Axes) -> None:
    """The grid of Galactic longitude and latitude, with its labels."""
    places, _ = projected(LONGITUDE_TICKS_DEG, 0)
    labels = [f"{tick}°" for tick in LONGITUDE_TICKS_DEG]
    axes.set_xticks(places, labels, fontsize=8, color="0.25")
    axes.set_yticks(np.radians(LATITUDE_TICKS_DEG))
    axes.set(xlabel="Galactic longitude (deg)", ylabel="Galactic latitude (deg)")
    axes.grid(linewidth=0.3, color="0.4")


def draw_circle(
    axes: Axes, lon_deg: float, lat_deg: float, radius_deg: float, **style: Any
) -> None:
    """A circle on the sky about a Galactic position. `style` goes to `Axes.plot`."""
    bearings = np.linspace(0, 2 * np.pi, POINTS_ON_A_CIRCLE)
    rim = offset(from_galactic(lon_deg, lat_deg), np.radians(radius_deg), bearings)
    x, y = projected(*healpy.vec2ang(rim, lonlat=True))

    # NaN lifts the pen where the circle leaves one side of the map for the other.
    seams = np.flatnonzero(np.abs(np.diff(x)) > np.pi) + 1
    axes.plot(np.insert(x, seams, np.nan), np.insert(y, seams, np.nan), **style)


def _midpoints(edges: Real) -> Real:
    return (edges[1:] + edges[:-1]) / 2
