"""One candidate's evidence, beside the recipe of Feeney et al. 2013. It needs MultiNest."""

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.inference.multinest import require_multinest
from pycore.sky.geometry import offset
from pycore.sky.radial_table import radial_table
from pycore.sources import Candidate, Limits, SearchSettings, Source, bubble, plant, search
from pycore.sources.evidence.band_likelihood import PolarPoint
from pycore.sources.evidence.nested_sampling import sample
from pycore.sources.model.templates import template_windows
from pycore.sources.paper.degraded_patch import choose_pixels, make_patch
from pycore.sources.resolutions import FilteredSky, Resolutions

from .skies import unshared
from .timing import Figures, best_seconds

NSIDE = 128
MODEL = bubble()
SOURCE = Source(MODEL, lon_deg=45, lat_deg=45, size_deg=7, amplitude=8e-5)
LIMITS = Limits(lon_deg=45, lat_deg=45, radius_deg=2.25, size_min_deg=5, size_max_deg=9)
ON_PATCH = SearchSettings(method="paper", patch_radius_deg=16)
TABLE_SIZES = 81
ROUNDS = 3
ALLOWED_SIGMAS = 4


class _Recipe:
    """A patch's Cholesky factor, then MultiNest with a triangular solve for each call.

    Its templates cost next to nothing: they blend tables that are made beforehand.
    """

    def __init__(self, observation: pycore.Observation) -> None:
        sky = Resolutions(observation)
        self._filtered = FilteredSky.of(sky.observation, sky.inverse)
        self._sizes = np.linspace(LIMITS.size_min_deg, LIMITS.size_max_deg, TABLE_SIZES)
        windows = template_windows(MODEL, self._sizes, sky.lmax)[:, 0] * observation.transfer
        self._tables = np.array([radial_table(window) for window in windows])
        self._rng = np.random.default_rng(0)
        self.ln_evidence_ratio = np.nan
        self.error = np.nan

    def run(self) -> None:
        """Set `ln_evidence_ratio` and `error`."""
        observation = self._filtered.observation
        centre = LIMITS.centre(observation.frame)
        radius_deg = ON_PATCH.patch_radius_deg
        assert radius_deg is not None
        nside, pixels = choose_pixels(observation, centre, radius_deg, ON_PATCH.patch_bytes)
        degraded = make_patch(observation, self._filtered.alm, nside, pixels)
        patch = degraded.patch
        data = patch.whiten(np.array([degraded.data]))[0]
        row = np.empty((1, pixels.size))

        def q_and_information(point: PolarPoint) -> tuple[Real, Real]:
            direction = offset(centre, [point.radius], [point.azimuth])
            patch.fill_templates(self._table_at(point.size_deg), direction, row)
            template = patch.whiten(row)
            return template @ data, template @ template.T

        live_points = ON_PATCH.live_points
        posterior = sample(MODEL, LIMITS, q_and_information, live_points=live_points, rng=self._rng)
        self.ln_evidence_ratio = posterior.ln_evidence - np.log(4 * np.pi)
        self.error = posterior.error

    def _table_at(self, size_deg: float) -> Real:
        place = np.interp(size_deg, self._sizes, np.arange(TABLE_SIZES))
        below = min(int(place), TABLE_SIZES - 2)
        step = place - below
        return (1 - step) * self._tables[below] + step * self._tables[below + 1]


def _searched(observation: pycore.Observation, settings: SearchSettings) -> Candidate:
    result = search(
        unshared(observation), [MODEL], candidates={MODEL.name: [LIMITS]}, settings=settings
    )
    return result[MODEL.name].candidates[0]


class Evidence:
    """A 7° bubble at Nside 128: the default `search` from the map on, and a 16° patch's recipe."""

    timeout = 1200

    def setup_cache(self) -> Figures:
        require_multinest()
        zeros = np.zeros(12 * NSIDE**2)
        blank = pycore.Observation.from_arrays(zeros, fwhm_arcmin=60, noise_cl_uK2=0.02)
        observation = plant(pycore.simulate(blank, seed=0), [SOURCE])
        recipe = _Recipe(observation)

        times = best_seconds(1, recipe=recipe.run)
        times |= best_seconds(ROUNDS, ours=lambda: _searched(observation, SearchSettings()))

        # A patch leaves out the rest of the sky, so the recipe is checked on that same patch.
        np.testing.assert_allclose(
            _searched(observation, ON_PATCH).ln_evidence_ratio,
            recipe.ln_evidence_ratio,
            atol=ALLOWED_SIGMAS * recipe.error,
        )
        return times

    def track_seconds(self, times: Figures) -> float:
        return times["ours"]

    def track_times_faster_than_the_recipe(self, times: Figures) -> float:
        return times["recipe"] / times["ours"]
