"""One observation at the resolutions that a search uses, with C⁻¹ for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pycore.arrays import Complex, Real
from pycore.sky.convolution import MAX_L
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.coarse_loss import CoarseLoss
from pycore.sources.foregrounds import Foregrounds, foregrounds_of

DETECTION_NSIDE = 128


class Resolutions:
    """An observation at a fine resolution for the evidence, and a coarse one for the whole sky.

    Each part is made when it is first needed. C⁻¹ belongs to the observation's workspace, so all
    skies from one Observation share it.

    Parameters
    ----------
    observation : Observation
        It is taken as it is described, with none of the checks and corrections of `search`.

    Attributes
    ----------
    observation : Observation
        The fine one: the map as given, or averaged to Nside 512 if it is finer.
    f_sky : float
        The fraction of the sky that the given map keeps.
    lmax : int
        The templates' band limit: the fine observation's, and at most 1536.
    """

    def __init__(self, observation: Observation) -> None:
        self.f_sky = observation.f_sky
        self.observation = degrade(observation, FINEST_NSIDE)
        self.lmax = min(self.observation.lmax, MAX_L)
        self._by_nside: dict[int, Observation] = {}

    def at_nside(self, nside: int) -> Observation:
        """The observation averaged to a lower resolution.

        Parameters
        ----------
        nside : int
            A power of 2.

        Returns
        -------
        Observation
            The fine one itself if it is no finer than that.
        """
        if nside not in self._by_nside:
            self._by_nside[nside] = degrade(self.observation, nside)
        return self._by_nside[nside]

    @property
    def has_two(self) -> bool:
        """Whether the coarse resolution differs from the fine one."""
        return self.observation.nside > DETECTION_NSIDE

    @cached_property
    def coarse_loss(self) -> CoarseLoss:
        """What a solve for F loses at the coarse resolution, if there are two."""
        return CoarseLoss(self.observation, self.coarse)

    @property
    def coarse(self) -> Observation:
        """The observation for the filters and the grids: averaged to Nside 128 if it is finer."""
        return self.at_nside(DETECTION_NSIDE)

    @property
    def coarse_inverse(self) -> InverseCovariance:
        """C⁻¹ of the coarse observation, which is what `build_grids` takes."""
        return self.coarse.workspace.inverse

    @cached_property
    def inverse(self) -> InverseCovariance:
        """C⁻¹ of the fine observation. Up to Nside 128 it is `coarse_inverse` itself.

        ``inverse.filter(pixels)`` takes a map in µK and RING order, at the fine Nside. It gives
        transfer × Yᵀ C⁻¹d: the harmonic coefficients, in 1/µK, that `take_census` takes.
        """
        if not self.has_two:
            return self.coarse_inverse
        return self.observation.workspace.inverse.with_head_start(self.coarse_inverse)

    def inverse_at(self, *, fine: bool) -> InverseCovariance:
        """One of the two C⁻¹. The other is not made.

        Parameters
        ----------
        fine : bool
            Which.

        Returns
        -------
        InverseCovariance
            `inverse` or `coarse_inverse`.
        """
        return self.inverse if fine else self.coarse_inverse

    def foregrounds_at(self, *, fine: bool) -> Foregrounds | None:
        """What the marginalised templates take from a source, at one of the two resolutions.

        Parameters
        ----------
        fine : bool
            Which.

        Returns
        -------
        Foregrounds or None
            None if there are no such templates.
        """
        return (
            foregrounds_of(self.inverse_at(fine=fine)) if self.observation.template_names else None
        )


@dataclass(frozen=True)
class FilteredSky:
    """A sky, perhaps with stronger sources subtracted, and its transfer × Yᵀ C⁻¹d."""

    observation: Observation
    alm: Complex

    @classmethod
    def of(cls, observation: Observation, inverse: InverseCovariance) -> Self:
        """The observation's own map, through its C⁻¹."""
        return cls(observation, inverse.filter(observation.data))

    def less(self, pixels: Real, filtered: Complex) -> "FilteredSky":
        """The same with a map in µK subtracted, given that map through C⁻¹."""
        residual = self.observation.with_data(self.observation.data - pixels)
        return FilteredSky(residual, self.alm - filtered)
