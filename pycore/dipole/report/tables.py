"""The dipole analysis as JSON, as a table by multipole, and as text to read."""

from typing import Any

import healpy
import numpy as np
from astropy.table import Table
from scipy.stats import maxwell

from pycore.arrays import Real
from pycore.dipole import DipoleResult, constraints
from pycore.dipole.model import derived
from pycore.dipole.report import words
from pycore.inference.jeffreys import jeffreys_verdict
from pycore.sky.geometry import separation, to_galactic

BAND = (0.16, 0.5, 0.84)


def _moments(draws: Real) -> dict[str, Any]:
    return {"mean": draws.mean(axis=(0, 1)).tolist(), "sd": draws.std(axis=(0, 1)).tolist()}


def _polar(vector: Real) -> dict[str, float]:
    lon, lat = to_galactic(vector)
    return {"amplitude": float(np.linalg.norm(vector)), "lon_deg": lon, "lat_deg": lat}


def _spectrum_kinds(result: DipoleResult) -> list[str]:
    """From ℓ = 0 to lmax."""
    kinds = constraints.spectrum_kinds(result)
    return [kinds.get(ell, "fixed") for ell in range(result.settings.lmax + 1)]


def summarise(result: DipoleResult) -> dict[str, Any]:
    settings, convergence = result.settings, result.convergence
    summary: dict[str, Any] = {
        "model": settings.model,
        "converged": not result.shortfalls,
        "shortfalls": result.shortfalls,
        "caveats": words.caveats(result),
        "rhat_max": convergence.rhat,
        "ess_min": convergence.ess,
        "masked_field_rhat_max": result.masked_field_convergence.rhat,
        "masked_field_ess_min": result.masked_field_convergence.ess,
        "draws": result.alpha.size,
        "bridge_draws": result.rung_draws,
        "nside": result.nside,
    }
    if result.spectrum_peaks is not None and result.spectrum_convergence:
        summary["spectrum_prior"] = settings.spectrum_prior
        summary["cl_rhat_max"] = result.spectrum_convergence.rhat
        summary["cl_ess_min"] = result.spectrum_convergence.ess
        summary["cl_kind"] = _spectrum_kinds(result)
        summary["cl_median"] = np.median(result.spectrum, axis=(0, 1))[:-1].tolist()
        summary["cl_peak"] = result.spectrum_peaks[:-1].tolist()
    if result.quadratic is None:
        return summary

    mean, bayes, null = (
        result.vector.mean(axis=(0, 1)),
        result.bayes_factors,
        result.quadratic.null_vectors,
    )
    m10, m11 = np.moveaxis(derived.harmonic_dipole(result.vector), -1, 0)
    summary |= {
        "amplitude_estimate": {
            **constraints.amplitude(result)._asdict(),
            "text": words.amplitude_statement(result),
        },
        "vector": _moments(result.vector),
        "amplitude": _moments(result.amplitude),
        "mean_vector": _polar(mean),
        "direction_radius68_deg": float(
            np.degrees(np.quantile(separation(result.vector, mean), 0.68))
        ),
        "m10": _moments(m10.real),
        "m11_real": _moments(m11.real),
        "m11_imag": _moments(m11.imag),
        "ln_bayes_factor": bayes and bayes.ln_values[0],
        "ln_bayes_factor_error": bayes and bayes.errors[0],
        "ln_bayes_factor_by_prior": bayes and bayes.ln_values,
        "ln_bayes_factor_error_by_prior": bayes and bayes.errors,
        "forecast_sd": result.forecast_sd,
        "isotropic_amplitude": {
            "mean": float(maxwell.mean(scale=result.null_sd)),
            "upper95": float(maxwell.ppf(0.95, scale=result.null_sd)),
        },
        "quadratic_estimate": {
            "vector": result.quadratic.vector.tolist(),
            "sd": null.std(axis=0, ddof=1).tolist(),
            **_polar(result.quadratic.vector),
        },
    }
    if settings.model == "power_law":
        index = constraints.index(result)
        summary["alpha_estimate"] = {**index._asdict(), "text": words.statement("alpha", index, 2)}
        summary["alpha"] = _moments(result.alpha)
    return summary


def by_multipole(result: DipoleResult) -> Table:
    columns: dict[str, Any] = {
        "l": np.arange(result.settings.lmax + 1),
        "cl_fiducial": result.fiducial_spectrum[:-1],
    }

    def add_band(name: str, draws: Real) -> None:
        bands = np.quantile(draws[..., : len(columns["l"])], BAND, axis=(0, 1))
        columns.update(zip((f"{name}_16", f"{name}_median", f"{name}_84"), bands, strict=True))

    add_band("cl", result.spectrum)
    if result.spectrum_peaks is not None:
        columns["cl_peak"] = result.spectrum_peaks[:-1]
    add_band("biposh_00", derived.biposh_isotropic(result.spectrum))
    if result.settings.dimensions:
        amplitudes = result.amplitudes_by_multipole
        add_band("amplitude", amplitudes)
        add_band("delta", derived.second_order_correction(result.spectrum, amplitudes))
        factor, harmonic = (
            derived.biposh_shape_factor(result.spectrum, result.shapes),
            derived.harmonic_dipole(result.vector),
        )
        add_band("biposh_10", factor * harmonic[..., :1].real)
        add_band("biposh_11_real", factor * harmonic[..., 1:].real)
        add_band("biposh_11_imag", factor * harmonic[..., 1:].imag)
    units = {name: "uK2" for name in columns if name.startswith(("cl", "biposh"))}
    if result.spectrum_peaks is not None:
        columns["cl_kind"] = _spectrum_kinds(result)
    return Table(columns, units=units, meta={"frame": "galactic"})[2:]


def longitude_range(result: DipoleResult) -> tuple[float, float]:
    """A whole turn about the mean vector, in degrees, so that a plain mean or interval is right across longitude 0."""
    centre = to_galactic(result.vector.mean(axis=(0, 1)))[0]
    return centre - 180, centre + 180


def sampled_columns(result: DipoleResult) -> dict[str, Real]:
    """The modulation's scalar draws, [chain, draw], by name. Longitudes lie within `longitude_range`."""
    if not result.settings.dimensions:
        return {}
    lon, lat = (
        angle.reshape(result.alpha.shape)
        for angle in healpy.vec2ang(np.concatenate(result.vector), lonlat=True)
    )
    west = longitude_range(result)[0]
    lon = west + (lon - west) % 360
    index = {"alpha": result.alpha} if result.settings.model == "power_law" else {}
    components = dict(zip(("v_x", "v_y", "v_z"), np.moveaxis(result.vector, -1, 0), strict=True))
    return components | index | {"amplitude": result.amplitude, "lon_deg": lon, "lat_deg": lat}


def describe(result: DipoleResult) -> str:
    lines: list[str] = []
    summary, settings = summarise(result), result.settings
    prior = f" ({settings.spectrum_prior} prior)" if settings.spectrum == "sampled" else ""
    lines.append(
        f"dipole: model {settings.model}, l <= {settings.lmax}, spectrum {settings.spectrum}{prior}"
    )
    if result.shortfalls:
        lines.append("  NOT CONVERGED: do not use these numbers")
    if settings.dimensions:
        _describe_modulation(result, summary, lines)
    if bayes := result.bayes_factors:
        verdict = jeffreys_verdict(bayes.ln_values[0], "modulation")
        lines.append(
            f"  ln Bayes factor {bayes.ln_values[0]:+.2f} +- {bayes.errors[0]:.2f}: {verdict}"
        )
        lines.append("  under Priors 2 and 3: {:+.2f} and {:+.2f}".format(*bayes.ln_values[1:]))
    for caveat in summary["caveats"]:
        lines.append(f"  {_as_ascii(caveat)}")
    convergence = (
        f"  {summary['draws']} draws, ESS {summary['ess_min']:.0f}, R-hat {summary['rhat_max']:.3f}"
    )
    if settings.dimensions and "cl_rhat_max" in summary:
        convergence += f"; for the worst C_l, ESS {summary['cl_ess_min']:.0f}, R-hat {summary['cl_rhat_max']:.3f}"
    return "\n".join([*lines, convergence])


def _describe_modulation(result: DipoleResult, summary: dict[str, Any], lines: list[str]) -> None:
    estimate, quadratic = constraints.amplitude(result), summary["quadratic_estimate"]
    lines.append(f"  amplitude {_as_ascii(summary['amplitude_estimate']['text'])}")
    if estimate.is_detection:
        place = words.place(result.vector.mean(axis=(0, 1)))
        lines.append(
            f"  towards {place}, within {summary['direction_radius68_deg']:.0f} deg at 68%"
        )
    if "alpha_estimate" in summary:
        lines.append(f"  index {_as_ascii(summary['alpha_estimate']['text'])}")
    if estimate.kind == "measured":
        lines.append(f"  vector: {_components(summary['vector']['mean'], summary['vector']['sd'])}")
    lines.append(
        f"  the vector's quadratic estimate, at the given spectrum: {_components(quadratic['vector'], quadratic['sd'])}"
    )


def _components(means: list[float], sds: list[float]) -> str:
    return ", ".join(f"{mean:+.4f} +- {sd:.4f}" for mean, sd in zip(means, sds, strict=True))


def _as_ascii(text: str) -> str:
    return text.replace("±", "+-")
