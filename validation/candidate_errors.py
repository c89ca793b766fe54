"""How often a candidate's 68% errors hold a planted source."""

from dataclasses import replace

import healpy
import numpy as np

import pycore
from pycore.arrays import Real
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.geometry import from_galactic, offset, separation, to_galactic
from pycore.sources import Limits, Source, SourceModel, bubble, plant, search, texture
from pycore.sources.population.densities import quantiles
from validation.page import section, table
from validation.skies import as_stated, blank_sky

SKIES = 400
NSIDE = 16
# Beside the Galactic cut, and under the foreground.
LIMITS = Limits(100, 25, 12, 14, 34)
LARGEST_AMPLITUDE = 3e-4
PRIOR_SIZES = 500
PARAMETERS = ("centre", "size", "amplitude")


def coverage_report() -> str:
    """The section `candidate_errors`."""
    blank = as_stated(_survey())
    rows = []
    for builtin in bubble(), texture():
        model = replace(builtin, amplitude_range=(builtin.amplitude_range[0], LARGEST_AMPLITUDE))
        is_held, is_cut = _trials(blank, model)
        for name, held, cut in zip(PARAMETERS, is_held.T, is_cut.T, strict=True):
            rows.append([model.name, name, _fraction(held), (~cut).sum(), _fraction(held[~cut])])

    return section(
        "Sources: the coverage of a candidate's errors",
        f"Each of {SKIES} skies at Nside {NSIDE} holds one source, drawn from the prior within "
        f"fixed limits beside the mask, with |ΔT/T| up to {LARGEST_AMPLITUDE:g}. The noise is "
        "uneven and partly correlated, and a foreground there is marginalised. The errors should "
        "hold the truth in 0.68 of the skies, also among those where nothing cuts them.",
        table(["model", "parameter", "held", "skies not cut", "held in those"], rows),
    )


def _survey() -> pycore.Observation:
    ell = np.arange(2, 2 * NSIDE)
    directions = np.array(healpy.pix2vec(NSIDE, np.arange(12 * NSIDE**2)))
    return blank_sky(
        NSIDE,
        mask=pycore.galactic_mask(NSIDE, cut_deg=12, holes=12, hole_radius_deg=5),
        fwhm_arcmin=480,
        noise_variance_uK2=25 * pycore.scan_variance(NSIDE, contrast=4),
        noise_spectrum_uK2=np.r_[0, 0, 2000 / (ell * (ell + 1))],
        marginalise={"cloud": np.exp(20 * (LIMITS.centre() @ directions - 1))},
    )


def _draw_source(model: SourceModel, rng: np.random.Generator) -> Source:
    radius = np.arccos(rng.uniform(np.cos(np.radians(LIMITS.radius_deg)), 1))
    centre = offset(LIMITS.centre(), radius, rng.uniform(0, 2 * np.pi))
    sizes = np.linspace(LIMITS.size_min_deg, LIMITS.size_max_deg, PRIOR_SIZES)
    size = float(quantiles(sizes, model.size_prior(sizes), np.array(rng.random())))
    amplitude = rng.choice(model.signs) * rng.uniform(*model.amplitude_range)
    return Source(model, *to_galactic(centre), size, amplitude)


def _trials(blank: pycore.Observation, model: SourceModel) -> Real:
    """[2, sky, parameter]: whether the error holds the truth, and whether it is cut."""

    def trial(index: int) -> list[list[bool]]:
        rng = stream(0, f"planted {model.name}", index)
        truth = _draw_source(model, rng)
        sky = plant(pycore.simulate(blank, seed=int(rng.integers(2**31))), [truth])
        with ranks.each_rank_alone():
            results = search(sky, [model], candidates={model.name: [LIMITS]})
        [found] = results[model.name].candidates
        errors = found.errors
        assert errors is not None

        miss = separation(*(from_galactic(each.lon_deg, each.lat_deg) for each in (found, truth)))
        smallest, largest = errors.size_interval68_deg
        lowest, highest = errors.amplitude_interval68
        is_held = [
            float(np.degrees(miss)) <= errors.position_radius68_deg,
            smallest <= truth.size_deg <= largest,
            lowest <= truth.amplitude <= highest,
        ]
        cuts = errors.position_cut_by, errors.size_cut_by, errors.amplitude_cut_by
        return [is_held, [cut is not None for cut in cuts]]

    trials = ranks.map_tasks(trial, range(SKIES), label=f"Planted {model.name} sources")
    return np.array(trials).swapaxes(0, 1)


def _fraction(is_held: Real) -> str:
    mean = is_held.mean()
    return f"{mean:.3f} ± {np.sqrt(mean * (1 - mean) / is_held.size):.3f}"
