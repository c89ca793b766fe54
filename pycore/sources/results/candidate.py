"""What a search says of one feature of the map."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pycore.arrays import Real
from pycore.runtime.storage import stored
from pycore.sources.model.limits import Limits

Reason = Literal["masked", "outside the prior", "unconfirmed", "duplicate"]
Cut = Literal["limits", "prior"]


@stored
@dataclass(frozen=True)
class PatchShape:
    """A disc of the map whose covariance was factorised for a candidate.

    Attributes
    ----------
    nside : int
        Its HEALPix resolution.
    radius_deg : float
        Its angular radius.
    pixels : int
        How many it holds.
    """

    nside: int
    radius_deg: float
    pixels: int


@stored
class Draws(NamedTuple):
    """Points of equal weight, spread over a candidate's posterior.

    Attributes
    ----------
    directions : ndarray
        The centres, as Galactic unit vectors [draw, 3].
    sizes_deg : ndarray
        The sizes.
    amplitudes : ndarray
        In ΔT/T, as [draw, profile]. A second profile is the edge's. Those of a feature too strong
        for the prior lie outside it.
    """

    directions: Real
    sizes_deg: Real
    amplitudes: Real


@stored
@dataclass(frozen=True, kw_only=True)
class CandidateErrors:
    """How well a candidate is measured if it is a source: 68% of its posterior, within its limits.

    Each parameter's posterior is marginalised over the others.

    Attributes
    ----------
    position_radius68_deg : float
        The radius of the circle about the peak that holds the centre with 68% probability.
    size_interval68_deg : (float, float)
        The size's 16% and 84% points. They need not hold the peak.
    amplitude_interval68 : (float, float)
        The same for the signed amplitude, in ΔT/T.
    position_cut_by, size_cut_by, amplitude_cut_by : {"limits", "prior"} or None
        None if the data bound the parameter. Otherwise the candidate's limits or an end of the
        prior cut it, or shift it through another parameter, and its error is no measurement.
    """

    position_radius68_deg: float
    size_interval68_deg: tuple[float, float]
    amplitude_interval68: tuple[float, float]
    position_cut_by: Cut | None
    size_cut_by: Cut | None
    amplitude_cut_by: Cut | None


@stored
@dataclass(frozen=True, repr=False)
class Candidate:
    """A feature of the map that may be a source, and the evidence that it is one.

    Its position, size and amplitudes are those of the posterior's peak. One that lies on an end of
    its prior is no measurement.

    Attributes
    ----------
    lon_deg, lat_deg : float
        The Galactic longitude and latitude of its centre.
    size_deg : float
        Its angular size, as its model defines that. For a bubble it is the radius.
    amplitude : float
        In ΔT/T, within the prior. It is negative for a cold spot.
    edge_amplitude : float
        The step at its edge in ΔT/T, within the prior. Zero for a model with no edge.
    significance : float
        The signed signal-to-noise ratio q/√F, for the matched filter q and the Fisher information
        F. With an edge it is √(qᵀF⁻¹q), with the sign of the term that gives more of it. It does
        not allow for having searched the sky.
    unmasked_share : float
        F over its value with no mask, no marginalised template and the median noise.
    ln_evidence_ratio, ln_evidence_ratio_error : float
        ln ρ and its numerical error. The evidence ratio ρ is the likelihood with a source over
        that with none, integrated over the part of the prior within the limits. The centre's
        prior is 1/(4π f_sky) per steradian. A shared amplitude is averaged over its prior.
    limits : Limits
        The centres and sizes that ρ is integrated over.
    patches : tuple of PatchShape
        Those that its likelihood used, if it needed any.
    draws : Draws
        From its posterior.
    ln_magnitude_ratio : ndarray or None
        If the sources share an amplitude ε: ln ρ(ε) − ln ρ, on `Population.amplitudes`.
    merged_limits : tuple of Limits
        Those of other candidates that proved to be the same feature. ρ is over the union.
    fitted_amplitude, fitted_amplitude_error : float or None
        The least-squares fit q/F and its error 1/√F, in ΔT/T, at the peak's centre and size. With
        an edge, the error allows for that too. The prior does not bound it.
        None in a result of format 1.
    fitted_edge_amplitude, fitted_edge_amplitude_error : float or None
        The same for the edge, which is fitted jointly. None for a model with no edge.
    errors : CandidateErrors or None
        Of its position, size and amplitude. None in a result of format 1.
    """

    lon_deg: float
    lat_deg: float
    size_deg: float
    amplitude: float
    edge_amplitude: float
    significance: float
    unmasked_share: float
    ln_evidence_ratio: float
    ln_evidence_ratio_error: float
    limits: Limits
    patches: tuple[PatchShape, ...]
    draws: Draws = field(compare=False)
    ln_magnitude_ratio: Real | None = field(compare=False)
    merged_limits: tuple[Limits, ...] = ()
    fitted_amplitude: float | None = None
    fitted_amplitude_error: float | None = None
    fitted_edge_amplitude: float | None = None
    fitted_edge_amplitude_error: float | None = None
    errors: CandidateErrors | None = None

    def __repr__(self) -> str:
        return (
            f"Candidate(lon_deg={self.lon_deg:.1f}, lat_deg={self.lat_deg:.1f}, "
            f"size_deg={self.size_deg:.1f}, amplitude={self.amplitude:.1e}, "
            f"ln_evidence_ratio={self.ln_evidence_ratio:.2f})"
        )


@stored
@dataclass(frozen=True)
class Dropped:
    """A peak of the filtered map that did not become a candidate.

    Attributes
    ----------
    lon_deg, lat_deg : float
        Its Galactic longitude and latitude.
    size_deg : float
        Its angular size.
    significance : float
        Its signed signal-to-noise ratio.
    reason : {"masked", "outside the prior", "unconfirmed", "duplicate"}
        The mask or a marginalised template hides too much of it; its sizes lie outside the prior;
        the map of `confirm_with` does not show it; or it is the same feature as a candidate.
    """

    lon_deg: float
    lat_deg: float
    size_deg: float
    significance: float
    reason: Reason
