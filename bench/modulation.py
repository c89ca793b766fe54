"""The modulation's kernel beside NumPy, and its sampler beside that of Shaikh et al. 2019."""

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.dipole import Convergence, DipoleSettings
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.sampling.chain import Problem
from pycore.dipole.sampling.schedule import POSTERIOR, Schedule
from pycore.sky import harmonics
from pycore.sky.degrade import degrade
from pycore.sky.spectrum import builtin_spectrum

from .numpy_energy import NumpyEnergy
from .skies import SEED, smica, unshared
from .timing import Figures, best_seconds, seconds

POWER_LAW = DipoleSettings(model="power_law", lmax=256, pivot=16)
PARAMETERS = Parameters(vector=np.array([-0.04, -0.05, -0.02]), alpha=-0.7)
ROUNDS = 30

MIXING_NSIDE = 64
GIBBS = DipoleSettings(sampler="gibbs", prior="flat", warmup=30)
JOINT = DipoleSettings(sampler="paper", prior="flat", warmup=30)
GIBBS_DRAWS = 100
JOINT_DRAWS = 50


class ValueAndGradient:
    """A power law to ℓ = 256."""

    def setup_cache(self) -> Figures:
        spectrum = builtin_spectrum("planck2018")
        field = harmonics.draw_alm(spectrum[: POWER_LAW.lmax + 2], np.random.default_rng(0))
        modulation = Modulation(POWER_LAW)
        modulation.condition_on(field, spectrum)
        baseline = NumpyEnergy(POWER_LAW.lmax, POWER_LAW.pivot, spectrum)

        def by_kernel() -> tuple[float, Real]:
            return modulation.energy_and_gradient(PARAMETERS)

        def by_numpy() -> tuple[float, Real]:
            return baseline(field, PARAMETERS.vector, modulation.shape(PARAMETERS.alpha))

        np.testing.assert_allclose(np.append(*by_kernel()), np.append(*by_numpy()), rtol=1e-7)
        return best_seconds(ROUNDS, ours=by_kernel, numpy=by_numpy)

    def track_seconds(self, times: Figures) -> float:
        return times["ours"]

    def track_times_faster_than_numpy(self, times: Figures) -> float:
        return times["numpy"] / times["ours"]


class Mixing:
    """Effective samples a second after warm-up, at the worst of v and the field under the mask.

    Four chains that never meet still score about four samples, so the ratio is a lower bound.
    """

    timeout = 3600

    def setup_cache(self) -> Figures:
        sky = degrade(pycore.read_sky(**smica(), seed=SEED), MIXING_NSIDE)
        return {
            "gibbs": _samples_a_second(sky, GIBBS, GIBBS_DRAWS),
            "paper": _samples_a_second(sky, JOINT, JOINT_DRAWS),
        }

    def track_samples_a_second(self, rates: Figures) -> float:
        return rates["gibbs"]

    def track_times_the_papers_sampler(self, rates: Figures) -> float:
        return rates["gibbs"] / rates["paper"]


def _samples_a_second(sky: pycore.Observation, settings: DipoleSettings, draws: int) -> float:
    schedule = Schedule(Problem(unshared(sky), settings), seed=SEED)
    schedule.warm_up()
    elapsed = seconds(lambda: schedule.advance({POSTERIOR: draws}))

    record = schedule.records[POSTERIOR]
    return Convergence.of(np.dstack([record.vector, record.masked_field])).ess / elapsed
