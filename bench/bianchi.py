"""The Bianchi template beside vectorised NumPy, and its evidence beside MultiNest, which needs the library."""

import functools

import numpy as np
from numpy.polynomial import legendre

from pycore.arrays import Complex, Real
from pycore.bianchi import BianchiSettings
from pycore.bianchi.cosmology import families
from pycore.bianchi.pattern import template
from pycore.bianchi.low_l import compress
from pycore.bianchi.evidence.integrators import by_multinest, by_quadrature
from pycore.bianchi.evidence.model import PatternModel
from pycore.inference.importance import Integral
from pycore.inference.multinest import require_multinest
from pycore.inputs.sky_section import SkySettings
from pycore.runtime.threads import set_thread_count

from .command import ilc
from .timing import best_seconds

LMAX, REDSHIFT = 32, 1100.0
ELL = np.arange(1, LMAX + 1)
NORMS = -(1 + 1j) * template.MEAN_TEMPERATURE_UK * np.sqrt(np.pi * ELL * (ELL + 1) / (2 * ELL + 1))


@functools.cache
def rules(count: int) -> tuple[Real, Real, Real, Real, Real]:
    """1 + z at nodes in ln(1 + z), their weights and partial integrals; then the nodes and weights in angle."""
    (nodes, weights), half = legendre.leggauss(count), np.log1p(REDSHIFT) / 2
    integrals = legendre.legint(np.linalg.inv(legendre.legvander(nodes, count - 1)), lbnd=-1)
    partial = half * legendre.legval(np.append(nodes, 1), integrals).T
    return np.exp(half * (nodes + 1)), half * weights, partial, *legendre.leggauss(count + LMAX)


def numpy_template(matter: float, curvature: float, x: float, count: int) -> Complex:
    """Quadrature in time and in angle, with every table made beforehand."""
    (stretch, weights, partial, u, u_weights), q = rules(count), np.sqrt(curvature)
    rates = (matter * stretch + curvature + (1 - matter - curvature) / stretch**2) ** -0.5
    angles = q * (partial @ rates)[:, None]
    sinh, cosh, rho = np.sinh(angles), np.cosh(angles), angles[-1, 0]
    c = (np.exp(rho * u) - cosh[-1]) / sinh[-1]
    focus = cosh + c * sinh
    wave = np.exp(-(1 + 1j / (x * q)) * np.log(focus))
    ray = (2j * matter * weights * rates * stretch**2) @ ((sinh + c * cosh) / focus * wave)[:-1]
    profile = (
        (ray - (1 / (3 * x) + 1j * q) * (1 + REDSHIFT) * wave[-1])
        * u_weights
        * rho
        * focus[-1]
        / (2 * sinh[-1])
    )
    moments, h = profile @ legendre.legvander(c, LMAX + 1), x**2 * curvature
    return NORMS * (moments[:-2] - moments[2:]) * (6 * x**2 / np.sqrt(2 * (1 + h) * (1 + 9 * h)))


class Template:
    """500 shapes from the prior, on one thread. For each, NumPy has the fewest nodes that match pycore to 1e-7."""

    def setup_cache(self) -> dict[str, float]:
        set_thread_count(1)
        rng = np.random.default_rng(0)
        shapes = np.c_[rng.dirichlet([1, 1, 1], 500)[:, :2], rng.uniform(0.01, 1, 500)]

        def fewest_nodes(shape: Real, exact: Complex) -> int:
            misses = (
                (count, np.linalg.norm(numpy_template(shape[0], shape[1], shape[2], count) - exact))
                for count in range(16, 1000, 8)
            )
            return next(count for count, miss in misses if miss < 1e-7 * np.linalg.norm(exact))

        counts = list(
            map(fewest_nodes, shapes, template.coefficients(shapes, "right", LMAX, REDSHIFT)[:, 1:])
        )
        calls = [(*shape, count) for shape, count in zip(shapes.tolist(), counts, strict=True)]
        times = best_seconds(
            10,
            ours=lambda: template.coefficients(shapes, "right", LMAX, REDSHIFT),
            singly=lambda: [
                template.coefficients(shape[None], "right", LMAX, REDSHIFT) for shape in shapes
            ],
            numpy=lambda: [numpy_template(*call) for call in calls],
        )
        return {name: each / len(shapes) for name, each in times.items()}

    def track_microseconds(self, times: dict[str, float]) -> float:
        return 1e6 * times["ours"]

    def track_microseconds_one_at_a_time(self, times: dict[str, float]) -> float:
        return 1e6 * times["singly"]

    def track_times_faster_than_numpy(self, times: dict[str, float]) -> float:
        return times["numpy"] / times["ours"]


class PatternEvidence:
    """Left-handed, full sky, fixed spectrum, one thread. Both use the same kernels and grid, at MultiNest's error."""

    timeout = 1200

    def setup_cache(self) -> dict[str, float]:
        require_multinest()
        set_thread_count(1)
        sky, rng = load_observation(SkySettings(**ilc()), seed=1), np.random.default_rng(0)
        found: dict[str, Integral] = {}

        settings = BianchiSettings(vary_amplitude=False)
        prepared = families.prepare(
            "fixed_decoupled", sky.spectrum, compress(sky, settings, 0), None, settings, 0
        )
        model = PatternModel(prepared.background, settings, "left")

        def nested() -> None:
            found["nested"] = by_multinest(model, prepared.posterior, rng)[1].integral

        def ours() -> None:
            found["ours"] = by_quadrature(model, prepared.posterior, found["nested"].error, rng)[
                1
            ].integral

        times = best_seconds(1, nested=nested)
        times |= best_seconds(3, ours=ours)
        np.testing.assert_allclose(
            found["ours"].ln_value, found["nested"].ln_value, atol=4 * found["nested"].error
        )
        return times | {"error": found["nested"].error}

    def track_seconds(self, times: dict[str, float]) -> float:
        return times["ours"]

    def track_error(self, times: dict[str, float]) -> float:
        return times["error"]

    def track_times_faster_than_multinest(self, times: dict[str, float]) -> float:
        return times["nested"] / times["ours"]
