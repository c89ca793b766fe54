"""Profiles in harmonic space, and as maps."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.geometry import from_galactic
from pycore.sky.observation import T_CMB_UK, Observation
from pycore.sources.model.models import SourceModel

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
RADIANS_OF_PHASE_PER_PANEL = 16


@dataclass(frozen=True)
class Source:
    """Amplitudes are ΔT/T."""

    model: SourceModel
    lon_deg: float
    lat_deg: float
    size_deg: float
    amplitude: float
    edge_amplitude: float = 0.0


def template_windows(model: SourceModel, sizes_deg: Iterable[float], lmax: int) -> Real:
    """2π ∫ profile P_ℓ d(cos θ) in µK at unit amplitude, indexed [size, profile, ℓ]."""
    return np.array([_windows(model, size, lmax) for size in sizes_deg])


def _windows(model: SourceModel, size_deg: float, lmax: int) -> Real:
    even = np.linspace(0, 180, int(np.pi * lmax / RADIANS_OF_PHASE_PER_PANEL) + 2)
    edges = np.unique(
        np.minimum([*even, *size_deg * np.array([0.25, 0.5, 1, 2, 4, *model.kinks])], 180)
    )
    half_widths = np.diff(edges)[:, None] / 2
    angles = (edges[:-1, None] + half_widths * (_NODES + 1)).ravel()
    theta = np.radians(angles)
    areas = 2 * np.pi * np.sin(theta) * np.radians(half_widths * _WEIGHTS).ravel()
    windows = []
    for profile in model.profiles:
        values = profile(angles, size_deg)
        if not np.all(np.isfinite(values)) or not np.any(values):
            raise InputError(
                f"source model {model.name!r}: at size {size_deg:g} the profile is zero or not finite"
            )
        inside = np.abs(values) > 1e-12 * np.abs(values).max()
        windows.append(
            harmonics.legendre_moments((T_CMB_UK * areas * values)[inside], theta[inside], lmax)
        )
    return np.array(windows)


def isotropic_information(windows: Real, weights: Real) -> Real:
    """F = tᵀC⁻¹t from Observation.isotropic_weights, indexed [..., profile, profile]."""
    lmax = windows.shape[-1] - 1
    return np.einsum(
        "...il,...jl->...ij",
        windows * (harmonics.mode_density(lmax) * weights[: lmax + 1]),
        windows,
    )


def template_map(observation: Observation, window: Real, direction: Real) -> Real:
    """A template through the observation's beam and pixel window."""
    alm = harmonics.radial_alm(window * observation.transfer[: window.size], direction)
    return harmonics.synthesise(alm, observation.nside)


def source_map(observation: Observation, sources: Iterable[Source]) -> Real:
    total = np.zeros(observation.data.size)
    for source in sources:
        if source.edge_amplitude and source.model.edge_profile is None:
            raise InputError(
                f"an edge amplitude was given, but this {source.model.name} model has no edge"
            )
        windows = _windows(source.model, source.size_deg, observation.lmax)
        window = np.array([source.amplitude, source.edge_amplitude])[: len(windows)] @ windows
        total += template_map(
            observation, window, from_galactic(source.lon_deg, source.lat_deg, observation.frame)
        )
    return total


def plant(observation: Observation, sources: Iterable[Source]) -> Observation:
    """The observation with sources added to its sky."""
    return observation.with_data(observation.data + source_map(observation, sources))
