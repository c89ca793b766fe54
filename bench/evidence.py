"""One candidate's evidence, as a script asks for it, beside the paper's recipe. It needs the MultiNest library."""

import numpy as np

import pycore
from pycore.arrays import Real
from pycore.inference.multinest import require_multinest
from pycore.sky.geometry import offset
from pycore.sky.radial_table import radial_table
from pycore.sources import Limits, SearchSettings, Source, bubble, plant, search
from pycore.sources.evidence.candidate import FilteredSky
from pycore.sources.evidence.nested import sample
from pycore.sources.model.templates import template_windows
from pycore.sources.paper.paper_method import PaperMethod
from pycore.sources.resolutions import Resolutions

from .timing import best_seconds


class Evidence:
    """A 7° bubble at Nside 128: `search` with default settings, from the map on; and the recipe on a 16° patch."""

    timeout = 1200

    def setup_cache(self) -> dict[str, float]:
        require_multinest()
        model, limits, settings = bubble(), Limits(45, 45, 2.25, 5, 9), SearchSettings()
        blank = pycore.Observation.from_arrays(
            np.zeros(12 * 128**2), fwhm_arcmin=60, noise_cl_uK2=0.02
        )
        sky = Resolutions(plant(pycore.simulate(blank, seed=0), [Source(model, 45, 45, 7, 8e-5)]))
        filtered, rng, found = (
            FilteredSky.of(sky.inverse),
            np.random.default_rng(0),
            dict[str, float](),
        )

        def by_search() -> None:
            unseen = sky.observation.with_data(
                sky.observation.data
            )  # so that nothing is remembered of it
            search(unseen, [model], candidates={model.name: [limits]})

        # The baseline's templates cost next to nothing: they blend tables that are made beforehand.
        sizes = np.linspace(limits.size_min_deg, limits.size_max_deg, 81)
        windows = template_windows(model, sizes, sky.lmax)[:, 0] * sky.observation.transfer
        tables = np.array([radial_table(window) for window in windows])

        def by_recipe() -> None:
            method = PaperMethod(
                sky, sky.observation, filtered.alm, model, limits, patch_bytes=1e9, radius_deg=16
            )
            patch = method.made.patch
            data, row = (
                patch.whiten(np.array([method.made.data]))[0],
                np.empty((1, len(patch.directions))),
            )

            def statistics(size: float, radius: float, azimuth: float) -> tuple[Real, Real]:
                index, part = divmod(np.interp(size, sizes, np.arange(sizes.size)) * (1 - 1e-12), 1)
                table = (1 - part) * tables[int(index)] + part * tables[int(index) + 1]
                patch.fill_templates(table, offset(method.centre, [radius], [azimuth]), row)
                template = patch.whiten(row)
                return template @ data, template @ template.T

            posterior = sample(model, limits, statistics, live_points=settings.live_points, rng=rng)
            found["recipe"], found["error"] = (
                posterior.ln_evidence - np.log(4 * np.pi),
                posterior.error,
            )

        times = best_seconds(1, recipe=by_recipe) | best_seconds(3, ours=by_search)
        # A patch leaves out the rest of the sky, so the baseline is checked against ours on that same patch.
        on_patch = SearchSettings(method="paper", patch_radius_deg=16)
        same = search(
            sky.observation, [model], candidates={model.name: [limits]}, settings=on_patch
        )[model.name]
        np.testing.assert_allclose(
            same.candidates[0].ln_evidence_ratio, found["recipe"], atol=4 * found["error"]
        )
        return times

    def track_seconds(self, times: dict[str, float]) -> float:
        return times["ours"]

    def track_times_faster_than_the_recipe(self, times: dict[str, float]) -> float:
        return times["recipe"] / times["ours"]
