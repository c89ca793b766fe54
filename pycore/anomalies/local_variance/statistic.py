"""The local-variance dipole, at the chosen radius and in a scan of radii."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pycore.anomalies.local_variance import resolution
from pycore.anomalies.local_variance.discs import LEAST_KEPT, Discs, KeptModes
from pycore.anomalies.measure import Measure
from pycore.anomalies.skies import BulkSkies
from pycore.arrays import Flags, Floats, Real
from pycore.contract import Description, ScanPoint, SkyView
from pycore.runtime import ranks
from pycore.sky.geometry import frame_rotation, pixel_directions, to_galactic
from pycore.sky.instrument import Instrument
from pycore.sky.marginalised import LOW_MODES, marginalised_modes
from pycore.sky.workspace import shared_pieces, workspace_of

NAME = "local_variance_dipole"
SCAN = f"{NAME}_scan"
# The discs lie about the Galactic pixels of this Nside, whatever the map's frame.
CENTRES_NSIDE = 16
CENTRES = pixel_directions(CENTRES_NSIDE, np.arange(12 * CENTRES_NSIDE**2))
# Wide discs cost the most, and those of nearly one size tell nearly the same.
SCANNED_RADII_DEG = (4.0, 6.0, 8.0, 10.0, 12.0, 16.0, 20.0)
# The error of their mean moves the dipole by a 32nd of its scatter on null skies.
REFERENCE_SKIES = 1024
SKIES_IN_TASK = 128
# The kept centres must have this rms spread along every axis. A cap of a sixth of the sky has it,
# and its dipole is six times less sure than that of as many discs all over the sky.
LEAST_SPREAD = 0.1


class LocalVariance(Measure):
    """The length of the dipole in (v − ⟨v⟩)/⟨v⟩, where v is the variance in a disc.

    Every MPI rank makes it. If the map does not allow it, it has no descriptions.

    Parameters
    ----------
    instrument : Instrument
        The map's. A finer one than Nside 128 is averaged to that.
    seed : int
        The run's, for the null skies that give ⟨v⟩ and the weights.
    radius_deg : float
        That of the discs.
    scans : bool
        Whether other radii are tried too.
    """

    def __init__(
        self, instrument: Instrument, seed: int, *, radius_deg: float = 8.0, scans: bool = True
    ) -> None:
        workspace = workspace_of(instrument)
        if instrument.nside > resolution.NSIDE:
            workspace = workspace.coarser(resolution.NSIDE)
        self.instrument = self.fixed_by = workspace.instrument
        self.descriptions = ()
        self.skipped = {}

        self._chosen = _discs(self.instrument, [radius_deg])
        if reason := _why_skipped(self.instrument, radius_deg, self._chosen.is_kept):
            self.skipped[NAME] = reason
            return

        radii, self._all = [radius_deg], self._chosen
        if scans:
            radii, self._all = _scanned_discs(self.instrument, radius_deg)
        scanned = sorted(radii) if len(radii) > 1 else []
        # The place in `radii` of each description's radius.
        self._places = [0, *map(radii.index, scanned)]

        self._modes = KeptModes(self.instrument.mask)
        is_sharp = resolution.needs_smoothing(self.instrument)
        self._smoother = resolution.Smoother(self.instrument, self._modes) if is_sharp else None

        is_kept = self._all.is_kept.reshape(len(radii), -1)
        self._splits = np.cumsum(is_kept.sum(axis=1))[:-1]
        moments = np.split(self._null_moments(seed, radii), self._splits, axis=1)
        self._chosen_means = moments[0][0]
        by_radius = zip(is_kept, moments, strict=True)
        self._fits = [_fit_matrix(CENTRES[kept], *each) for kept, each in by_radius]
        self.descriptions = self._described(radius_deg, scanned)

    def measure_maps(self, maps: Floats, *, scans: bool = True) -> Real:
        return np.linalg.norm(self._fitted(maps, scans)[..., 1:], axis=-1)

    def directions(self, pixels: Real) -> dict[str, tuple[float, float]]:
        """Where the variance is highest."""
        return {NAME: to_galactic(self._fitted(pixels[None], scans=False)[0, 0, 1:])}

    def details(self, pixels: Real, null_maps: Floats) -> dict[str, Any]:
        """The map's (v − ⟨v⟩)/⟨v⟩, as a RING map of the centres that is NaN for dropped discs."""
        excess = np.full(len(CENTRES), np.nan)
        [variances] = self._variances(pixels[None], self._chosen)
        excess[self._chosen.is_kept] = variances / self._chosen_means - 1
        return {"local_variance": {"excess": excess, "frame": "galactic"}}

    def reduce_block(self, skies: Sequence[SkyView]) -> Real:
        maps = np.array([sky.pixels_at(self.instrument) for sky in skies])
        return self._fitted(maps, scans=True).reshape(len(skies), -1)

    def values_among(self, reduced: Real, mean_of_others: Callable[[Real], Real]) -> Real:
        """The fit is linear, so the monopole and dipole of their ⟨v⟩ are the mean of theirs."""
        fitted = reduced.reshape(len(reduced), -1, LOW_MODES)
        usual = mean_of_others(reduced).reshape(fitted.shape)
        return np.linalg.norm((fitted - usual)[..., 1:], axis=-1) / usual[..., 0]

    def _variances(self, maps: Floats, discs: Discs) -> Floats:
        return discs.variances(self._smoother(maps) if self._smoother else maps, self._modes)

    def _fitted(self, maps: Floats, scans: bool) -> Real:
        """[sky, description, mode]: the monopole of v/⟨v⟩, and its dipole's Galactic components."""
        variances = self._variances(maps, self._all if scans else self._chosen)
        parts = np.split(variances, self._splits, axis=1) if scans else [variances]
        # Unlike a product of matrices, this adds in one order whatever the number of skies.
        fitted = [
            np.einsum("kd,sd->sk", fit.astype(part.dtype), part)
            for fit, part in zip(self._fits, parts, strict=False)
        ]
        return np.stack(fitted, axis=1, dtype=float)[:, self._places if scans else [0]]

    def _null_moments(self, seed: int, radii_deg: list[float]) -> Real:
        """[2, kept disc]: ⟨v⟩ in µK², and ⟨v²⟩."""
        skies = BulkSkies(self.instrument, seed, "local variance", finest_scales=False)

        def sums(numbers: range) -> Real:
            blocks = (self._variances(maps, self._all) for maps in skies.blocks(numbers))
            moments = [[each.sum(axis=0), np.square(each).sum(axis=0)] for each in blocks]
            return np.sum(moments, axis=0, dtype=float)

        pieces = shared_pieces(
            self.instrument,
            sums,
            ranks.batches(range(REFERENCE_SKIES), SKIES_IN_TASK),
            name="local-variance",
            depends_on={"seed": seed, "radii": radii_deg},
            label="Batches of null skies for the mean local variance",
        )
        return np.sum(pieces, axis=0) / REFERENCE_SKIES

    def _described(self, radius_deg: float, scanned: list[float]) -> tuple[Description, ...]:
        def description(name: str, radius: float, scan: ScanPoint | None) -> Description:
            method = (
                "The length of the dipole fitted to (v − ⟨v⟩)/⟨v⟩, where v is the variance in "
                f"discs of radius {radius:g}° with over {LEAST_KEPT:.0%} kept, and ⟨v⟩ its mean on "
                f"null skies. {resolution.resolution_sentence(self.instrument)}"
            )
            title = "a dipole in the variance"
            return Description(name, "anomalies", title, "A_LV", method, (), scan=scan)

        title = "a dipole in the variance of discs of any radius"
        points = [
            description(f"{SCAN}_{each:.15g}", each, ScanPoint(SCAN, title, "radius (deg)", each))
            for each in scanned
        ]
        return description(NAME, radius_deg, None), *points


def why_skipped(instrument: Instrument, radius_deg: float) -> str | None:
    """A sentence, if maps of at most Nside 128 do not allow the statistic. It takes little work."""
    return _why_skipped(instrument, radius_deg, _discs(instrument, [radius_deg]).is_kept)


def _why_skipped(instrument: Instrument, radius_deg: float, is_kept: Flags) -> str | None:
    if unresolved := resolution.why_unresolved(instrument, radius_deg):
        return unresolved
    centres = CENTRES[is_kept]
    if len(centres) > LOW_MODES and np.linalg.eigvalsh(np.cov(centres.T))[0] >= LEAST_SPREAD**2:
        return None
    return (
        f"The mask leaves {len(centres)} of the {len(CENTRES)} discs of {radius_deg:g}°, which "
        "span too little of the sky to fix a dipole."
    )


def _discs(instrument: Instrument, radii_deg: Sequence[float]) -> Discs:
    """About all the centres, for one radius after another."""
    centres = CENTRES @ frame_rotation("galactic", instrument.frame).T
    radii = np.repeat(np.radians(radii_deg), len(centres))
    return Discs(instrument.mask, np.tile(centres, (len(radii_deg), 1)), radii)


def _scanned_discs(instrument: Instrument, chosen_deg: float) -> tuple[list[float], Discs]:
    """The radii that the map allows, of which the chosen one comes first, and their discs."""
    radii = [chosen_deg, *(each for each in SCANNED_RADII_DEG if each != chosen_deg)]
    discs = _discs(instrument, radii)
    by_radius = zip(radii, discs.is_kept.reshape(len(radii), -1), strict=True)
    allowed = [radius for radius, kept in by_radius if not _why_skipped(instrument, radius, kept)]
    return allowed, discs if allowed == radii else _discs(instrument, allowed)


def _fit_matrix(centres: Real, means: Real, mean_squares: Real) -> Real:
    """[mode, disc]: from v to the monopole and dipole of v/⟨v⟩, by inverse-variance weights."""
    modes = marginalised_modes(centres)
    weighted = modes / (mean_squares / means**2 - 1)
    return np.ascontiguousarray(np.linalg.solve(weighted @ modes.T, weighted) / means)
