"""The Bianchi template beside vectorised NumPy, and its evidence beside MultiNest."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

import pycore
from pycore.arrays import Complex, Real
from pycore.bianchi import BianchiSettings
from pycore.bianchi.cosmology.families import fit_isotropic
from pycore.bianchi.evidence.integrators import by_importance_sampling, by_multinest
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.low_l import low_l_likelihood
from pycore.bianchi.pattern import template
from pycore.inference.importance import Integral
from pycore.inference.multinest import require_multinest
from pycore.runtime.threads import set_thread_count

from .skies import SEED, ilc
from .timing import Figures, best_seconds

LMAX = 32
REDSHIFT = 1100.0
ELL = np.arange(1, LMAX + 1)
NORMS = -(1 + 1j) * template.MEAN_TEMPERATURE_UK * np.sqrt(np.pi * ELL * (ELL + 1) / (2 * ELL + 1))

SHAPES = 500
NODE_COUNTS = range(16, 1000, 8)
RELATIVE_ACCURACY = 1e-7
TEMPLATE_ROUNDS = 10
EVIDENCE_ROUNDS = 3
ALLOWED_SIGMAS = 4


class _Rules(NamedTuple):
    """Gauss rules in ln(1 + z) along the ray, and in the angle from the axis."""

    stretch: Real
    """1 + z at each node."""
    weights: Real
    partial_weights: Real
    """[end, node]: for the integrals to each node, and then to the emission."""
    angle_nodes: Real
    angle_weights: Real


@functools.cache
def _rules(count: int) -> _Rules:
    nodes, weights = legendre.leggauss(count)
    half_range = np.log1p(REDSHIFT) / 2
    lagrange = np.linalg.inv(legendre.legvander(nodes, count - 1))
    integrals = legendre.legint(lagrange, lbnd=-1)
    angle_nodes, angle_weights = legendre.leggauss(count + LMAX)
    return _Rules(
        stretch=np.exp(half_range * (nodes + 1)),
        weights=half_range * weights,
        partial_weights=half_range * legendre.legval(np.append(nodes, 1), integrals).T,
        angle_nodes=angle_nodes,
        angle_weights=angle_weights,
    )


def numpy_template(matter: float, curvature: float, x: float, count: int) -> Complex:
    """a_ℓ1 in µK from ℓ = 1, by quadrature on `count` nodes with every table made beforehand."""
    stretch, weights, partial_weights, angle_nodes, angle_weights = _rules(count)
    root_curvature = np.sqrt(curvature)

    # Distances along the ray, in units of the radius of curvature. The last is to the emission.
    rates = (matter * stretch + curvature + (1 - matter - curvature) / stretch**2) ** -0.5
    distances = root_curvature * (partial_weights @ rates)[:, None]
    sinh = np.sinh(distances)
    cosh = np.cosh(distances)
    whole_distance = distances[-1, 0]

    # The nodes in angle crowd where the curvature focuses the spiral.
    cosines = (np.exp(whole_distance * angle_nodes) - cosh[-1]) / sinh[-1]
    focus = cosh + cosines * sinh
    wave = np.exp(-(1 + 1j / (x * root_curvature)) * np.log(focus))

    integrand = (sinh + cosines * cosh) / focus * wave
    along_ray = (2j * matter * weights * rates * stretch**2) @ integrand[:-1]
    at_emission = (1 / (3 * x) + 1j * root_curvature) * (1 + REDSHIFT) * wave[-1]
    cosine_weights = angle_weights * whole_distance * focus[-1] / (2 * sinh[-1])
    moments = ((along_ray - at_emission) * cosine_weights) @ legendre.legvander(cosines, LMAX + 1)

    h = x**2 * curvature
    shear_per_vorticity = 6 * x**2 / np.sqrt(2 * (1 + h) * (1 + 9 * h))
    return NORMS * (moments[:-2] - moments[2:]) * shear_per_vorticity


def _our_templates(shapes: Real) -> Complex:
    return template.coefficients(shapes, "right", LMAX, REDSHIFT)


def _fewest_nodes(shape: Real) -> int:
    exact = _our_templates(shape[None])[0, 1:]
    matter, curvature, x = shape
    for count in NODE_COUNTS:
        miss = np.linalg.norm(numpy_template(matter, curvature, x, count) - exact)
        if miss < RELATIVE_ACCURACY * np.linalg.norm(exact):
            return count
    raise AssertionError(f"NumPy does not match the kernel at {shape}")


class Template:
    """500 shapes from the prior, on one thread. NumPy has the fewest nodes that match to 1e-7."""

    def setup_cache(self) -> Figures:
        set_thread_count(1)
        rng = np.random.default_rng(0)
        densities = rng.dirichlet([1, 1, 1], SHAPES)[:, :2]
        shapes = np.c_[densities, rng.uniform(0.01, 1, SHAPES)]
        calls = [(*shape.tolist(), _fewest_nodes(shape)) for shape in shapes]

        times = best_seconds(
            TEMPLATE_ROUNDS,
            ours=lambda: _our_templates(shapes),
            singly=lambda: [_our_templates(shape[None]) for shape in shapes],
            numpy=lambda: [numpy_template(*call) for call in calls],
        )
        return {name: each / SHAPES for name, each in times.items()}

    def track_microseconds(self, times: Figures) -> float:
        return 1e6 * times["ours"]

    def track_microseconds_one_at_a_time(self, times: Figures) -> float:
        return 1e6 * times["singly"]

    def track_times_faster_than_numpy(self, times: Figures) -> float:
        return times["numpy"] / times["ours"]


class PatternEvidence:
    """Left-handed, on the full sky at a fixed spectrum, on one thread and to MultiNest's error."""

    timeout = 1200

    def setup_cache(self) -> Figures:
        require_multinest()
        set_thread_count(1)

        # Both integrators get the map's likelihood ready made, so neither touches the Observation.
        sky = pycore.read_sky(**ilc(), seed=SEED)
        settings = BianchiSettings(vary_amplitude=False)
        low_l = low_l_likelihood(sky, settings, seed=0)
        isotropic = fit_isotropic("fixed_decoupled", sky.spectrum, low_l, None, settings, seed=0)
        model = PatternModel(isotropic.model, settings, "left")

        rng = np.random.default_rng(0)
        found: dict[str, Integral] = {}

        def nested() -> None:
            found["nested"] = by_multinest(model, isotropic.posterior, rng).integral

        def ours() -> None:
            tolerance = found["nested"].error
            samples = by_importance_sampling(model, isotropic.posterior, tolerance, rng)
            found["ours"] = samples.integral

        times = best_seconds(1, nested=nested)
        times |= best_seconds(EVIDENCE_ROUNDS, ours=ours)

        error = found["nested"].error
        np.testing.assert_allclose(
            found["ours"].ln_value, found["nested"].ln_value, atol=ALLOWED_SIGMAS * error
        )
        return times | {"error": error}

    def track_seconds(self, times: Figures) -> float:
        return times["ours"]

    def track_error(self, times: Figures) -> float:
        return times["error"]

    def track_times_faster_than_multinest(self, times: Figures) -> float:
        return times["nested"] / times["ours"]
