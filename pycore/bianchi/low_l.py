"""From an Observation to the y and P of its likelihood."""

from dataclasses import replace

import numpy as np

from pycore.arrays import Complex
from pycore.bianchi.pattern import template
from pycore.bianchi.pattern.matched_filter import DenseLikelihood, DiagonalLikelihood, Likelihood
from pycore.bianchi.paper.noisy_mask import with_noisy_mask
from pycore.bianchi.settings import BianchiSettings
from pycore.errors import ConvergenceError
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky import harmonics, modes
from pycore.sky.low_multipoles import LowMultipoles
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.workspace import shared_pieces

# The relative error allowed in b·P·b, and the accuracies of the solves that are tried in turn to reach it.
ALLOWED_ERROR = 2e-3
SOLVE_ACCURACIES = (1e-3, 1e-5, 1e-7)
PROBES = 4


def compress(observation: Observation, settings: BianchiSettings, seed: int) -> Likelihood:
    basis = LowMultipoles(observation.workspace.instrument, settings.lmax)
    if settings.mask_method == "noisy" and observation.f_sky < 1:
        return with_noisy_mask(observation, basis, settings.mask_noise_uK, seed)
    weights = observation.isotropic_weights()[: settings.lmax + 1] * basis.spectrum
    if (
        observation.is_full_and_even
        and (aliased := _aliased_share(observation, settings.lmax)) <= ALLOWED_ERROR / 2
    ):
        found = modes.from_alm(
            harmonics.analyse(observation.data, settings.lmax), observation.frame
        )
        return DiagonalLikelihood(
            basis.spectrum,
            weights[modes.degrees(basis.lmax)] * found / basis.window,
            weights,
            aliased,
        )
    inverse = observation.workspace.inverse
    probes = _Probes(basis, inverse)
    filtered = basis.filtered(inverse, observation.data)

    if observation.is_full_and_even:  # the bound on aliasing is a wide one
        diagonal = probes.judged(DiagonalLikelihood(basis.spectrum, filtered, weights))
        if diagonal.relative_error <= ALLOWED_ERROR:
            return diagonal
    for accuracy in SOLVE_ACCURACIES:
        precision = basis.precision(inverse, accuracy)
        dense = probes.judged(DenseLikelihood(basis.spectrum, filtered, precision))
        if dense.relative_error <= ALLOWED_ERROR:
            return dense
    raise ConvergenceError(
        "the masked likelihood of the pattern did not converge: the noise may be set too low"
    )


class _Probes:
    """Random patterns whose weight falls as 1/ℓ, with their exact b·P·b."""

    def __init__(self, basis: LowMultipoles, inverse: InverseCovariance) -> None:
        rng, ell = stream(0, "bianchi probes"), np.arange(basis.lmax + 1)
        whitened: Complex = (
            np.exp(2j * np.pi * rng.random((PROBES, ell.size))) * (ell >= 2) / np.sqrt(ell + 1)
        )
        self.values = whitened * np.sqrt(basis.spectrum)
        self.angles = 2 * np.pi * rng.random(PROBES), np.arccos(np.linspace(0, 0.9, PROBES))
        patterns = template.rotate(whitened, *self.angles)[:, 0]
        norms = shared_pieces(
            inverse.instrument,
            lambda batch: inverse.norm(basis.map(patterns[batch.start]), accuracy=1e-5),
            [range(index, index + 1) for index in range(PROBES)],
            name="pattern-norms",
            depends_on={"lmax": basis.lmax},
            label="Bianchi: checks of the likelihood",
        )
        self.norms = np.array(norms)

    def judged(self, likelihood: Likelihood) -> Likelihood:
        ratios = likelihood.fit(self.values, *self.angles, None).information[:, 0, 0] / self.norms
        return replace(
            likelihood, relative_error=ranks.from_root(float(np.sqrt(np.mean((ratios - 1) ** 2))))
        )


def _aliased_share(observation: Observation, lmax: int) -> float:
    """A bound on the share of a multipole's variance that the pixels fold down from finer scales."""
    if 2 * lmax > observation.nside:
        return 1.0
    signal, noise = (
        observation.signal_spectrum,
        observation.typical_white_variance * observation.pixel_area,
    )
    return float(
        signal[3 * observation.nside - lmax :].max(initial=0.0)
        / (signal[2 : lmax + 1].min() + noise)
    )
