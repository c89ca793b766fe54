"""What the samplers have in common: the problem, a chain's state, its start and its record."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.field import Fields, SkyModel
from pycore.dipole.model.lockstep import Solving
from pycore.dipole.model.map_covariance import MapCovariance, map_covariance
from pycore.dipole.model.mode_counts import ModeCounts
from pycore.dipole.model.modulation import ISOTROPIC, POSITION_SIZE, Parameters
from pycore.dipole.model.spectrum_prior import SpectrumPrior
from pycore.dipole.sampling.tuning import Tuning, marginal_tuning
from pycore.dipole.settings import DipoleSettings
from pycore.runtime.storage import stored
from pycore.sky import harmonics
from pycore.sky.averaging import child_pixels
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation

# A sampler mixes worst under the mask. So the field's large scales are watched there, at the
# centres of the most masked of the coarse pixels.
WATCHED_LMAX = 10
WATCHED_NSIDE = 2
WATCHED_PLACES = 4
# Chains start wider than a posterior, so that R-hat can tell whether they have met.
START_POSITION_SD = 3
START_LN_SPECTRUM_SD = 0.3
# A start is shrunk to this fraction of the ball's radius, to be clear of its surface.
STRONGEST_START = 0.9
START_SHRINKAGE = 0.8

Show = Callable[[float], None]
"""Hears the fraction of some work that is done."""


def unshown(fraction: float) -> None:
    """For work that has no progress bar."""


@stored
@dataclass
class Chain:
    """The state of one chain.

    Attributes
    ----------
    position : ndarray
        The modulation's coordinates.
    spectrum : ndarray
        C_ℓ in µK², from ℓ = 0 to the observation's lmax.
    tuning, marginal_tuning : Tuning
        For the sampler's own trajectories, and for the marginal move's.
    field : ndarray or None
        The modulated coefficients in µK, if the sampler does not draw them afresh in each sweep.
    """

    position: Real
    spectrum: Real
    tuning: Tuning
    field: Complex | None = None
    marginal_tuning: Tuning = dataclasses.field(default_factory=marginal_tuning)


@stored
class Record(NamedTuple):
    """One draw, or draws stacked along leading axes.

    Attributes
    ----------
    position, vector, alpha : ndarray
        The modulation's coordinates, and its parameters in the map's frame.
    spectrum, power : ndarray
        C_ℓ and the unmodulated field's sum of squares over m, in µK², from ℓ = 2 to lmax.
    masked_field : ndarray
        The field's large scales in µK, at the watched places.
    acceptance : ndarray
        The probability with which the sweep's trajectories were accepted.
    energies : ndarray
        The field's: at this position with its prior, and then at each other modulation that was
        asked for. `Pairing.averaged` turns them into those that the bridge needs.
    """

    position: Real
    vector: Real
    alpha: Real
    spectrum: Real
    power: Real
    masked_field: Real
    acceptance: Real
    energies: Real

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 had another name for the masked field."""
        masked_field = fields.pop("probes")
        return fields | {"masked_field": masked_field}


def joined(records: Sequence[Record], join: Callable[[Any], Real] = np.array) -> Record:
    """One record from several. By default, each field is stacked along a new first axis."""
    return Record(*map(join, zip(*records, strict=True)))


class Sampler(Protocol):
    """What the schedule needs of a sampler of the posterior."""

    def warm_up(
        self, rng: np.random.Generator, show: Show = unshown
    ) -> Solving[tuple[Chain, Real]]:
        """A tuned chain, and the positions [draw, axis] from the later part of its warm-up."""

    def pool_tuning(self, chains: list[Chain], positions: Real) -> None:
        """Finish tuning the chains in place, from all their warm-up's positions [draw, axis]."""

    def advance(
        self, chain: Chain, others: list[Parameters], rng: np.random.Generator
    ) -> Solving[Record]:
        """Move the chain in place by one sweep, and record it with its energies at `others`."""


class Problem:
    """An observation at the resolution of the analysis, and what all its chains use.

    `sampled` picks the multipoles from 2 to lmax out of a spectrum.
    """

    def __init__(self, observation: Observation, settings: DipoleSettings) -> None:
        self.observation = observation
        self.settings = settings
        self.model = SkyModel(observation, settings)
        self.modulation = self.model.modulation
        self.sampled = slice(2, settings.lmax + 1)
        self.spectrum_prior = SpectrumPrior(self.model.fiducial, settings)
        self.mode_counts = ModeCounts(observation, settings)

        watched_lmax = min(WATCHED_LMAX, settings.lmax)
        self._watched = np.flatnonzero(self.model.degrees <= watched_lmax)
        self._to_masked_field = _synthesis_under_mask(observation, watched_lmax)

    @cached_property
    def map_covariance(self) -> MapCovariance:
        """For the marginal move."""
        return map_covariance(self.observation, self.model, self.settings)

    def parameters(self, position: Real) -> Parameters:
        """The modulation at a position."""
        return self.modulation.locate(position)[0] if self.settings.dimensions else ISOTROPIC

    def start(self, rng: np.random.Generator, step: float) -> Chain:
        """A new chain, with this first step of HMC."""
        dimensions = self.settings.dimensions
        position = np.zeros(POSITION_SIZE)
        position[:dimensions] = START_POSITION_SD * rng.standard_normal(dimensions)
        strongest = STRONGEST_START * self.settings.prior_radius
        while self.strongest_amplitude(self.parameters(position)) > strongest:
            position[:3] *= START_SHRINKAGE

        spectrum = self.model.fiducial.copy()
        if self.settings.spectrum == "sampled":
            prior = self.spectrum_prior
            scatter = np.exp(START_LN_SPECTRUM_SD * rng.standard_normal(self.settings.lmax - 1))
            scattered = spectrum[self.sampled] * scatter
            spectrum[self.sampled] = np.clip(scattered, prior.low, prior.high)
        least_mass = Tuning.least_mass * self.mode_counts.field_share()
        return Chain(position, spectrum, Tuning(step, least_mass=least_mass))

    def strongest_amplitude(self, parameters: Parameters) -> float:
        """The highest A(ℓ)."""
        weights = self.modulation.shape(parameters.alpha)
        return float(np.linalg.norm(parameters.vector) * weights.max())

    def draw_fields(
        self, chain: Chain, parameters: Parameters, rng: np.random.Generator
    ) -> Solving[Fields]:
        """The modulated CMB and any correlated noise, given the data and the chain's spectrum."""
        return self.model.draw_given_data(self.observation, chain.spectrum, parameters, rng)

    def record(
        self, chain: Chain, alm: Complex, power: Real, acceptance: float, others: list[Parameters]
    ) -> Record:
        """The chain as it stands, with its field `alm` and that field's unmodulated power.

        The energies are those that the modulation is conditioned on.
        """
        parameters, ln_prior = self.modulation.locate(chain.position)
        energies = [self.modulation.energy(each) for each in (parameters, *others)]
        energies[0] -= ln_prior
        return Record(
            position=chain.position.copy(),
            vector=parameters.vector,
            alpha=np.array(parameters.alpha),
            spectrum=chain.spectrum[self.sampled].copy(),
            power=power[self.sampled],
            masked_field=np.einsum("pc,c", self._to_masked_field, alm[self._watched]).real,
            acceptance=np.array(acceptance),
            energies=np.array(energies),
        )


def _synthesis_under_mask(instrument: Instrument, lmax: int) -> Complex:
    """[place, coefficient]: the real part of its product with a field is the value there."""
    kept_fractions = instrument.mask[child_pixels(instrument.nside, WATCHED_NSIDE)].mean(axis=1)
    most_masked = np.argsort(kept_fractions, kind="stable")[:WATCHED_PLACES]
    directions = pixel_directions(WATCHED_NSIDE, most_masked)
    points = [harmonics.radial_alm(np.ones(lmax + 1), direction) for direction in directions]
    return np.asarray(np.conj(points) * harmonics.multiplicities(lmax), complex)
