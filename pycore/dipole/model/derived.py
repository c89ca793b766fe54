"""What Shaikh et al. 2019 derive from the parameters. Spectra and shapes run from ℓ = 0 to lmax + 1."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.sky.observation import Observation


def harmonic_dipole(vector: Real) -> Complex:
    """m₁₀ and m₁₁ of the field v·n, along the last axis."""
    x, y, z = np.moveaxis(np.sqrt(4 * np.pi / 3) * vector, -1, 0)
    return np.stack([z, (-x + 1j * y) / np.sqrt(2)], axis=-1)


def coupling(spectrum: Real, shape: Real) -> Real:
    """f_ℓ C_ℓ + f_ℓ₊₁ C_ℓ₊₁ for ℓ ≤ lmax, and zero for the pairs that hold a monopole or dipole."""
    modulated = spectrum * shape
    return (modulated[..., :-1] + modulated[..., 1:]) * (np.arange(modulated.shape[-1] - 1) >= 2)


def biposh_isotropic(spectrum: Real) -> Real:
    """A⁰⁰_ℓℓ."""
    ell = np.arange(spectrum.shape[-1])
    return (-1) ** ell * np.sqrt(2 * ell + 1) * spectrum


def biposh_shape_factor(spectrum: Real, shape: Real) -> Real:
    """G_ℓ in A¹ᴺ_ℓ,ℓ₊₁ = m₁N G_ℓ."""
    ell = np.arange(spectrum.shape[-1] - 1)
    return (-1) ** ell * np.sqrt((ell + 1) / (4 * np.pi)) * coupling(spectrum, shape)


def second_order_correction(spectrum: Real, amplitudes: Real) -> Real:
    """Δ_ℓ for ℓ ≤ lmax: the share by which modulation by A(ℓ) raises the power, averaged over m."""
    ell, moved = np.arange(2, spectrum.shape[-1] - 1), amplitudes**2 * spectrum / 3
    correction = np.zeros_like(moved[..., :-1])
    correction[..., 2:] = (ell * moved[..., 1:-2] + (ell + 1) * moved[..., 3:]) / (
        (2 * ell + 1) * spectrum[..., 2:-1]
    )
    return correction


def forecast_sd(observation: Observation, shape: Real) -> float:
    """Section 3.2's error on a component of v, for the full sky with the observation's typical noise."""
    return information(observation.spectrum, observation.isotropic_weights(), shape) ** -0.5


def information(spectrum: Real, weights: Real, shape: Real) -> float:
    """Fisher's, on a component of v, for a full sky with these isotropic weights."""
    size = shape.size
    pairs = (
        np.arange(1, size)
        / 3
        * coupling(spectrum[:size], shape) ** 2
        * weights[: size - 1]
        * weights[1:size]
    )
    return float(pairs.sum())


def amplitude_density(amplitudes: Real, centre: float, sd: float) -> Real:
    """The density of |v| when v is Gaussian about a vector of length `centre`. It is Maxwell's at zero."""
    exponent = np.maximum(2 * amplitudes * centre / sd**2, 1e-300)
    gaussian = np.exp(-((amplitudes - centre) ** 2) / (2 * sd**2))
    return np.sqrt(2 / np.pi) * amplitudes**2 / sd**3 * gaussian * -np.expm1(-exponent) / exponent
