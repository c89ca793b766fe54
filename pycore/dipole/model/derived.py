"""What Shaikh et al. 2019 derive from the parameters, in their sections 2 and 3.2.

Spectra in µK², and shapes f(ℓ), run from ℓ = 0 to lmax + 1 along their last axis.
"""

import numpy as np
import scipy  # its stats is slow to import, and loads on first use

from pycore.arrays import Complex, Real
from pycore.sky.instrument import Instrument


def harmonic_dipole(vector: Real) -> Complex:
    """m₁₀ and m₁₁ of the field v·n, along the last axis."""
    x, y, z = np.moveaxis(np.sqrt(4 * np.pi / 3) * vector, -1, 0)
    return np.stack([z, (-x + 1j * y) / np.sqrt(2)], axis=-1)


def coupling(spectrum: Real, shape: Real) -> Real:
    """f_ℓ C_ℓ + f_ℓ₊₁ C_ℓ₊₁ for ℓ ≤ lmax, and zero for the pairs that hold a monopole or dipole."""
    modulated = spectrum * shape
    pairs = modulated[..., :-1] + modulated[..., 1:]
    pairs[..., :2] = 0.0
    return pairs


def biposh_isotropic(spectrum: Real) -> Real:
    """The bipolar spherical harmonic (BipoSH) coefficient A⁰⁰_ℓℓ, in µK²."""
    ell = np.arange(spectrum.shape[-1])
    return (-1) ** ell * np.sqrt(2 * ell + 1) * spectrum


def biposh_shape_factor(spectrum: Real, shape: Real) -> Real:
    """G_ℓ in A¹ᴺ_ℓ,ℓ₊₁ = m₁N G_ℓ, in µK², for ℓ ≤ lmax."""
    ell = np.arange(spectrum.shape[-1] - 1)
    return (-1) ** ell * np.sqrt((ell + 1) / (4 * np.pi)) * coupling(spectrum, shape)


def second_order_correction(spectrum: Real, amplitudes: Real) -> Real:
    """Δ_ℓ for ℓ ≤ lmax: the fraction that modulation by A(ℓ) adds to the power, over all m."""
    ell = np.arange(2, spectrum.shape[-1] - 1)
    moved = amplitudes**2 * spectrum / 3
    from_neighbours = ell * moved[..., 1:-2] + (ell + 1) * moved[..., 3:]

    correction = np.zeros_like(moved[..., :-1])
    correction[..., 2:] = from_neighbours / ((2 * ell + 1) * spectrum[..., 2:-1])
    return correction


def full_sky_fisher(spectrum: Real, weights: Real, shape: Real, other: Real | None = None) -> float:
    """The Fisher information on a component of v, for a full sky with these isotropic weights.

    With an `other` shape, it is the cross term between the vectors of the two modulations.
    """
    size = shape.size
    first = coupling(spectrum[:size], shape)
    second = first if other is None else coupling(spectrum[:size], other)
    signal = np.arange(1, size) / 3 * (first * second)
    return float(np.sum(signal * weights[: size - 1] * weights[1:size]))


def forecast_sd(instrument: Instrument, shape: Real) -> float:
    """The error on a component of v, for the full sky with the instrument's typical noise."""
    return full_sky_fisher(instrument.spectrum, instrument.isotropic_weights(), shape) ** -0.5


def amplitude_density(amplitudes: Real, centre: float, sd: float) -> Real:
    """The density of A when v is Gaussian about a vector of length `centre`: Maxwell's at zero."""
    chi_squared = (amplitudes / sd) ** 2
    return scipy.stats.ncx2.pdf(chi_squared, df=3, nc=(centre / sd) ** 2) * 2 * amplitudes / sd**2
