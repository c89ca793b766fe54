"""A candidate's evidence with q and F from one patch (Feeney et al. 2013, section V)."""

from dataclasses import replace

import numpy as np

from pycore.arrays import Real
from pycore.sky import harmonics
from pycore.sources.evidence.band_likelihood import BandLikelihood, ShareSpline, share_nodes
from pycore.sources.evidence.candidate import EvidenceTask, measure, task_likelihood
from pycore.sources.evidence.exact_information import InformationLevels, PointInformation
from pycore.sources.evidence.foreground_loss import CentredForegrounds
from pycore.sources.evidence.likelihood import CandidateLikelihood
from pycore.sources.evidence.patch import Patch, covering_radius_deg, smallest_radius_deg
from pycore.sources.foregrounds import Foregrounds
from pycore.sources.model import floor
from pycore.sources.model.limits import Limits
from pycore.sources.model.templates import isotropic_information, template_windows
from pycore.sources.paper.degraded_patch import DegradedPatch, choose_pixels, make_patch
from pycore.sources.resolutions import Resolutions
from pycore.sources.results import Candidate, PatchShape
from pycore.sources.settings import SearchSettings


def evaluate(
    sky: Resolutions, task: EvidenceTask, settings: SearchSettings, rng: np.random.Generator
) -> Candidate:
    """The candidate as its patch shows it.

    The default method grows the limits. Its ln ρ also shows what the patch's resolution and extent
    lose, which counts in the error.
    """
    default = SearchSettings(tolerance=settings.tolerance)
    corrected = task_likelihood(sky, task, default)
    on_patch = measure(sky, patch_likelihood(sky, task, corrected.limits, settings), settings, rng)
    on_sky = measure(sky, corrected, default, rng)

    loss = on_patch.ln_evidence_ratio - on_sky.ln_evidence_ratio
    error = np.linalg.norm([on_patch.ln_evidence_ratio_error, loss, on_sky.ln_evidence_ratio_error])
    return replace(
        on_patch, ln_evidence_ratio_error=float(error), unmasked_share=on_sky.unmasked_share
    )


def patch_likelihood(
    sky: Resolutions, task: EvidenceTask, limits: Limits, settings: SearchSettings
) -> CandidateLikelihood:
    """q and F within these limits, from a patch of the task's sky."""
    model = task.model
    observation = task.filtered.observation
    centre = limits.centre(observation.frame)
    usual_radius = max(covering_radius_deg(model, limits), smallest_radius_deg(observation))
    radius_deg = min(settings.patch_radius_deg or usual_radius, 180.0)
    nside, pixels = choose_pixels(observation, centre, radius_deg, settings.patch_bytes)
    degraded = make_patch(observation, task.filtered.alm, nside, pixels)
    lmax = min(degraded.patch.transfer.size - 1, sky.lmax)
    marginalised, foregrounds = _with_foregrounds(degraded, lmax)
    weighted = _on_sphere(degraded, marginalised.solve(degraded.data))
    filtered = harmonics.scale(harmonics.synthesise_adjoint(weighted, lmax), marginalised.transfer)
    centred_alm = harmonics.centre_on(filtered, centre)

    def band_likelihood(band: Limits) -> BandLikelihood:
        nodes = share_nodes(band)
        windows = template_windows(model, nodes.sizes_deg, lmax)
        information = degraded.patch.information(windows, nodes.centres(centre))
        isotropic = isotropic_information(windows, degraded.isotropic_weights)
        return BandLikelihood(
            model=model,
            limits=band,
            centred_alm=centred_alm,
            isotropic_weights=degraded.isotropic_weights,
            share=ShareSpline(nodes, information, isotropic[:, None]),
            instrument=observation,
        )

    def exact_on_patch(sizes_deg: Real, directions: Real, accuracy: float) -> PointInformation:
        """The Cholesky factor meets any accuracy."""
        windows = template_windows(model, sizes_deg, lmax)
        information = np.array(
            [
                marginalised.information(own[None], direction[None])[0, 0]
                for own, direction in zip(windows, directions, strict=True)
            ]
        )
        return PointInformation(
            floor.raised_information(floor.gain_matrices(observation, windows), information),
            q_correction=np.broadcast_to(np.eye(len(model.profiles)), information.shape),
            doubt=np.zeros(information.shape),
        )

    bands = [band_likelihood(band) for band in limits.bands()]
    if foregrounds is not None:
        centred = CentredForegrounds(foregrounds, centre, exact_on_patch)
        bands = [centred.marginalised_in(band) for band in bands]

    return CandidateLikelihood(
        model=model,
        limits=limits,
        centre=centre,
        bands=bands,
        patches=(PatchShape(nside, float(radius_deg), pixels.size),),
        information_levels=InformationLevels(exact_on_patch),
    )


def _with_foregrounds(degraded: DegradedPatch, lmax: int) -> tuple[Patch, Foregrounds | None]:
    """The patch with its foregrounds marginalised. It alone tells their amplitudes."""
    if not degraded.foregrounds.size:
        return degraded.patch, None
    patch, weights = degraded.patch.marginalising(degraded.foregrounds)
    return patch, Foregrounds.of(_on_sphere(degraded, weights), patch.transfer[: lmax + 1])


def _on_sphere(degraded: DegradedPatch, values: Real) -> Real:
    """Maps that hold the values [..., pixel] in the patch, and zero elsewhere."""
    maps = np.zeros((*values.shape[:-1], 12 * degraded.nside**2))
    maps[..., degraded.pixels] = values
    return maps
