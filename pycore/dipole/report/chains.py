"""The chains, as ArviZ and GetDist read them."""

from pathlib import Path

import numpy as np

from pycore.dipole import DipoleResult
from pycore.dipole.model.modulation import prior_radius
from pycore.dipole.report.tables import longitude_range, sampled_columns

LABELS = {"alpha": r"\alpha", "amplitude": "|v|", "lon_deg": "l", "lat_deg": "b"}
DERIVED = ("amplitude", "lon_deg", "lat_deg")


def write_chains(folder: Path, result: DipoleResult, *, format_version: int) -> None:
    import xarray  # slow to import, and other analyses do without it

    columns, settings = sampled_columns(result), result.settings
    multipoles = np.arange(2, settings.lmax + 1 if settings.spectrum == "sampled" else 2)
    axes = "chain", "draw"
    coordinates = {
        name: np.arange(length) for name, length in zip(axes, result.alpha.shape, strict=True)
    }
    posterior = xarray.Dataset(
        {name: (axes, draws) for name, draws in columns.items()}, coordinates
    )
    posterior["masked_field"] = (*axes, "place"), result.masked_field
    if multipoles.size:
        posterior = posterior.assign_coords(l=multipoles).assign(
            cl=((*axes, "l"), result.spectrum[..., multipoles])
        )
    posterior.attrs = {"format_version": format_version, "converged": int(not result.shortfalls)}
    statistics = xarray.Dataset({"acceptance_rate": (axes, result.acceptance)}, coordinates)
    tree = xarray.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})
    tree.to_netcdf(folder / "dipole.nc", engine="h5netcdf")

    labels = {name: LABELS.get(name, name) for name in columns} | {
        f"cl_{ell}": f"C_{{{ell}}}" for ell in multipoles
    }
    values = np.dstack([*columns.values(), result.spectrum[..., multipoles]])
    for number, chain in enumerate(values, start=1):
        # Weights are 1. The marginal likelihood is never evaluated, so its column is 0.
        np.savetxt(
            folder / f"dipole_{number}.txt",
            np.c_[np.ones(len(chain)), np.zeros(len(chain)), chain],
            fmt="%.8g",
        )
    names = [f"{name}{'*' * (name in DERIVED)} {label}\n" for name, label in labels.items()]
    (folder / "dipole.paramnames").write_text("".join(names))
    ranges = {"alpha": settings.alpha_range, "lat_deg": (-90, 90)}
    if settings.dimensions:
        ranges["lon_deg"] = longitude_range(result)
        ranges["amplitude"] = 0, max(prior_radius(settings, alpha) for alpha in settings.indices)
    for ell in multipoles:
        ranges[f"cl_{ell}"] = tuple(
            result.fiducial_spectrum[ell] * np.array(settings.spectrum_factors)
        )
    lines = [
        f"{name} {low} {high if np.isfinite(high) else 'N'}\n"
        for name, (low, high) in ranges.items()
        if name in labels
    ]
    (folder / "dipole.ranges").write_text("".join(lines))
