"""Source models: a radial profile and its priors (Feeney et al. 2013, section III and Table 1)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.integrate import quad

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.runtime.storage import stored

Profile = Callable[[Real, float], Real]
Interval = tuple[float, float]

# A source's footprint ends where its profile stays under this fraction of its peak.
FOOTPRINT_LEVEL = 0.05
FOOTPRINT_ANGLES = 400
# The size prior is checked at so many sizes, and integrated in at most so many pieces.
PRIOR_SIZES = 200
# Ranks compare their models at so many sizes and angles.
COMPARED_SIZES = 5
COMPARED_ANGLES = 200


@stored
@dataclass(frozen=True, eq=False, kw_only=True)
class SourceModel:
    """A round source: its profile, the priors of its size and amplitude, and its filters.

    `bubble` and `texture` give the built-in ones, and `dataclasses.replace` changes a part.

    Attributes
    ----------
    name : str
        Its key in the results, in letters, digits, hyphens and underscores.
    profile : callable
        From an array of angles from the centre and one size, both in degrees, to ΔT/T at unit
        amplitude.
    size_prior : callable
        From an array of sizes in degrees to a density per degree, in any normalisation.
    size_range_deg : tuple of float
        The smallest and the largest size, above 0 and at most 180.
    amplitude_range : tuple of float
        The amplitude's magnitude, in ΔT/T, is uniform on this range.
    thresholds : mapping
        Each filter's size in degrees, and the significance in σ above which it makes a candidate.
    signs : tuple of int
        The amplitude's signs, which are equally likely: (-1, 1) by default, or (1,) or (-1,).
    shared_amplitude : bool
        Whether all sources have one magnitude, which is then a parameter of the population.
    kinks : tuple of float
        Angles at which the profile is not smooth, in units of the size.
    edge_profile : callable or None
        A second term, in the form of `profile`. Its own amplitude is uniform within ± the largest
        magnitude.

    Raises
    ------
    InputError
        If a field breaks these rules, or a shared amplitude has an edge profile.
    """

    name: str
    profile: Profile
    size_prior: Callable[[Real], Real]
    size_range_deg: tuple[float, float]
    amplitude_range: tuple[float, float]
    thresholds: Mapping[float, float]
    signs: tuple[int, ...] = (-1, 1)
    shared_amplitude: bool = False
    kinks: tuple[float, ...] = ()
    edge_profile: Profile | None = None

    def __post_init__(self) -> None:
        smallest, largest = self.size_range_deg
        weakest, strongest = self.amplitude_range
        if not re.fullmatch(r"[\w-]+", self.name, re.ASCII):
            raise self._error("its name must be letters, digits, - or _")
        if not 0 < smallest < largest <= 180:
            raise self._error("size_range_deg must rise, within 0 to 180")
        if not 0 <= weakest < strongest < np.inf:
            raise self._error("amplitude_range must rise from 0 or more; signs gives the sign")
        if sorted(self.signs) not in ([-1, 1], [1], [-1]):
            raise self._error("signs must be (-1, 1), (1,) or (-1,)")
        if not self.thresholds or min(*self.thresholds, *self.thresholds.values()) <= 0:
            raise self._error("thresholds must map positive sizes to positive significances")
        if self.shared_amplitude and self.edge_profile is not None:
            raise self._error("a shared amplitude cannot have an edge profile")

    @property
    def profiles(self) -> tuple[Profile, ...]:
        """The profile, and the edge's if there is one."""
        return (self.profile,) if self.edge_profile is None else (self.profile, self.edge_profile)

    @property
    def largest_amplitude(self) -> float:
        """The largest magnitude of the prior, in ΔT/T."""
        return self.amplitude_range[1]

    @property
    def amplitude_intervals(self) -> list[Interval]:
        """One interval, or two equally long ones, on which the signed amplitude is uniform."""
        weakest, strongest = self.amplitude_range
        if weakest == 0 and len(self.signs) == 2:
            return [(-strongest, strongest)]
        by_sign = {-1: (-strongest, -weakest), 1: (weakest, strongest)}
        return [by_sign[sign] for sign in sorted(self.signs)]

    @property
    def thresholds_by_size(self) -> dict[float, float]:
        """The thresholds as floats, smallest size first."""
        return {float(size): float(self.thresholds[size]) for size in sorted(self.thresholds)}

    @property
    def filter_sizes_deg(self) -> Real:
        """The sizes that have a threshold, smallest first."""
        return np.array(sorted(self.thresholds), float)

    @property
    def question(self) -> dict[str, Any] | None:
        """What a search for it asks, with values in place of functions, so that it can be stored.

        None for a model of your own that was opened without its functions.
        """
        try:
            values = self.likeness()
        except InputError:
            return None
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in own.items() if not callable(value)} | values

    def sizes_within_prior(self, low_deg: float, high_deg: float) -> Interval:
        """A range of sizes, cut to the prior.

        Parameters
        ----------
        low_deg, high_deg : float
            Its ends.

        Returns
        -------
        tuple of float
            The new ends, which do not rise if no size is left.
        """
        smallest, largest = self.size_range_deg
        return float(max(low_deg, smallest)), float(min(high_deg, largest))

    def ln_size_density(self, size_deg: Real) -> Real:
        """The logarithm of the size prior, normalised to 1 over its range.

        Parameters
        ----------
        size_deg : ndarray
            Sizes within the range.

        Returns
        -------
        ndarray
            ln of the density per degree, in the same shape.

        Raises
        ------
        InputError
            If the prior is negative somewhere, or cannot be normalised.
        """
        density = np.broadcast_to(self.size_prior(size_deg), np.shape(size_deg))
        with np.errstate(divide="ignore"):
            return np.log(density / self._size_normalisation)

    def footprint_deg(self, size_deg: float) -> float:
        """How far a source reaches.

        Parameters
        ----------
        size_deg : float
            Its size.

        Returns
        -------
        float
            The radius in degrees beyond which the profile stays under 5% of its peak.
        """
        angles = np.geomspace(size_deg / 100, 180, FOOTPRINT_ANGLES)
        values = np.abs(self.profile(angles, size_deg))
        return float(angles[values >= FOOTPRINT_LEVEL * values.max()][-1])

    def likeness(self) -> dict[str, Real]:
        """Values of its functions, by which ranks and checkpoints tell that two models are one.

        Returns
        -------
        dict of ndarray
            The profiles and the size prior, at a few sizes.
        """
        sizes = np.geomspace(*self.size_range_deg, COMPARED_SIZES)
        angles = np.geomspace(0.01, 180, COMPARED_ANGLES)
        values = [profile(angles, size) for profile in self.profiles for size in sizes]
        return {
            "profile_values": np.array(values, float),
            "size_prior_values": np.array(self.size_prior(sizes), float),
        }

    @cached_property
    def _size_normalisation(self) -> float:
        def density(size_deg: float) -> float:
            return np.ravel(self.size_prior(np.array([size_deg])))[0]

        total = quad(density, *self.size_range_deg, limit=PRIOR_SIZES)[0]
        sizes = np.linspace(*self.size_range_deg, PRIOR_SIZES)
        if not 0 < total < np.inf or np.any(self.size_prior(sizes) < 0):
            raise self._error("size_prior must be finite and not negative")
        return total

    def _error(self, problem: str) -> InputError:
        return InputError(f"source model {self.name!r}: {problem}")


def bubble(*, edge: bool = False) -> SourceModel:
    """A bubble collision (Feeney et al. 2013, eqs. 32 and 33).

    Its size θ has a prior ∝ sin θ from 2° to 90°, and its amplitude is uniform within ± 10⁻⁴.

    Parameters
    ----------
    edge : bool
        Whether the step z_crit at its boundary is a free parameter. By default it is zero.

    Returns
    -------
    SourceModel
        Named "bubble", with the thresholds of their Table 1.
    """
    return SourceModel(
        name="bubble",
        profile=_bubble_profile,
        edge_profile=_bubble_edge_profile if edge else None,
        kinks=(1.0,),
        size_prior=_bubble_size_prior,
        size_range_deg=(2.0, 90.0),
        amplitude_range=(0.0, 1e-4),
        thresholds={
            **dict.fromkeys([1, 1.5, 2], 4.25),
            **dict.fromkeys(range(3, 9), 4.0),
            **dict.fromkeys([9, 10, 12, 14, 16], 3.75),
            **dict.fromkeys(range(18, 27, 2), 3.5),
            **dict.fromkeys([28, *range(30, 76, 5)], 3.25),
            **dict.fromkeys([80, 85, 90], 3.0),
        },
    )


def texture() -> SourceModel:
    """A cosmic texture (Feeney et al. 2013, eqs. 34 and 35).

    Its size θ has a prior ∝ θ⁻³ from 2° to 50°. Its amplitude is ± ε, where all textures share
    the symmetry-breaking scale ε, which is uniform from 2.5 × 10⁻⁵ to 10⁻⁴.

    Returns
    -------
    SourceModel
        Named "texture", with the thresholds of their Table 1.
    """
    return SourceModel(
        name="texture",
        profile=_texture_profile,
        kinks=(np.sqrt(3) / 2,),
        size_prior=_texture_size_prior,
        size_range_deg=(2.0, 50.0),
        amplitude_range=(2.5e-5, 1e-4),
        shared_amplitude=True,
        thresholds={
            1: 4.25,
            1.5: 4.0,
            2: 3.75,
            3: 3.5,
            4: 3.5,
            5: 3.25,
            6: 3,
            7: 3,
            8: 3,
            9: 2.75,
            10: 2.75,
            20: 2.5,
        },
    )


def builtin_models(*, edge: bool = False) -> dict[str, SourceModel]:
    """The bubble, with or without its edge, and the texture, by name."""
    return {model.name: model for model in (bubble(edge=edge), texture())}


@stored
def _bubble_size_prior(size_deg: Real) -> Real:
    return np.sin(np.radians(size_deg))


@stored
def _texture_size_prior(size_deg: Real) -> Real:
    return size_deg**-3.0


@stored
def _bubble_profile(angle_deg: Real, size_deg: float) -> Real:
    """Eq. 32 with z_crit = 0, in half angles so that a small bubble loses no digits."""
    ratio = np.sin(np.radians(angle_deg) / 2) / np.sin(np.radians(size_deg) / 2)
    return np.maximum(1 - ratio**2, 0.0)


@stored
def _bubble_edge_profile(angle_deg: Real, size_deg: float) -> Real:
    """The term of eq. 32 that z_crit multiplies."""
    return np.where(angle_deg < size_deg, 1.0, 0.0) - _bubble_profile(angle_deg, size_deg)


@stored
def _texture_profile(angle_deg: Real, size_deg: float) -> Real:
    """Eq. 34: a Gaussian takes over where the profile has fallen to a half."""
    squared = (angle_deg / size_deg) ** 2
    core = 1 / np.sqrt(1 + 4 * squared)
    tail = np.exp((0.75 - squared) / 2) / 2
    return np.where(squared <= 0.75, core, tail)
