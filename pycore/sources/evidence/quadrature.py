"""The integral over centre and size, by Gauss–Kronrod panels that are halved where they err."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from pycore.arrays import Real
from pycore.errors import ConvergenceError, InputError
from pycore.sources.evidence.band_likelihood import BandLikelihood, PolarGrid
from pycore.sources.evidence.posterior import CandidatePosterior, Marginal
from pycore.sources.model.amplitude import ln_mean_ratio
from pycore.sources.model.limits import Limits

# The 7-point Kronrod rule, and the weights of the 3-point Gauss rule within it.
_HALF_NODES = np.array([0.4342437493468026, 0.7745966692414834, 0.9604912687080203])
_HALF_WEIGHTS = np.array([0.4013974147759622, 0.2684880898683334, 0.1046562260264673])
NODES = np.concatenate([-_HALF_NODES[::-1], [0.0], _HALF_NODES])
WEIGHTS = np.concatenate([_HALF_WEIGHTS[::-1], [0.4509165386584741], _HALF_WEIGHTS])
GAUSS_WEIGHTS = np.array([0, 5, 0, 8, 0, 5, 0]) / 9

MAX_NODES = 6_000_000
# A sharp edge on a fine map can use up the nodes. The error is then reported, if it is under this.
LARGEST_ERROR = 0.5
# The first mesh must be able to grow by this factor.
ROOM_TO_REFINE = 4
# The first mesh has so many nodes in each size's length, so that no peak goes unseen.
NODES_ALONG_SIZE = 12
NODES_ALONG_SKY = 6
FEWEST_AZIMUTH_PANELS = 3
# A panel is halved if its error is within this factor of the worst.
REFINED_ERROR_RATIO = 8
# The nodes lie too far apart for quantiles, so a panel's mass is shared among so many equal cells,
CELLS_PER_PANEL = 24
# by the polynomial through its nodes: [cell, node], for each node's own mass.
_CELL_MIDDLES = (2 * np.arange(CELLS_PER_PANEL) + 1) / CELLS_PER_PANEL - 1
_LAGRANGE = np.vander(_CELL_MIDDLES, NODES.size) @ np.linalg.inv(np.vander(NODES))
_TO_CELLS = _LAGRANGE * (2 / CELLS_PER_PANEL) / WEIGHTS
# A cell with less of the posterior is left out.
NEGLIGIBLE_MASS = 1e-9


def first_edges(band: Limits) -> list[Real]:
    """The first panels' edges in size, radius and azimuth, or InputError if they are too many."""
    ln_range = np.log(band.size_max_deg / band.size_min_deg)
    radius = band.radius_deg / band.size_min_deg
    nodes = np.array(
        [
            NODES_ALONG_SIZE * ln_range,
            NODES_ALONG_SKY * radius,
            NODES_ALONG_SKY * 2 * np.pi * radius,
        ]
    )
    panels = np.ceil(nodes / NODES.size).astype(int)
    if ROOM_TO_REFINE * panels.prod() * NODES.size**3 > MAX_NODES:
        raise InputError(
            f"a radius of {band.radius_deg:g} deg is too wide for sizes down to "
            f"{band.size_min_deg:g} deg: split the candidate"
        )

    sizes, radii, azimuths = panels
    return [
        np.geomspace(band.size_min_deg, band.size_max_deg, sizes + 1),
        np.linspace(0, np.radians(band.radius_deg), radii + 1),
        np.linspace(0, 2 * np.pi, max(azimuths, FEWEST_AZIMUTH_PANELS) + 1),
    ]


class _TooManyNodes(Exception):
    pass


class _Mesh:
    """One band's integrand on a product of panels. Arrays start [size, radius, azimuth]."""

    def __init__(self, band: BandLikelihood, edges: list[Real]) -> None:
        self._band = band
        self._edges = edges
        half_widths = [np.diff(axis)[:, None] / 2 for axis in edges]
        nodes = [_within_panels(axis, NODES) for axis in edges]
        if np.prod([axis.size for axis in nodes]) > MAX_NODES:
            raise _TooManyNodes
        self._grid = PolarGrid(*nodes)

        # Each axis' weights, with the prior.
        ln_size, ln_radius, ln_azimuth = (np.log(half * WEIGHTS).ravel() for half in half_widths)
        ln_size += band.model.ln_size_density(self._grid.sizes_deg)
        ln_radius += np.log(np.sin(self._grid.radii))

        self.q, self.information = band(self._grid)
        self.ln_ratio = ln_mean_ratio(band.model, self.q, self.information)
        self.ln_mass = self.ln_ratio + ln_size[:, None, None] + ln_radius[:, None] + ln_azimuth
        self.ln_total = logsumexp(self.ln_mass)

    def panel_errors(self, ln_evidence: float) -> list[Real]:
        """For each axis, each panel's Gauss sum less its Kronrod sum, over the evidence."""
        mass = np.exp(self.ln_mass - ln_evidence)
        marginals = [mass.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
        difference = GAUSS_WEIGHTS / WEIGHTS - 1
        return [np.abs(marginal.reshape(-1, NODES.size) @ difference) for marginal in marginals]

    def refined(self, errors: list[Real], threshold: float) -> "_Mesh":
        """With the panels halved whose error reaches the threshold."""
        middles = [
            ((axis[1:] + axis[:-1]) / 2)[error >= threshold]
            for axis, error in zip(self._edges, errors, strict=True)
        ]
        if not any(middle.size for middle in middles):
            return self
        edges = [np.union1d(*pair) for pair in zip(self._edges, middles, strict=True)]
        return _Mesh(self._band, edges)

    def points(self) -> Real:
        return self._grid.points()

    def marginals(self, ln_evidence: float) -> tuple[Marginal, Marginal]:
        """This band's part of the posterior of the size, and of the centre, on cells."""
        mass = np.exp(self.ln_mass - ln_evidence)
        sizes, radii, azimuths = (_within_panels(axis, _CELL_MIDDLES) for axis in self._edges)
        by_size = _in_cells(mass.sum(axis=(1, 2)))
        by_centre = _in_cells(_in_cells(mass.sum(axis=0).T).T)
        rings, spokes = np.nonzero(by_centre > NEGLIGIBLE_MASS)
        centres = np.column_stack([radii[rings], azimuths[spokes]])
        return Marginal(sizes, np.maximum(by_size, 0)), Marginal(centres, by_centre[rings, spokes])


def _within_panels(edges: Real, places: Real) -> Real:
    """The same places, from −1 to 1, in each panel in turn."""
    return (edges[:-1, None] + np.diff(edges)[:, None] / 2 * (places + 1)).ravel()


def _in_cells(masses: Real) -> Real:
    """[..., cell] from [..., node]."""
    by_panel = masses.reshape(-1, NODES.size)
    return np.einsum("pn,cn->pc", by_panel, _TO_CELLS).reshape(*masses.shape[:-1], -1)


def _whole(parts: Sequence[Marginal]) -> Marginal:
    values, weights = map(np.concatenate, zip(*parts, strict=True))
    return Marginal(values, weights / weights.sum())


def integrate(bands: Sequence[BandLikelihood], *, tolerance: float) -> CandidatePosterior:
    """The posterior, with an error in ln evidence under the tolerance while there are nodes left.

    The error is the Gauss rule's and the value the Kronrod rule's, so it errs on the safe side.
    """
    meshes = [_Mesh(band, first_edges(band.limits)) for band in bands]
    while True:
        ln_evidence = float(logsumexp([mesh.ln_total for mesh in meshes]))
        if not np.isfinite(ln_evidence):
            raise ConvergenceError(f"the integrand over {bands[0].limits} is zero or not finite")

        errors = [mesh.panel_errors(ln_evidence) for mesh in meshes]
        every_error = np.concatenate([axis for mesh_errors in errors for axis in mesh_errors])
        if every_error.sum() <= tolerance:
            break
        threshold = every_error.max() / REFINED_ERROR_RATIO
        try:
            pairs = zip(meshes, errors, strict=True)
            meshes = [mesh.refined(own, threshold) for mesh, own in pairs]
        except _TooManyNodes:
            if every_error.sum() <= max(tolerance, LARGEST_ERROR):
                break
            raise _too_fine(bands[0].limits, float(every_error.sum())) from None

    def joined(arrays: list[Real]) -> Real:
        return np.concatenate([array.reshape(-1, *array.shape[3:]) for array in arrays])

    sizes, centres = zip(*(mesh.marginals(ln_evidence) for mesh in meshes), strict=True)
    return CandidatePosterior(
        points=joined([mesh.points() for mesh in meshes]),
        q=joined([mesh.q for mesh in meshes]),
        information=joined([mesh.information for mesh in meshes]),
        ln_ratio=joined([mesh.ln_ratio for mesh in meshes]),
        weights=np.exp(joined([mesh.ln_mass for mesh in meshes]) - ln_evidence),
        sizes=_whole(sizes),
        centres=_whole(centres),
        ln_evidence=ln_evidence,
        error=float(every_error.sum()),
    )


def _too_fine(limits: Limits, error: float) -> ConvergenceError:
    return ConvergenceError(
        f"the likelihood within {limits.radius_deg:.1f} deg of ({limits.lon_deg:.1f}, "
        f"{limits.lat_deg:.1f}) has too fine a structure to integrate: after {MAX_NODES} nodes the "
        f"error of its logarithm is {error:.2g}. Use a map of lower resolution, or "
        "list the candidate with narrower limits"
    )
