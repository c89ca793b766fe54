"""Simulation-based calibration of the dipole sampler (Talts et al. 2018)."""

import numpy as np
from scipy.stats import chisquare

from pycore.arrays import Real
from pycore.dipole import DipoleSettings
from pycore.dipole.chain import Problem, stack
from pycore.dipole.field import SkyModel
from pycore.dipole.gibbs import GibbsSampler
from pycore.dipole.modulation import Parameters
from pycore.dipole.pipeline import analysis_nside
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation
from tests.skies import make_sky
from validation.page import section, table

KEPT_DRAWS, THINNING, BINS = 39, 5, 8
BOUNDS = 0.3, 3.0


def _ranks_and_pulls(blank: Observation, settings: DipoleSettings, multipoles: list[int], index: int) -> Real:
    rng, model = stream(0, "calibration", blank.nside, index), SkyModel(blank, settings)
    alpha = rng.uniform(*settings.alpha_range) if settings.model == "power_law" else 0.0
    direction = rng.standard_normal(3)
    vector = direction / np.linalg.norm(direction) * 0.5 * (settings.pivot / 2) ** alpha * np.cbrt(rng.random())
    spectrum = model.fiducial.copy()
    spectrum[2 : settings.lmax + 1] *= rng.uniform(*BOUNDS, settings.lmax - 1)
    sky = blank.with_data(model.draw_sky(spectrum, Parameters(vector, alpha), rng)[0])

    sampler = GibbsSampler(Problem(degrade(sky, analysis_nside(sky, settings)), settings))
    chain = sampler.warm_up(rng)[0]
    record = stack([sampler.advance(chain, [], rng) for _ in range(KEPT_DRAWS * THINNING)])
    used = slice(settings.dimensions)
    draws = np.c_[np.c_[record.vector, record.alpha][:, used], record.spectrum[:, np.array(multipoles) - 2]]
    truth = np.r_[np.r_[vector, alpha][used], spectrum[multipoles]]
    return np.array([np.sum(draws[::THINNING] < truth, axis=0), (draws.mean(axis=0) - truth) / draws.std(axis=0)])


def _table(blank: Observation, settings: DipoleSettings, multipoles: list[int], skies: int) -> str:
    results = np.array(
        ranks.map_tasks(lambda index: _ranks_and_pulls(blank, settings, multipoles, index), range(skies), label="Skies")
    )
    names = ["v_x", "v_y", "v_z", "α"][: settings.dimensions] + [f"C_{ell}" for ell in multipoles]
    rows = []
    for name, (places, pulls) in zip(names, results.T, strict=True):
        counts = np.bincount(places.astype(int) * BINS // (KEPT_DRAWS + 1), minlength=BINS)
        bias = f"{pulls.mean():+.2f} ± {pulls.std() / np.sqrt(skies):.2f}"
        rows.append([name, " ".join(map(str, counts)), f"{chisquare(counts).pvalue:.2f}", bias, f"{pulls.std():.2f}"])
    return table(["parameter", "skies in each eighth of the ranks", "p of χ²", "bias in σ", "scatter in σ"], rows)


def report() -> str:
    power_law = DipoleSettings(model="power_law", lmax=12, pivot=4, spectrum_bounds=BOUNDS, warmup=40)
    step = DipoleSettings(lmax=16, spectrum_bounds=BOUNDS, warmup=40)
    return section(
        "Modulation: calibration",
        f"Each sky's modulation and spectrum are drawn from the prior, with C_ℓ uniform from {BOUNDS[0]} to "
        f"{BOUNDS[1]:g} times the fiducial one. It has a mask and uneven noise. The truth's rank among {KEPT_DRAWS} "
        "thinned draws should then be uniform.",
        "200 skies at Nside 8, with a power law to ℓ = 12:",
        _table(make_sky(8, fwhm_arcmin=600), power_law, [2, 3, 7, 12], 200),
        "304 skies with a step to ℓ = 16, made at Nside 64 with a 60′ beam and analysed at Nside 16:",
        _table(make_sky(64, fwhm_arcmin=60), step, [2, 8, 16], 304),
    )
