"""An emulator of CAMB, trained where the posterior lies and checked against CAMB on fresh draws from it."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.stats import qmc

from pycore.arrays import Real, product
from pycore.bianchi.cosmology import boltzmann
from pycore.bianchi.cosmology.isotropic import Background
from pycore.bianchi.cosmology.whole_prior import AcousticBox, Columns, Space
from pycore.bianchi.evidence.retraining import Target
from pycore.errors import ConvergenceError, InputError
from pycore.inference.importance import Integral
from pycore.runtime import ranks
from pycore.runtime.progress import log
from pycore.runtime.streams import stream

# The rms error allowed in ln L. It is the same with and without a pattern, so it nearly cancels in a Bayes factor.
ALLOWED_ERROR = 0.2
ALLOWED_EDGE_SHARE = 1e-3
CHECKED_POINTS, MOST_ROUNDS, COMPONENTS = 8, 8, 24
FEWEST_WORKING = 0.6


class Emulator:
    """A quadratic and radial basis functions, for the principal components of ln C_ℓ."""

    def __init__(self, space: Space, cube: Real, spectra: Real) -> None:
        self._space, logs = space, np.log(spectra[:, 2:])
        self._mean = logs.mean(axis=0)
        self._components = np.linalg.svd(logs - self._mean, full_matrices=False)[2][:COMPONENTS]
        features = space.features(cube, space.place(cube).parameters)
        self._amounts = RBFInterpolator(
            features, (logs - self._mean) @ self._components.T, kernel="quintic", degree=2
        )

    def __call__(self, cube: Real, parameters: Columns) -> Real:
        spectra = np.zeros((len(cube), self._mean.size + 2))
        logs = product(self._amounts(self._space.features(cube, parameters)), self._components)
        np.exp(logs + self._mean, out=spectra[:, 2:])
        return spectra


class Trained(NamedTuple):
    background: Background
    """With an emulator for its spectra."""
    posterior: Integral
    """The target's, roughly."""
    error: float
    """The emulator's rms miss in ln L there."""


def train(start: Background, lmax: int, target: Target, seed: int) -> Trained:
    """An emulator that is good, in a box that is wide enough, for the target's posterior. Every rank calls it."""
    space, name = start.space, "open" if "lcdm_omega_k" in start.space.names else "flat"
    axes = space.dimensions

    def from_camb(cube: Real) -> tuple[Real, Real]:
        """The points at which CAMB works, and their spectra. The emulator bridges the others."""
        parameters = space.place(cube[:, :axes]).parameters
        found = boltzmann.spectra(parameters, lmax, label=f"Bianchi: {name} spectra from CAMB")
        worked = np.all(found[:, 2:] > 0, axis=1)
        if worked.mean() < FEWEST_WORKING:
            raise ConvergenceError(
                f"CAMB failed on {np.sum(~worked)} of {worked.size} {name} cosmologies: narrow the priors"
            )
        return cube[worked], found[worked]

    cube, spectra = from_camb(_design(space))
    for attempt in range(MOST_ROUNDS):
        background = replace(start, space=space, spectra=Emulator(space, cube, spectra))
        rng = stream(seed, f"emulator {name}", attempt)
        posterior = ranks.on_root(functools.partial(target.posterior, background, rng))
        if (
            isinstance(space, AcousticBox)
            and space.edge_share(posterior.cube, posterior.weights) > ALLOWED_EDGE_SHARE
        ):
            log.info(
                "Bianchi: the %s posterior reaches the edge of the emulator's box, which moves",
                name,
            )
        else:
            fresh, exact = from_camb(
                _draws(posterior, CHECKED_POINTS, stream(seed, f"emulator check {name}", attempt))
            )
            error = ranks.from_root(_rms_miss(target, background, fresh, exact))
            log.info("Bianchi: the %s emulator misses CAMB by %.2f rms in ln L", name, error)
            if error <= ALLOWED_ERROR:
                return Trained(background, posterior, error)
            if not isinstance(space, AcousticBox) or _fills(space, posterior):
                rng = stream(seed, f"emulator points {name}", attempt)
                more, more_spectra = from_camb(_draws(posterior, 3 * CHECKED_POINTS, rng))
                cube, first = np.unique(
                    np.vstack([cube, fresh[:, :axes], more[:, :axes]]), axis=0, return_index=True
                )
                spectra = np.vstack([spectra, exact, more_spectra])[first]
                continue
        assert isinstance(space, AcousticBox)
        space = ranks.from_root(space.around(posterior.cube, posterior.weights))
        cube, spectra = from_camb(_design(space))
    raise ConvergenceError(
        f"the emulator of {name} cosmologies did not match CAMB in {MOST_ROUNDS} rounds: "
        "the high-l likelihood may fit no cosmology within the priors"
    )


def _rms_miss(target: Target, background: Background, cube: Real, exact_spectra: Real) -> float:
    exact = replace(background, spectra=lambda *_: exact_spectra)
    return float(
        np.sqrt(
            np.mean(
                (target.ln_likelihood(background, cube) - target.ln_likelihood(exact, cube)) ** 2
            )
        )
    )


def _design(space: Space) -> Real:
    """It does not depend on the data or the seed, so the cache serves later runs."""
    cube = qmc.Sobol(space.dimensions, seed=0).random_base2(14)
    if isinstance(space, AcousticBox):  # the posterior fills only the middle of the box
        cube[:, :5] = 0.5 + 0.7 * (cube[:, :5] - 0.5)
    count = (space.dimensions + 1) * (space.dimensions + 2)
    with np.errstate(divide="ignore"):
        cube = cube[np.isfinite(space.place(cube).ln_density)][:count]
    if len(cube) < count:
        raise InputError(
            "the priors leave out nearly all of the cosmologies that fit the CMB's acoustic peaks"
        )
    return cube


def _draws(posterior: Integral, count: int, rng: np.random.Generator) -> Real:
    return rng.choice(posterior.cube, count, replace=False, p=posterior.weights)


def _fills(box: AcousticBox, posterior: Integral) -> bool:
    """Whether a box fitted to the posterior would be hardly smaller."""
    fitted = box.around(posterior.cube, posterior.weights)
    return ranks.from_root(bool(np.prod(fitted.axes.diagonal() / box.axes.diagonal()) > 0.01))
