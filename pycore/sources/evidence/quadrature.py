"""The integral over centre and size, by Gauss–Kronrod panels that are halved along each axis where the error lies."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError, InputError
from pycore.sources.evidence.likelihood import BandLikelihood, Grid
from pycore.sources.evidence.posterior import CandidatePosterior
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.limits import Limits

# The 7-point Kronrod rule, and the weights of the 3-point Gauss rule within it.
_HALF_NODES = np.array([0.4342437493468026, 0.7745966692414834, 0.9604912687080203])
_HALF_WEIGHTS = np.array([0.4013974147759622, 0.2684880898683334, 0.1046562260264673])
NODES = np.concatenate([-_HALF_NODES[::-1], [0.0], _HALF_NODES])
WEIGHTS = np.concatenate([_HALF_WEIGHTS[::-1], [0.4509165386584741], _HALF_WEIGHTS])
GAUSS_WEIGHTS = np.array([0, 5, 0, 8, 0, 5, 0]) / 9
MAX_NODES = 6_000_000


def first_edges(band: Limits) -> list[Real]:
    """Panels that put nodes a twelfth of the size apart in size and a sixth in position, so no peak goes unseen."""
    ln_range, radius = (
        np.log(band.size_max_deg / band.size_min_deg),
        band.radius_deg / band.size_min_deg,
    )
    counts = np.ceil(
        np.array([12 * ln_range, 6 * radius, 12 * np.pi * radius]) / NODES.size
    ).astype(int)
    if 4 * counts.prod() * NODES.size**3 > MAX_NODES:
        raise InputError(
            f"a radius of {band.radius_deg:g} deg is too wide for sizes down to {band.size_min_deg:g} deg: "
            "split the candidate"
        )
    return [
        np.geomspace(band.size_min_deg, band.size_max_deg, counts[0] + 1),
        np.linspace(0, np.radians(band.radius_deg), counts[1] + 1),
        np.linspace(0, 2 * np.pi, max(counts[2], 3) + 1),
    ]


class _Mesh:
    def __init__(self, band: BandLikelihood, edges: list[Real]) -> None:
        self.band, self.edges = band, edges
        halves = [np.diff(axis)[:, None] / 2 for axis in edges]
        self.grid = Grid(
            *(
                (a[:-1, None] + half * (NODES + 1)).ravel()
                for a, half in zip(edges, halves, strict=True)
            )
        )
        if np.prod([axis.size for axis in self.grid]) > MAX_NODES:
            raise ConvergenceError(
                f"the integral over {band.limits} did not converge in {MAX_NODES} nodes"
            )
        size, radius, azimuth = (np.log(half * WEIGHTS).ravel() for half in halves)
        size += band.model.ln_size_density(self.grid.sizes_deg)
        radius += np.log(np.sin(self.grid.radii))
        self.q, self.information = band(self.grid)
        self.ln_ratio = ln_mean_ratio(band.model, self.q, self.information)
        self.ln_mass = self.ln_ratio + size[:, None, None] + radius[:, None] + azimuth
        self.ln_total = logsumexp(self.ln_mass)

    def panel_errors(self, ln_evidence: float) -> list[Real]:
        """For each axis, each panel's Gauss sum less its Kronrod sum, as a share of the evidence."""
        mass = np.exp(self.ln_mass - ln_evidence)
        marginals = mass.sum(axis=(1, 2)), mass.sum(axis=(0, 2)), mass.sum(axis=(0, 1))
        return [
            np.abs(marginal.reshape(-1, NODES.size) @ (GAUSS_WEIGHTS / WEIGHTS - 1))
            for marginal in marginals
        ]

    def refined(self, errors: list[Real], threshold: float) -> "_Mesh":
        middles = [
            ((a[1:] + a[:-1]) / 2)[error >= threshold]
            for a, error in zip(self.edges, errors, strict=True)
        ]
        if not any(middle.size for middle in middles):
            return self
        return _Mesh(
            self.band, [np.union1d(*pair) for pair in zip(self.edges, middles, strict=True)]
        )

    def points(self) -> Real:
        return np.stack(np.meshgrid(*self.grid, indexing="ij"), axis=-1)


def integrate(bands: Sequence[BandLikelihood], *, tolerance: float) -> CandidatePosterior:
    """The error is that of the Gauss rule, while the value is the Kronrod rule's, so it errs on the safe side."""
    meshes = [_Mesh(band, first_edges(band.limits)) for band in bands]
    while True:
        ln_evidence = float(logsumexp([mesh.ln_total for mesh in meshes]))
        if not np.isfinite(ln_evidence):
            raise ConvergenceError(f"the integrand over {bands[0].limits} is zero or not finite")
        errors = [mesh.panel_errors(ln_evidence) for mesh in meshes]
        every_error = np.concatenate([axis for mesh_errors in errors for axis in mesh_errors])
        if every_error.sum() <= tolerance:
            break
        meshes = [
            mesh.refined(error, every_error.max() / 8)
            for mesh, error in zip(meshes, errors, strict=True)
        ]

    def joined(arrays: list[Real]) -> Real:
        return np.concatenate([array.reshape(-1, *array.shape[3:]) for array in arrays])

    return CandidatePosterior(
        points=joined([mesh.points() for mesh in meshes]),
        q=joined([mesh.q for mesh in meshes]),
        information=joined([mesh.information for mesh in meshes]),
        ln_ratio=joined([mesh.ln_ratio for mesh in meshes]),
        weights=np.exp(joined([mesh.ln_mass for mesh in meshes]) - ln_evidence),
        ln_evidence=ln_evidence,
        error=float(every_error.sum()),
    )
