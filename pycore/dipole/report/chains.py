"""The chains, as ArviZ and GetDist read them."""

from collections.abc import Iterator
from pathlib import Path

import healpy
import numpy as np

from pycore.arrays import Indices, Real
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.dipole.results import DipoleResult
from pycore.output.table_files import Parameter, write_getdist
from pycore.sky.geometry import to_galactic


def write_chains(folder: Path, result: DipoleResult, *, format_version: int) -> None:
    """Write dipole.nc, and GetDist's files with the root "dipole"."""
    columns = dict(_modulation_columns(result))
    multipoles = np.arange(0)
    if result.settings.spectrum == "sampled":
        multipoles = np.arange(2, result.settings.lmax + 1)
    _write_netcdf(folder / "dipole.nc", result, columns, multipoles, format_version)

    factors = np.array(result.settings.spectrum_factors)
    for ell in multipoles:
        low, high = result.fiducial_spectrum[ell] * factors
        columns[Parameter(f"cl_{ell}", f"C_{{{ell}}}", (low, high))] = result.spectrum[..., ell]

    # Weights are 1. The likelihood of the parameters alone is never evaluated, so its column is 0.
    weights = np.ones(result.alpha.shape)
    rows = np.dstack([weights, np.zeros_like(weights), *columns.values()])
    chains = {f"_{number}.txt": chain for number, chain in enumerate(rows, start=1)}
    write_getdist(folder / "dipole", columns, chains)


def _modulation_columns(result: DipoleResult) -> Iterator[tuple[Parameter, Real]]:
    """Each parameter with its draws, [chain, draw]."""
    settings = result.settings
    if not settings.dimensions:
        return
    for axis, name in enumerate(("v_x", "v_y", "v_z")):
        yield Parameter(name, name), result.vector[..., axis]
    if settings.model == "power_law":
        yield Parameter("alpha", r"\alpha", settings.alpha_range), result.alpha

    longest = max(radius_at_pivot(settings, alpha) for alpha in settings.alpha_ends)
    yield Parameter("amplitude", "|v|", (0, longest), is_derived=True), result.amplitude

    # Longitudes lie within a half turn of the mean vector's, so that they average across 0.
    lon, lat = healpy.vec2ang(np.concatenate(result.vector), lonlat=True)
    centre = to_galactic(result.mean_vector)[0]
    west = centre - 180
    lon = west + (lon - west) % 360
    shape = result.alpha.shape
    yield Parameter("lon_deg", "l", (west, centre + 180), is_derived=True), lon.reshape(shape)
    yield Parameter("lat_deg", "b", (-90, 90), is_derived=True), lat.reshape(shape)


def _write_netcdf(
    path: Path,
    result: DipoleResult,
    columns: dict[Parameter, Real],
    multipoles: Indices,
    format_version: int,
) -> None:
    import xarray  # slow to import, and other analyses do without it

    axes = ("chain", "draw")
    chains, draws = result.alpha.shape
    coordinates = {"chain": np.arange(chains), "draw": np.arange(draws)}

    variables = {parameter.name: (axes, values) for parameter, values in columns.items()}
    posterior = xarray.Dataset(variables, coordinates)
    posterior["masked_field"] = ((*axes, "place"), result.masked_field)
    if multipoles.size:
        posterior = posterior.assign_coords(l=multipoles)
        posterior["cl"] = ((*axes, "l"), result.spectrum[..., multipoles])
    posterior.attrs = {"format_version": format_version, "converged": int(not result.shortfalls)}

    statistics = xarray.Dataset({"acceptance_rate": (axes, result.acceptance)}, coordinates)
    tree = xarray.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})
    tree.to_netcdf(path, engine="h5netcdf")
