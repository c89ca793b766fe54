"""The evidence for one source at every centre and size (after Osborne, Senatore and Smith 2013)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pycore.arrays import Complex, Floats, Indices, Real, Single
from pycore.errors import InputError
from pycore.sky import harmonics
from pycore.sky.convolution import convolve_to_maps, convolve_to_own_nsides
from pycore.sky.geometry import pixel_directions
from pycore.sky.instrument import Instrument
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sources.grid.filters import Filters
from pycore.sources.grid.ratio_table import RatioTable
from pycore.sources.grid.shares import GRID_LMAX, ShareMaps, for_fine_sky, measure_shares
from pycore.sources.grid.spacing import RESOLVED_SIGNIFICANCE, space_nodes
from pycore.sources.model.models import SourceModel
from pycore.sources.resolutions import Resolutions


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """The nodes of one size, which are the pixels of a map.

    Attributes
    ----------
    prior_mass : float
        The prior probability of the sizes that it stands for.
    cell_volume : float
        Of one node, in the distance between unit templates, cubed.
    unit_root : float
        √F at unit amplitude, with no mask and typical noise, and with any noise floor allowed for.
    inverse_roots : ndarray
        [pixel]: 1/√(share of F).
    mask_gains : ndarray
        [pixel], as in `ShareMaps`.
    rows : ndarray
        [pixel]: the row of the `RatioTable`.
    """

    nside: int
    prior_mass: float
    cell_volume: float
    unit_root: float
    inverse_roots: Single
    mask_gains: Single
    rows: NDArray[np.uint16]

    @cached_property
    def scales(self) -> Single:
        """[pixel]: what turns the q of a unit window into a significance."""
        return self.inverse_roots * self.mask_gains

    @cached_property
    def ln_node_mass(self) -> float:
        """ln of one node's prior probability."""
        with np.errstate(divide="ignore"):
            return float(np.log(self.prior_mass / self.rows.size))

    def roots(self, pixels: Indices) -> Real:
        """√F at unit amplitude in these pixels, with any noise floor allowed for."""
        return self.unit_root * self.mask_gains[pixels].astype(float) / self.inverse_roots[pixels]


class Slice(NamedTuple):
    """A sky on one layer. The nodes' parts of the Bayes factor are exp(ln_factor) × ratios."""

    number: int
    significance: Floats
    ratios: Floats
    ln_factor: float

    def ln_sum(self) -> float:
        """ln of the layer's part of the Bayes factor."""
        with np.errstate(divide="ignore"):
            return self.ln_factor + float(np.log(self.ratios.sum(), dtype=float))


@dataclass(frozen=True, eq=False, kw_only=True)
class EvidenceGrid(Filters):
    """A model's nodes, with all that does not depend on the sky. Each size has one layer."""

    size_edges_deg: Real
    layers: Sequence[Layer]
    shares: ShareMaps
    table: RatioTable

    def nside_of(self, index: int) -> int:
        return self.layers[index].nside

    def shares_at(self, index: int, pixels: Indices) -> Single:
        return self.layers[index].inverse_roots[pixels] ** -2.0

    def slices(self, filtered: Complex) -> Iterator[Slice]:
        """A sky on each layer in turn, from `InverseCovariance.filter`."""
        for number, q in self.convolved(filtered, self.gains[:, None] * self.windows):
            yield self._slice(number, q)

    def convolved(self, filtered: Complex, windows: Real) -> Iterator[tuple[int, Floats]]:
        """Each layer's number, and q on its nodes for its row of the windows [layer, ℓ].

        The order is always the same.
        """
        nsides = np.array([layer.nside for layer in self.layers])
        return convolve_to_own_nsides(harmonics.truncate(filtered, self.lmax), windows, nsides)

    def ln_bayes_factor(self, filtered: Complex) -> float:
        """Of one source anywhere over none."""
        return float(self.ln_bayes_factors(filtered[None])[0])

    def ln_bayes_factors(self, filtered: Complex) -> Real:
        """`ln_bayes_factor` of each of the skies [sky, coefficient], which share each transform."""
        alms = harmonics.truncate(filtered, self.lmax).astype(np.complex64)
        ln_sums = []
        for number, window in enumerate(self.gains[:, None] * self.windows):
            maps = convolve_to_maps(alms, window, self.nside_of(number))
            ln_sums.append([self._slice(number, q).ln_sum() for q in maps])
        return np.logaddexp.reduce(ln_sums)

    def _slice(self, number: int, q: Floats) -> Slice:
        """It overwrites q."""
        layer = self.layers[number]
        significance = np.multiply(q, layer.scales, out=q)
        ratios, ln_factor = self.table.ratios(significance, layer.rows)
        return Slice(number, significance, ratios, ln_factor + layer.ln_node_mass)


def aliasing_error(squares: Real) -> Real:
    """The relative rms error of the grid's sum over a Gaussian peak, given q²/F at its top."""
    return np.sqrt(6) * np.exp(-(np.pi**2) / 2 * RESOLVED_SIGNIFICANCE**2 / np.maximum(squares, 1))


def require_one_profile(models: Sequence[SourceModel], asker: str) -> None:
    """Refuse a model with an edge, in the name of what needs its grid."""
    for model in models:
        if model.edge_profile is not None:
            raise InputError(
                f"{asker} cannot take the {model.name}'s edge: a step's peaks are too narrow for "
                "its grid"
            )


def build_grids(
    inverse: InverseCovariance, models: Sequence[SourceModel], *, skies: int, seed: int
) -> list[EvidenceGrid]:
    """The grids on which the evidence is summed over the whole sky. Every MPI rank calls it.

    They depend on the instrument alone, so one set serves any number of its skies.

    Parameters
    ----------
    inverse : InverseCovariance
        C⁻¹, as `Resolutions.coarse_inverse` gives it.
    models : sequence of SourceModel
        None may have an edge profile.
    skies : int
        The number of null skies that measure F. Where the mask leaves a share s of F, its relative
        error is about 2(1 − s)/√skies.
    seed : int
        Of those skies.

    Returns
    -------
    list of EvidenceGrid
        One for each model, to pass to `take_census`.

    Raises
    ------
    InputError
        If a model has an edge profile.
    """
    require_one_profile(models, "build_grids")
    shares = measure_shares(inverse, models, skies=skies, seed=seed)
    return [lay_out(inverse.instrument, *each) for each in zip(models, shares, strict=True)]


@dataclass
class SearchGrids:
    """The shares of F and the grids of one search, each made when it is first needed.

    So one set of null skies serves the filters and the grids. Every MPI rank must ask at once.
    """

    inverse: InverseCovariance
    models: Sequence[SourceModel]
    skies: int
    seed: int

    @cached_property
    def shares(self) -> dict[str, ShareMaps]:
        """By each model's name."""
        maps = measure_shares(self.inverse, self.models, skies=self.skies, seed=self.seed)
        return {model.name: each for model, each in zip(self.models, maps, strict=True)}

    def suit_fine_sky(self, sky: Resolutions) -> bool:
        """Change the shares by `for_fine_sky`, and say if any did. Call it before `by_name`."""
        is_changed = False
        for model in self.models:
            coarse = self.shares[model.name]
            self.shares[model.name] = for_fine_sky(sky, model, coarse)
            is_changed |= self.shares[model.name] is not coarse
        return is_changed

    @cached_property
    def by_name(self) -> dict[str, EvidenceGrid]:
        """The grids of the models that have no edge."""
        return {
            model.name: lay_out(self.inverse.instrument, model, self.shares[model.name])
            for model in self.models
            if model.edge_profile is None
        }


def lay_out(
    instrument: Instrument,
    model: SourceModel,
    shares: ShareMaps,
    resolved_significance: float = RESOLVED_SIGNIFICANCE,
) -> EvidenceGrid:
    """A model's grid, with F at each node from the maps of its share."""
    spacing = space_nodes(instrument, model, min(instrument.lmax, GRID_LMAX), resolved_significance)
    table = RatioTable(model, spacing.roots.max() * np.sqrt(shares.ceilings.max()))

    layers = {}
    for nside in np.unique(spacing.nsides).tolist():
        numbers = np.flatnonzero(spacing.nsides == nside)
        centres = pixel_directions(nside, np.arange(12 * nside**2))
        share_roots = np.sqrt(shares.at(spacing.sizes_deg[numbers], centres))
        mask_gains = shares.mask_gains(spacing.sizes_deg[numbers], centres)
        for number, share_root, mask_gain in zip(numbers, share_roots, mask_gains, strict=True):
            layers[number] = Layer(
                nside=nside,
                prior_mass=spacing.prior_masses[number],
                cell_volume=spacing.cell_volumes[number],
                unit_root=spacing.roots[number],
                inverse_roots=1 / share_root,
                mask_gains=mask_gain,
                rows=table.rows(spacing.roots[number] * share_root * mask_gain),
            )

    return EvidenceGrid(
        model=model,
        instrument=instrument,
        sizes_deg=spacing.sizes_deg,
        windows=spacing.windows,
        foregrounds=shares.foregrounds,
        size_edges_deg=spacing.size_edges_deg,
        layers=[layers[number] for number in sorted(layers)],
        shares=shares,
        table=table,
    )
