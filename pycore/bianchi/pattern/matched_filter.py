"""A pattern's matched filter q and Fisher information F (McEwen et al. 2013, eqs. 4 and 5).

A pattern is the sum of two templates, those at γ = 0 and γ = π/2, with amplitudes w (cos γ, sin γ).
`values` holds a row of a_ℓ1 in µK for each pattern, and angles are in radians.
"""

import numpy as np

from pycore.arrays import Complex, Real, product
from pycore.bianchi.pattern import template
from pycore.inference.low_l import DenseLikelihood, LowL, MatchedFilter
from pycore.sky import modes


def whitened(low_l: LowL, values: Complex) -> Complex:
    """The coefficients over the rms of the likelihood's reference spectrum."""
    return values / np.sqrt(low_l.spectrum)


def matched_filter(
    low_l: LowL, values: Complex, alpha: Real, beta: Real, spectra: Real | None
) -> MatchedFilter:
    """For each row's two templates, at its angles and its spectrum. None is the reference."""
    values = whitened(low_l, values)
    if isinstance(low_l, DenseLikelihood):
        return low_l.matched_filter(template.rotate(values, alpha, beta), spectra)

    # On the whole sky the two templates are orthogonal, and F does not depend on the angles.
    weighted = values if spectra is None else values / low_l.variance_ratios(spectra)
    norms = 2 * np.einsum("nl,l", (values.conj() * weighted).real, low_l.precision)
    q = np.einsum("nkm,m->nk", template.rotate(weighted, alpha, beta), low_l.filtered)
    return MatchedFilter(q, norms[:, None, None] * np.eye(2))


def mean_information(low_l: LowL, values: Complex, alpha: Real, beta: Real) -> Real:
    """[pattern, orientation]: F at the reference spectrum, averaged over γ.

    On the whole sky one column serves all orientations.
    """
    values = whitened(low_l, values)
    if not isinstance(low_l, DenseLikelihood):
        return 2 * np.einsum("nl,l", np.abs(values) ** 2, low_l.precision)[:, None]

    # F is a quadratic form in a_ℓ1, so each orientation's matrix in ℓ serves all patterns.
    basis = unit_templates(low_l.lmax, alpha, beta)
    information = np.zeros((len(values), alpha.size))
    for ell in range(2, low_l.lmax + 1):
        block = slice(ell**2, (ell + 1) ** 2)
        rows = basis[..., block].reshape(2 * alpha.size, -1)
        images = product(rows, low_l.precision[block]).reshape(basis.shape)
        even = modes.sum_by_degree(np.einsum("nkm,nkm->nm", images, basis))
        odd = modes.sum_by_degree(images[:, 0] * basis[:, 1] - images[:, 1] * basis[:, 0])
        pairs = values[:, ell, None] * values.conj()
        information += product(np.hstack([pairs.real, pairs.imag]), np.hstack([even, odd]).T) / 2
    return information


def unit_templates(lmax: int, alpha: Real, beta: Real) -> Real:
    """[orientation, 2, mode]: the templates of a pattern whose every a_ℓ1 is 1."""
    return template.rotate(np.ones((alpha.size, lmax + 1), complex), alpha, beta)
