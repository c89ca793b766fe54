"""The `dipole` section of the config, and the modulation that `sky.simulate` can plant."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from pycore.arrays import Real
from pycore.dipole.scan.settings import MAX_LMAX, ScanSettings
from pycore.inputs.settings import Count, Latitude, Longitude, Number, Positive, Settings
from pycore.runtime.storage import stored

DEFAULT_PIVOT = 16.0
DEFAULT_PRIOR_RADIUS = 0.5
# Midway between those of 143 and 217 GHz, which weigh most in Planck's maps of the CMB.
DEFAULT_BOOST_FACTOR = 2.5
DEFAULT_SPECTRUM_BOUNDS = {"log_uniform": (0.01, 100.0), "uniform": (0.0, math.inf)}
Multipole = Annotated[Count, Field(ge=3, le=MAX_LMAX)]
LowestMultipole = Annotated[Count, Field(ge=2, le=MAX_LMAX)]
BoostFactor = Annotated[Number, Field(ge=1, le=20)]
Pivot = Annotated[Number, Field(ge=2, le=MAX_LMAX)]
Index = Annotated[Number, Field(ge=-4, le=0)]


@stored
class DipoleSettings(Settings):
    """The model of the modulation, its priors, and how hard the chains work.

    The amplitude at multipole ℓ is A f(ℓ), where A is the length of the vector v.

    Attributes
    ----------
    model : {"step", "power_law", "none"}, default "step"
        f(ℓ) is 1, or (ℓ/pivot)^α, or 0. With "none", only the spectrum is measured.
    lmin : int, default 2
        The lowest modulated multipole. It is under `lmax`. The C_ℓ below it are still sampled.
    lmax : int, default 64
        The highest modulated multipole, and the highest sampled C_ℓ. From 3 to 512.
    pivot : float, default 16
        The multipole at which a power law's vector is quoted. It is no lower than `lmin`.
    alpha_range : (float, float), default (-2, 0)
        The ends of the uniform prior on a power law's index α, within −4 to 0.
    prior : {"ball", "flat"}, default "ball"
        v is uniform in the ball where A f(ℓ) ≤ `prior_radius` at every ℓ, or wherever the
        modulation can be undone. "flat" gives no Bayes factor.
    prior_radius : float, default 0.5
        The largest A f(ℓ) that the ball allows. From 0.001 to 0.9.
    include_motion : bool, default False
        Whether both hypotheses hold the known modulation and aberration by our own motion, so that
        v is the excess over them.
    boost_factor : float, default 2.5
        Our motion modulates the map by so many times our speed over that of light. It is 2 at
        143 GHz and 3 at 217 GHz. From 1 to 20.
    spectrum : {"sampled", "fixed"}, default "sampled"
        Whether each C_ℓ up to `lmax` is a parameter, or is held at the observation's spectrum.
    spectrum_prior : {"log_uniform", "uniform"}, default "log_uniform"
        Whether the prior is uniform in ln C_ℓ, or in C_ℓ as in Shaikh et al. 2019. "uniform"
        favours modulation if the kept sky lies to one side.
    spectrum_bounds : (float, float) or None, default None
        The ends of that prior, as multiples of the observation's spectrum. None stands for
        (0.01, 100), or for no bounds if the prior is "uniform".
    sampler : {"gibbs", "paper"}, default "gibbs"
        "paper" is the joint Hamiltonian Monte Carlo (HMC) of Shaikh et al. 2019, which suits only
        the full sky, and refuses correlated noise and templates.
    integrator : {"leapfrog", "forest_ruth"} or None, default None
        The steps of HMC. None stands for "leapfrog", or for "forest_ruth" with sampler "paper".
    chains : int, default 4
        At least 4. More of them let more MPI ranks work.
    warmup : int, default 60
        The sweeps that tune each chain, and are discarded. At least 30.
    target_ess : int, default 1000
        The effective sample size to reach in each of the modulation's parameters. At least 50.
    max_draws : int, default 100000
        The limit on the draws, summed over the chains. Each rung of the bridge to v = 0 has the
        same limit.
    null_skies : int, default 200
        The isotropic skies that give the quadratic estimate its mean field, normalisation and
        scatter. At least 20.
    scan : ScanSettings, dict or bool, optional
        Also scan a step's lmax, and measure the vector in bands of ℓ. True takes the defaults.
    """

    FREE_ON_RESUME = frozenset({"target_ess", "max_draws", "null_skies", "scan"})

    model: Literal["step", "power_law", "none"] = "step"
    lmin: LowestMultipole = 2
    lmax: Multipole = 64
    pivot: Pivot = DEFAULT_PIVOT
    alpha_range: tuple[Index, Index] = (-2.0, 0.0)
    prior: Literal["ball", "flat"] = "ball"
    prior_radius: Annotated[Number, Field(ge=0.001, le=0.9)] = DEFAULT_PRIOR_RADIUS
    include_motion: bool = False
    boost_factor: BoostFactor = DEFAULT_BOOST_FACTOR
    spectrum: Literal["sampled", "fixed"] = "sampled"
    spectrum_prior: Literal["log_uniform", "uniform"] = "log_uniform"
    spectrum_bounds: tuple[Annotated[Number, Field(ge=0)], Positive] | None = None
    sampler: Literal["gibbs", "paper"] = "gibbs"
    integrator: Literal["leapfrog", "forest_ruth"] | None = None
    chains: Annotated[Count, Field(ge=4, le=1024)] = 4
    warmup: Annotated[Count, Field(ge=30)] = 60
    target_ess: Annotated[Count, Field(ge=50)] = 1000
    max_draws: Annotated[Count, Field(ge=100)] = 100_000
    null_skies: Annotated[Count, Field(ge=20, le=100_000)] = 200
    scan: ScanSettings | None = None

    @field_validator("scan", mode="before")
    @classmethod
    def _true_means_defaults(cls, section: Any) -> Any:
        if isinstance(section, bool):
            return {} if section else None
        return section

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_band(self.lmin, self.lmax)
        if self.model == "power_law" and self.pivot < self.lmin:
            raise ValueError(
                f"pivot is {self.pivot:g}, under lmin, where the amplitude would come from the "
                f"prior on the index: set it between {self.lmin} and {self.lmax}"
            )
        if self.prior == "flat" and self.prior_radius != DEFAULT_PRIOR_RADIUS:
            raise ValueError("prior_radius belongs to prior: ball")
        if self.alpha_range[0] >= self.alpha_range[1]:
            raise ValueError("alpha_range must rise")
        if self.spectrum_bounds and self.spectrum_bounds[0] >= self.spectrum_bounds[1]:
            raise ValueError("spectrum_bounds must rise")
        if self.spectrum == "fixed" and self.spectrum_bounds:
            raise ValueError("spectrum_bounds belongs to spectrum: sampled")
        if self.spectrum_prior == "log_uniform" and self.spectrum_factors[0] == 0:
            raise ValueError("spectrum_bounds must start above 0, unless spectrum_prior is uniform")
        if self.spectrum == "fixed" and self.model == "none":
            raise ValueError("with model: none and spectrum: fixed there is nothing to infer")
        return self

    @staticmethod
    def upgraded(fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Format 1 knew only the uniform prior on C_ℓ."""
        return {"spectrum_prior": "uniform"} | fields

    @property
    def question(self) -> dict[str, Any]:
        """The keys that say what is asked, and not how hard to work."""
        effort = {"sampler", "integrator", "chains", "warmup", *self.FREE_ON_RESUME}
        # Stored questions lack the keys that they had no use for.
        unused = {
            "lmin": self.lmin == 2,
            "prior_radius": self.prior_radius == DEFAULT_PRIOR_RADIUS,
            "include_motion": not self.include_motion,
            "boost_factor": not self.include_motion,
        }
        return self.model_dump(exclude=effort | {key for key in unused if unused[key]})

    def shape(self, alpha: float | Real) -> Real:
        """f(ℓ) from ℓ = 0 to lmax + 1, along a last axis that is added to those of `alpha`.

        Parameters
        ----------
        alpha : float or ndarray
            The index α, which is 0 for a step.
        """
        ell = np.arange(self.lmax + 2)
        power_law = (np.maximum(ell, 1) / self.pivot) ** np.asarray(alpha)[..., None]
        return np.where((ell >= self.lmin) & (ell <= self.lmax), power_law, 0.0)

    def ball_radius(self, alpha: float | Real) -> Real:
        """The largest amplitude at the pivot under `prior: ball`. A(ℓ) is highest at `lmin`.

        Parameters
        ----------
        alpha : float or ndarray
            The index α, which is 0 for a step.
        """
        return self.prior_radius * (self.pivot / self.lmin) ** np.asarray(alpha)

    @property
    def spectrum_factors(self) -> tuple[float, float]:
        """The ends of the prior on each C_ℓ, as multiples of the given spectrum."""
        return self.spectrum_bounds or DEFAULT_SPECTRUM_BOUNDS[self.spectrum_prior]

    @property
    def alpha_ends(self) -> tuple[float, float]:
        """The ends of the prior on α, whatever the model. A step has α = 0."""
        return self.alpha_range if self.model == "power_law" else (0.0, 0.0)

    @property
    def dimensions(self) -> int:
        """The number of the modulation's parameters: three for v, and one for a power law's α."""
        return {"none": 0, "step": 3, "power_law": 4}[self.model]

    @property
    def forest_ruth(self) -> bool:
        """Whether HMC takes Forest–Ruth steps, and not leapfrog ones."""
        if self.integrator is None:
            return self.sampler == "paper"
        return self.integrator == "forest_ruth"


class PlantedModulation(Settings):
    """`sky.simulate.modulation`: the amplitude at multipole ℓ is amplitude × (ℓ/pivot)^alpha.

    Attributes
    ----------
    amplitude : float
        A at the pivot, from 0 to 1.
    lon_deg, lat_deg : float
        The direction of the stronger side, in Galactic degrees.
    lmax : int
        The highest modulated multipole, from 3 to 512.
    lmin : int, default 2
        The lowest one.
    alpha : float, default 0
        The index, from −4 to 0.
    pivot : float, default 16
        The multipole at which `amplitude` holds.
    boost_factor : float or None, default None
        If given, the sky holds our own motion too, with this factor as in `DipoleSettings`.
    """

    amplitude: Annotated[Number, Field(ge=0, le=1)]
    lon_deg: Longitude
    lat_deg: Latitude
    lmax: Multipole
    lmin: LowestMultipole = 2
    alpha: Index = 0.0
    pivot: Pivot = DEFAULT_PIVOT
    boost_factor: BoostFactor | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_band(self.lmin, self.lmax)
        return self


def _require_band(lmin: int, lmax: int) -> None:
    if lmin >= lmax:
        raise ValueError(f"lmin is {lmin}, but must be under lmax, which is {lmax}")
