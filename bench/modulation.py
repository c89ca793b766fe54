"""The dipole analysis's kernel beside vectorised NumPy, and its sampler beside the paper's."""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole import DipoleSettings
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.model.modulation import ModulatedField, Parameters
from pycore.dipole.sampling.schedule import POSTERIOR, Convergence, Schedule
from pycore.inputs.sky_section import SkySettings
from pycore.sky import harmonics
from pycore.sky.degrade import degrade
from pycore.sky.spectrum import builtin_spectrum

from .command import smica
from .timing import best_seconds, seconds


class NumpyEnergy:
    """The kernel's own algorithm and accuracy, on packed coefficients, with every table made beforehand."""

    def __init__(self, lmax: int, pivot: float, spectrum: Real) -> None:
        ell, m = harmonics.degrees_and_orders(lmax + 1)
        self.lmax, self.ell, self.weights = lmax, ell, np.where(m, 2.0, 1.0)
        self.ln_multipole = np.log(np.maximum(np.arange(lmax + 2), 1) / pivot)
        self.precision = np.where(ell >= 2, 1 / spectrum[np.maximum(ell, 2)], 0.0)
        self.first_order = slice(lmax + 2, 2 * lmax + 3)

        def neighbour(up: int, over: int, squared: Real) -> tuple[np.ndarray, Real]:
            degree, order = ell + up, m + over
            exists = (ell >= 2) & (np.abs(order) <= degree) & (degree <= lmax + 1)
            index = np.where(
                order < 0, ell.size + degree - 1, order * (2 * lmax + 3 - order) // 2 + degree
            )
            return index * exists, exists * np.sqrt(
                np.abs(squared / (4.0 * np.maximum(ell, degree) ** 2 - 1))
            )

        plus, minus = 1.0 * (ell + m), 1.0 * (ell - m)
        self.along = neighbour(-1, 0, plus * minus), neighbour(1, 0, (plus + 1) * (minus + 1))
        self.raising = (
            neighbour(1, -1, (minus + 2) * (minus + 1)),
            neighbour(-1, -1, plus * (plus - 1)),
        )
        self.lowering = (
            neighbour(-1, 1, minus * (minus - 1)),
            neighbour(1, 1, (plus + 2) * (plus + 1)),
        )

    def parts(self, field: Complex) -> list[Complex]:
        extended = np.concatenate([field, -field[self.first_order].conj()])
        pairs = [
            [factor * extended[index] for index, factor in pair]
            for pair in (self.raising, self.lowering, self.along)
        ]
        return [pairs[0][0] - pairs[0][1], pairs[1][0] - pairs[1][1], pairs[2][0] + pairs[2][1]]

    def multiply(self, vector: Real, field: Complex) -> Complex:
        raised, lowered, along = self.parts(field)
        sideways = complex(*vector[:2]) / 2
        return sideways.conjugate() * raised + sideways * lowered + vector[2] * along

    def dot(self, first: Complex, second: Complex) -> float:
        return float(np.einsum("i,i", (self.weights * first).view(float), second.view(float)))

    def solve(self, vector: Real, shape: Real, target: Complex) -> Complex:
        solution, residual, direction = np.zeros_like(target), target.copy(), target.copy()
        square = first = self.dot(shape * residual, residual)
        while square > 1e-22 * first:
            shaped = shape * direction
            image = direction + self.multiply(vector, shaped)
            step, last = square / self.dot(shaped, image), square
            solution += step * direction
            residual -= step * image
            square = self.dot(shape * residual, residual)
            direction = residual + square / last * direction
        return solution + residual * (self.ell > self.lmax)

    def __call__(self, field: Complex, vector: Real, by_degree: Real) -> tuple[float, Real]:
        shape, squared = by_degree[self.ell], vector @ vector
        unmodulated = self.solve(vector, shape, field)
        whitened = self.precision * unmodulated
        adjoint = whitened - shape * self.solve(vector, shape, self.multiply(vector, whitened))
        raised, lowered, along = self.parts(adjoint)
        components = (lowered + raised) / 2, 0.5j * (lowered - raised), along
        by_vector = [self.dot(component, shape * unmodulated) for component in components]
        by_index = self.dot(
            self.multiply(vector, adjoint), self.ln_multipole[self.ell] * shape * unmodulated
        )

        # The last pivot of each m, and its logarithm's derivatives by |v|² and the index.
        pivots, slopes, totals = (
            np.ones(self.lmax),
            np.zeros((2, self.lmax)),
            np.zeros((3, self.lmax)),
        )
        orders = np.arange(self.lmax) ** 2
        for ell in range(3, self.lmax + 1):
            coupling = (
                by_degree[ell]
                * by_degree[ell - 1]
                / (4 * ell**2 - 1)
                * (ell**2 - orders[:ell])
                / pivots[:ell]
            )
            pivots[:ell] = 1 - squared * coupling
            direct = np.array([[1], [squared * self.ln_multipole[ell - 1 : ell + 1].sum()]])
            slopes[:, :ell] = (squared * slopes[:, :ell] - direct) * (coupling / pivots[:ell])
            totals[0, :ell] += np.log(pivots[:ell])
            totals[1:, :ell] += slopes[:, :ell]
        determinant = 2 * totals.sum(axis=1) - totals[:, 0]
        gradient = np.append(2 * vector * determinant[1] - by_vector, determinant[2] - by_index)
        return self.dot(whitened, unmodulated) / 2 + determinant[0], gradient


class ValueAndGradient:
    """A power law to ℓ = 256."""

    def setup_cache(self) -> dict[str, float]:
        spectrum, parameters = (
            builtin_spectrum("planck2018"),
            Parameters(np.array([-0.04, -0.05, -0.02]), -0.7),
        )
        field = harmonics.draw_alm(spectrum[:258], np.random.default_rng(0))
        ours, baseline = (
            ModulatedField(DipoleSettings(model="power_law", lmax=256)),
            NumpyEnergy(256, 16, spectrum),
        )
        ours.condition_on(field, spectrum)
        rivals = {
            "ours": lambda: ours.energy_and_gradient(parameters),
            "numpy": lambda: baseline(field, parameters.vector, ours.shape(parameters.alpha)),
        }
        np.testing.assert_allclose(
            np.append(*rivals["ours"]()), np.append(*rivals["numpy"]()), rtol=1e-7
        )
        return best_seconds(30, **rivals)

    def track_seconds(self, times: dict[str, float]) -> float:
        return times["ours"]

    def track_times_faster_than_numpy(self, times: dict[str, float]) -> float:
        return times["numpy"] / times["ours"]


class Mixing:
    """Effective samples a second after warm-up, at the worst of the vector and the field under the mask.

    Four chains that never meet still score about four samples, so the ratio is a lower bound.
    """

    timeout = 3600

    def setup_cache(self) -> dict[str, float]:
        sky, rates = degrade(load_observation(SkySettings(**smica()), seed=1), 64), {}
        for sampler, draws in ("gibbs", 100), ("paper", 50):
            settings = DipoleSettings.model_validate(
                {"sampler": sampler, "prior": "flat", "warmup": 30}
            )
            schedule = Schedule(Problem(sky, settings), seed=1)
            schedule.warm_up()
            elapsed = seconds(lambda: schedule.advance({POSTERIOR: draws}))  # noqa: B023
            record = schedule.records[POSTERIOR]
            rates[sampler] = Convergence.of(np.dstack([record.vector, record.probes])).ess / elapsed
        return rates

    def track_samples_a_second(self, rates: dict[str, float]) -> float:
        return rates["gibbs"]

    def track_times_the_papers_sampler(self, rates: dict[str, float]) -> float:
        return rates["gibbs"] / rates["paper"]
