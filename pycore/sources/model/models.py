"""Source models: a radial profile and its priors (Feeney et al. 2013, eqs. 32 to 35 and Table 1)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import quad

from pycore.arrays import Real
from pycore.errors import InputError
from pycore.runtime.storage import stored

Profile = Callable[[Real, float], Real]


@stored
@dataclass(frozen=True, eq=False, kw_only=True)
class SourceModel:
    name: str
    profile: Profile
    """(angle from the centre, size), both in degrees, to ΔT/T at unit amplitude."""
    size_prior: Callable[[Real], Real]
    """A density per degree, in any normalisation."""
    size_range_deg: tuple[float, float]
    amplitude_range: tuple[float, float]
    """The amplitude's magnitude is uniform on this range."""
    thresholds: Mapping[float, float]
    """Each filter's size in degrees, and the significance above which it makes a candidate."""
    signs: tuple[int, ...] = (-1, 1)
    shared_amplitude: bool = False
    """All sources have one magnitude, which is then a parameter of the population."""
    kinks: tuple[float, ...] = ()
    """Angles at which the profile is not smooth, in units of the size."""
    edge_profile: Profile | None = None
    """A second term, with an amplitude of its own that is uniform within ± the largest magnitude."""

    def __post_init__(self) -> None:
        (smallest, largest), (weakest, strongest) = self.size_range_deg, self.amplitude_range
        problems = {
            "its name must be letters, digits, - or _": not re.fullmatch(
                r"[\w-]+", self.name, re.ASCII
            ),
            "size_range_deg must rise, within 0 to 180": not 0 < smallest < largest <= 180,
            "amplitude_range must rise from 0 or more; signs gives the sign": not 0
            <= weakest
            < strongest
            < np.inf,
            "signs must be (-1, 1), (1,) or (-1,)": sorted(self.signs) not in ([-1, 1], [1], [-1]),
            "thresholds must map positive sizes to positive significances": not self.thresholds
            or min(*self.thresholds, *self.thresholds.values()) <= 0,
            "a shared amplitude cannot have an edge profile": self.shared_amplitude
            and self.edge_profile is not None,
        }
        for problem, found in problems.items():
            if found:
                raise InputError(f"source model {self.name!r}: {problem}")

    @property
    def profiles(self) -> tuple[Profile, ...]:
        return (self.profile,) if self.edge_profile is None else (self.profile, self.edge_profile)

    @property
    def amplitude_intervals(self) -> list[tuple[float, float]]:
        """The amplitude is uniform on their union."""
        weakest, strongest = self.amplitude_range
        if weakest == 0 and len(self.signs) == 2:
            return [(-strongest, strongest)]
        return [
            (weakest, strongest) if sign > 0 else (-strongest, -weakest)
            for sign in sorted(self.signs)
        ]

    def likeness(self) -> dict[str, Real]:
        """Values of its functions, by which ranks tell whether they hold the same model."""
        sizes, angles = np.geomspace(*self.size_range_deg, 5), np.geomspace(0.01, 180, 200)
        values = [profile(angles, size) for profile in self.profiles for size in sizes]
        return {
            "profile_values": np.array(values, float),
            "size_prior_values": np.array(self.size_prior(sizes), float),
        }

    def ln_size_density(self, size_deg: Real) -> Real:
        with np.errstate(divide="ignore"):
            return np.log(
                np.broadcast_to(self.size_prior(size_deg), np.shape(size_deg))
                / self._size_normalisation
            )

    def footprint_deg(self, size_deg: float) -> float:
        """The radius beyond which the profile stays under 5% of its peak."""
        angles = np.geomspace(size_deg / 100, 180, 400)
        values = np.abs(self.profile(angles, size_deg))
        return float(angles[values >= 0.05 * values.max()][-1])

    @cached_property
    def _size_normalisation(self) -> float:
        total = quad(
            lambda size: np.ravel(self.size_prior(np.array([size])))[0],
            *self.size_range_deg,
            limit=200,
        )[0]
        if not 0 < total < np.inf or np.any(
            self.size_prior(np.linspace(*self.size_range_deg, 200)) < 0
        ):
            raise InputError(
                f"source model {self.name!r}: size_prior must be finite and not negative"
            )
        return total


def bubble(*, edge: bool = False) -> SourceModel:
    """A bubble collision. With `edge`, the step z_crit at its boundary is a free parameter."""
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
    """A cosmic texture. Its amplitude is the symmetry-breaking scale ε."""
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


@stored
def _bubble_size_prior(size_deg: Real) -> Real:
    return np.sin(np.radians(size_deg))


@stored
def _texture_size_prior(size_deg: Real) -> Real:
    return size_deg**-3.0


@stored
def _bubble_profile(angle_deg: Real, size_deg: float) -> Real:
    return np.maximum(
        1 - (np.sin(np.radians(angle_deg) / 2) / np.sin(np.radians(size_deg) / 2)) ** 2, 0.0
    )


@stored
def _bubble_edge_profile(angle_deg: Real, size_deg: float) -> Real:
    return (angle_deg < size_deg) - _bubble_profile(angle_deg, size_deg)


@stored
def _texture_profile(angle_deg: Real, size_deg: float) -> Real:
    squared = (angle_deg / size_deg) ** 2
    return np.where(squared <= 0.75, 1 / np.sqrt(1 + 4 * squared), np.exp((0.75 - squared) / 2) / 2)
