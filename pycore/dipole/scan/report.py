"""The bands in words, as a table, and as their part of summary.json."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table

from pycore.contract import Quantity
from pycore.dipole.model import motion
from pycore.output.text import aligned, wrapped
from pycore.sky.geometry import to_galactic

if TYPE_CHECKING:
    from pycore.dipole.scan.results import Bands

TABLE = "dipole_bands.ecsv"
FIGURE = "dipole_bands"
# Under this p-value, the bands are said to disagree.
DISAGREEMENT = 0.05
# An isotropic sky passes this 1 time in 40, as it does the chains' test for a direction.
DETECTION = 0.025


def summarise(bands: Bands) -> dict[str, Any]:
    """docs/scan.md explains each key."""
    return {
        "nside": bands.nside,
        "null_skies": len(bands.null_vectors),
        "by_band": _rows(bands),
        "common_vector": {"mean": bands.common_vector.tolist(), "sd": bands.common_sd.tolist()},
        "agreement": {
            "chi_squared": bands.agreement_chi_squared,
            "degrees_of_freedom": _degrees_of_freedom(bands),
            "p_value": bands.agreement_p_value,
            "text": _agreement(bands),
        },
        "caveats": list(_caveats(bands)),
    }


def table(bands: Bands) -> Table:
    """The summary's rows, with a column for each component of a vector."""
    rows = [dict(_flattened(row)) for row in _rows(bands)]
    units = {name: "deg" for name in rows[0] if name.endswith("_deg")}
    return Table(rows, units=units, meta={"frame": "galactic"})


def describe(bands: Bands) -> str:
    """A heading, a row for each band, and what to make of them."""
    sentences = [_agreement(bands), *_caveats(bands)]
    return "\n".join(
        [
            "dipole: the vector in bands of ℓ, each with the p-value of that band alone",
            *aligned([_cells(row) for row in _rows(bands)]),
            *(wrapped(sentence) for sentence in sentences if sentence),
        ]
    )


def compared(bands: Bands) -> Iterator[Quantity]:
    """What a comparison of runs shows: each band's amplitude."""
    for name, row in zip(band_names(bands), _rows(bands), strict=True):
        key = f"dipole.amplitude_{row['lmin']}_to_{row['lmax']}"
        heading = f"A in the band ℓ = {name}"
        if row["measured"]:
            yield Quantity(key, heading, row["amplitude"], row["amplitude_error"], form=".3f")
        else:
            yield Quantity(key, heading, note="not measured")


def band_names(bands: Bands) -> list[str]:
    """Such as "33–64"."""
    return [f"{lowest}–{highest}" for lowest, highest in bands.limits]


def _rows(bands: Bands) -> list[dict[str, Any]]:
    lon, lat = np.transpose([to_galactic(vector) for vector in bands.vectors])
    columns = {
        "lmin": bands.limits[:, 0],
        "lmax": bands.limits[:, 1],
        "measured": bands.is_measured,
        "vector": bands.vectors,
        "sd": bands.sd,
        "amplitude": bands.amplitudes,
        "amplitude_error": bands.amplitude_errors,
        "lon_deg": lon,
        "lat_deg": lat,
        "direction_radius68_deg": bands.direction_radii_deg,
        "p_value": bands.p_values,
        "p_value_is_least": bands.p_values <= _least_p_value(bands),
        "motion_shift": bands.motion_shifts,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _flattened(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, list):
            yield from zip((f"{name}_{axis}" for axis in "xyz"), value, strict=True)
        else:
            yield name, value


def _cells(row: dict[str, Any]) -> dict[str, str]:
    cells = {"ℓ": f"{row['lmin']}–{row['lmax']}"}
    if not row["measured"]:
        return cells | {"amplitude": "not measured", "towards": "", "within": "", "p": ""}
    mark = "≲ " if row["p_value_is_least"] else ""
    return cells | {
        "amplitude": f"{row['amplitude']:.3f} ± {row['amplitude_error']:.3f}",
        "towards": f"({round(row['lon_deg']) % 360}, {round(row['lat_deg'])})",
        "within": f"{row['direction_radius68_deg']:.0f}°",
        "p": f"{mark}{row['p_value']:.2g}",
    }


def _least_p_value(bands: Bands) -> float:
    return 1 / (len(bands.null_vectors) + 1)


def _degrees_of_freedom(bands: Bands) -> int:
    return 3 * (len(bands.limits) - 1)


def _agreement(bands: Bands) -> str | None:
    p_value = bands.agreement_p_value
    if p_value is None or np.count_nonzero(bands.is_measured) < 2:
        return None
    verdict = "do not agree" if p_value < DISAGREEMENT else "agree"
    is_least = p_value <= _least_p_value(bands)
    least = f", the least that {len(bands.null_vectors)} null skies can give" if is_least else ""
    components = ", ".join(
        f"{mean:+.4f} ± {sd:.4f}"
        for mean, sd in zip(bands.common_vector, bands.common_sd, strict=True)
    )
    return (
        f"The bands {verdict} with one vector: χ² = {bands.agreement_chi_squared:.1f} for "
        f"{_degrees_of_freedom(bands)} degrees of freedom, and p = {p_value:.2g}{least}. "
        f"Their weighted mean is {components}."
    )


def _caveats(bands: Bands) -> Iterator[str]:
    names = np.array(band_names(bands))
    if not bands.is_measured.all():
        yield (
            f"The map holds too little of the CMB at ℓ = {', '.join(names[~bands.is_measured])} "
            "to measure the vector there."
        )
    measured_p_values = bands.p_values[bands.is_measured]
    if measured_p_values.size and measured_p_values.min() > DETECTION:
        yield "No band's vector stands out from zero, so none of these directions is singled out."

    shifts = bands.motion_shifts
    weights = np.linalg.inv(bands.covariances)
    sigmas = np.sqrt(np.einsum("bi,bij,bj->b", shifts, weights, shifts))
    listed = [
        f"{np.linalg.norm(shift):.4f} ({sigma:.1f}σ) at ℓ = {name}"
        for name, shift, sigma in zip(names, shifts, sigmas, strict=True)
        if sigma > motion.NOTABLE_SIGMAS
    ]
    if listed:
        yield (
            f"On the real sky our own motion moves the vector by {', and by '.join(listed)}. "
            "Set dipole.include_motion to take it out."
        )
