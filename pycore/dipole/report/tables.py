"""The dipole analysis as its part of summary.json, and as a table by multipole."""

from typing import Any

import numpy as np
import scipy  # its stats is slow to import, and loads on first use
from astropy.table import Table

from pycore.arrays import Real
from pycore.dipole import constraints
from pycore.dipole.model import derived
from pycore.dipole.report import words
from pycore.dipole.results import DipoleResult
from pycore.sky.geometry import separation, to_galactic

# The median and the central 68%, by the endings of their columns' names.
BAND = {"16": 0.16, "median": 0.5, "84": 0.84}


def summarise(result: DipoleResult) -> dict[str, Any]:
    """docs/results.md explains each key."""
    summary: dict[str, Any] = {
        "model": result.settings.model,
        "lmin": result.settings.lmin,
        "lmax": result.settings.lmax,
        "converged": not result.shortfalls,
        "shortfalls": result.shortfalls,
        "caveats": words.caveats(result),
        "rhat_max": result.convergence.rhat,
        "ess_min": result.convergence.ess,
        "masked_field_rhat_max": result.masked_field_convergence.rhat,
        "masked_field_ess_min": result.masked_field_convergence.ess,
        "draws": result.alpha.size,
        "bridge_draws": result.rung_draws,
        "nside": result.nside,
    }
    summary |= _spectrum_summary(result)
    if result.settings.dimensions:
        summary |= _vector_summary(result)
        summary |= _bayes_summary(result)
        summary |= _cross_check_summary(result)
        summary |= _motion_summary(result)
    if result.settings.model == "power_law":
        index = constraints.index(result)
        summary["pivot"] = result.settings.pivot
        summary["alpha_estimate"] = {**index._asdict(), "text": words.index_statement(index)}
        summary["alpha"] = _moments(result.alpha)
    if result.bands:
        summary["bands"] = result.bands.summary()
    return summary


def direction_radius_deg(result: DipoleResult) -> float:
    """The angle from the mean vector that holds 68% of the draws."""
    angles = separation(result.vector, result.mean_vector)
    return float(np.degrees(np.quantile(angles, 0.68)))


def by_multipole(result: DipoleResult) -> Table:
    """The posterior's bands of C_ℓ and of what is derived, from ℓ = 2 to lmax."""
    size = result.settings.lmax + 1
    columns: dict[str, Any] = {"l": np.arange(size), "cl_fiducial": result.fiducial_spectrum[:size]}

    def add_band(name: str, draws: Real) -> None:
        band = np.quantile(draws[..., :size], list(BAND.values()), axis=(0, 1))
        for ending, values in zip(BAND, band, strict=True):
            columns[f"{name}_{ending}"] = values

    add_band("cl", result.spectrum)
    if result.spectrum_peaks is not None:
        columns["cl_peak"] = result.spectrum_peaks[:size]
    add_band("biposh_00", derived.biposh_isotropic(result.spectrum))

    if result.settings.dimensions:
        amplitudes = result.amplitudes_by_multipole
        add_band("amplitude", amplitudes)
        add_band("delta", derived.second_order_correction(result.spectrum, amplitudes))

        factor = derived.biposh_shape_factor(result.spectrum, result.shapes)
        m10, m11 = np.split(derived.harmonic_dipole(result.vector), 2, axis=-1)
        add_band("biposh_10", factor * m10.real)
        add_band("biposh_11_real", factor * m11.real)
        add_band("biposh_11_imag", factor * m11.imag)

    units = {name: "uK2" for name in columns if name.startswith(("cl", "biposh"))}
    if result.spectrum_peaks is not None:
        columns["cl_kind"] = _spectrum_kinds(result)
    return Table(columns, units=units, meta={"frame": "galactic"})[2:]


def _spectrum_summary(result: DipoleResult) -> dict[str, Any]:
    if result.spectrum_peaks is None or result.spectrum_convergence is None:
        return {}
    return {
        "spectrum_prior": result.settings.spectrum_prior,
        "cl_rhat_max": result.spectrum_convergence.rhat,
        "cl_ess_min": result.spectrum_convergence.ess,
        "cl_kind": _spectrum_kinds(result),
        "cl_median": np.median(result.spectrum, axis=(0, 1))[:-1].tolist(),
        "cl_peak": result.spectrum_peaks[:-1].tolist(),
    }


def _vector_summary(result: DipoleResult) -> dict[str, Any]:
    m10, m11 = np.moveaxis(derived.harmonic_dipole(result.vector), -1, 0)
    estimate = result.amplitude_estimate._asdict()
    return {
        "amplitude_estimate": {**estimate, "text": words.amplitude_statement(result)},
        "vector": _moments(result.vector),
        "amplitude": _moments(result.amplitude),
        "mean_vector": _polar(result.mean_vector),
        "direction_radius68_deg": direction_radius_deg(result),
        "m10": _moments(m10.real),
        "m11_real": _moments(m11.real),
        "m11_imag": _moments(m11.imag),
    }


def _bayes_summary(result: DipoleResult) -> dict[str, Any]:
    bayes = result.bayes_factors
    return {
        "prior_radius": result.settings.prior_radius if bayes else None,
        "ln_bayes_factor": result.ln_bayes_factor,
        "ln_bayes_factor_error": result.ln_bayes_factor_error,
        "ln_bayes_factor_by_prior": bayes.ln_values if bayes else None,
        "ln_bayes_factor_error_by_prior": bayes.errors if bayes else None,
    }


def _cross_check_summary(result: DipoleResult) -> dict[str, Any]:
    quadratic = result.quadratic
    assert quadratic is not None
    return {
        "forecast_sd": result.forecast_sd,
        "isotropic_amplitude": {
            "mean": float(scipy.stats.maxwell.mean(scale=result.null_sd)),
            "upper95": float(scipy.stats.maxwell.ppf(0.95, scale=result.null_sd)),
        },
        "quadratic_estimate": {
            "vector": quadratic.vector.tolist(),
            "sd": quadratic.null_vectors.std(axis=0, ddof=1).tolist(),
            **_polar(quadratic.vector),
        },
    }


def _motion_summary(result: DipoleResult) -> dict[str, Any]:
    shift = result.motion_shift
    return {
        "motion": {
            "included": result.settings.include_motion,
            "boost_factor": result.settings.boost_factor,
            "shift": None if shift is None else shift.tolist(),
            "shift_sigmas": result.motion_shift_sigmas,
        }
    }


def _moments(draws: Real) -> dict[str, Any]:
    return {"mean": draws.mean(axis=(0, 1)).tolist(), "sd": draws.std(axis=(0, 1)).tolist()}


def _polar(vector: Real) -> dict[str, float]:
    lon, lat = to_galactic(vector)
    return {"amplitude": float(np.linalg.norm(vector)), "lon_deg": lon, "lat_deg": lat}


def _spectrum_kinds(result: DipoleResult) -> list[str]:
    """From ℓ = 0 to lmax."""
    kinds = constraints.spectrum_kinds(result)
    return [kinds.get(ell, "fixed") for ell in range(result.settings.lmax + 1)]
