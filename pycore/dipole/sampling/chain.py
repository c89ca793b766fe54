"""What the samplers share: a chain's state, its record, and its start."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.mode_counts import View
from pycore.dipole.model.modulation import ISOTROPIC, Parameters
from pycore.dipole.model.spectrum import SpectrumPrior
from pycore.dipole.sampling.tuning import Tuning, marginal_tuning
from pycore.dipole.settings import DipoleSettings
from pycore.runtime.storage import stored
from pycore.sky import harmonics
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import pixel_directions
from pycore.sky.observation import Observation

PROBE_LMAX = 10


@stored
@dataclass
class Chain:
    position: Real
    spectrum: Real
    tuning: Tuning
    field: Complex | None = None
    marginal_tuning: Tuning = dataclasses.field(default_factory=marginal_tuning)


@stored
class Record(NamedTuple):
    """One draw, or draws stacked along leading axes."""

    position: Real
    vector: Real
    alpha: Real
    spectrum: Real
    """From ℓ = 2 to lmax, like the power."""
    power: Real
    probes: Real
    """The field at ℓ ≤ 10 in the most masked parts of the sky, where a sampler mixes worst."""
    acceptance: Real
    energies: Real
    """Minus the logarithm of the field's density: under the prior and this position, then at each rung."""


class Problem:
    """An observation at the resolution of the analysis, and what all its chains use."""

    def __init__(self, observation: Observation, settings: DipoleSettings) -> None:
        self.settings, self.model = settings, SkyModel(observation, settings)
        self.modulated, self.inverse = self.model.modulated, observation.workspace.inverse
        self.sampled = slice(2, settings.lmax + 1)
        self.spectrum_prior = SpectrumPrior(self.model.fiducial, settings)
        self.view = View(observation, settings)
        lmax = min(PROBE_LMAX, settings.lmax)
        hidden = np.argsort(
            observation.mask[child_pixels(observation.nside, 2)].mean(axis=1), kind="stable"
        )[:4]
        points = [
            harmonics.radial_alm(np.ones(lmax + 1), where) for where in pixel_directions(2, hidden)
        ]
        self._probes = np.conj(points) * harmonics.multiplicities(lmax)
        self._probed = np.flatnonzero(self.model.degrees <= lmax)

    def parameters(self, position: Real) -> Parameters:
        return self.modulated.locate(position)[0] if self.settings.dimensions else ISOTROPIC

    def start(self, rng: np.random.Generator, step: float) -> Chain:
        """Wider than a posterior, so that R-hat can tell whether the chains have met."""
        position, spectrum = np.zeros(4), self.model.fiducial.copy()
        position[: self.settings.dimensions] = 3 * rng.standard_normal(self.settings.dimensions)
        while (
            np.linalg.norm((start := self.parameters(position)).vector)
            * self.modulated.shape(start.alpha)[2]
            > 0.45
        ):
            position[:3] *= 0.8
        if self.settings.spectrum == "sampled":
            scatter, prior = (
                np.exp(0.3 * rng.standard_normal(self.settings.lmax - 1)),
                self.spectrum_prior,
            )
            spectrum[self.sampled] = np.clip(
                spectrum[self.sampled] * scatter, prior.low, prior.high
            )
        return Chain(position, spectrum, Tuning(step))

    def record(
        self, chain: Chain, alm: Complex, power: Real, acceptance: float, rungs: list[Parameters]
    ) -> Record:
        self.modulated.condition_on(alm[self.model.low], chain.spectrum)
        parameters, ln_prior = self.modulated.locate(chain.position)
        energies = [self.modulated.energy(each) for each in (parameters, *rungs)]
        energies[0] -= ln_prior
        return Record(
            chain.position.copy(),
            parameters.vector,
            np.array(parameters.alpha),
            chain.spectrum[self.sampled].copy(),
            power[self.sampled],
            np.einsum("pc,c", self._probes, alm[self._probed]).real,
            np.array(acceptance),
            np.array(energies),
        )


class Sampler(Protocol):
    def warm_up(self, rng: np.random.Generator) -> tuple[Chain, Real]:
        """A tuned chain, and the positions from the later part of its warm-up."""

    def advance(
        self, chain: Chain, rungs: list[Parameters], rng: np.random.Generator
    ) -> Record: ...


def stack(records: list[Record]) -> Record:
    return Record(*map(np.array, zip(*records, strict=True)))
