"""Simulation-based calibration of the dipole sampler (Talts et al. 2018)."""

from typing import NamedTuple

import healpy
import numpy as np
from scipy.stats import chisquare

import pycore
from pycore.arrays import Real
from pycore.dipole import DipoleSettings
from pycore.dipole.sampling.chain import Problem, stack
from pycore.dipole.model.field import SkyModel
from pycore.dipole.sampling.gibbs import GibbsSampler
from pycore.dipole.model.modulation import Parameters, ball_radius
from pycore.dipole.pipeline import analysis_nside
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation
from tests.skies import make_sky
from validation.page import section, table

BINS = 8
BOUNDS = 0.3, 3.0
ONE_SIDED_SKIES, ONE_SIDED_F_SKY = 64, 0.35


class Draws(NamedTuple):
    """One more than those kept is a multiple of BINS."""

    kept: int
    thinning: int


LONG, SHORT = Draws(39, 5), Draws(15, 4)


def _prior_factors(settings: DipoleSettings, rng: np.random.Generator) -> Real:
    if settings.spectrum_prior == "uniform":
        return rng.uniform(*settings.spectrum_factors, settings.lmax - 1)
    low, high = np.log(settings.spectrum_factors)
    return np.exp(rng.uniform(low, high, settings.lmax - 1))


def _ranks_and_pulls(
    blank: Observation, settings: DipoleSettings, multipoles: list[int], length: Draws, index: int
) -> Real:
    rng, model = stream(0, "calibration", blank.nside, index), SkyModel(blank, settings)
    alpha = rng.uniform(*settings.alpha_range) if settings.model == "power_law" else 0.0
    direction = rng.standard_normal(3)
    vector = (
        direction
        / np.linalg.norm(direction)
        * ball_radius(settings.pivot, alpha)
        * np.cbrt(rng.random())
    )
    spectrum = model.fiducial.copy()
    spectrum[2 : settings.lmax + 1] *= _prior_factors(settings, rng)
    sky = blank.with_data(model.draw_sky(spectrum, Parameters(vector, alpha), rng)[0])

    sampler = GibbsSampler(Problem(degrade(sky, analysis_nside(sky, settings)), settings))
    chain = sampler.warm_up(rng)[0]
    record = stack([sampler.advance(chain, [], rng) for _ in range(length.kept * length.thinning)])
    used = slice(settings.dimensions)
    draws = np.c_[
        np.c_[record.vector, record.alpha][:, used], record.spectrum[:, np.array(multipoles) - 2]
    ]
    truth = np.r_[np.r_[vector, alpha][used], spectrum[multipoles]]
    if settings.spectrum_prior == "log_uniform":
        for values in draws, truth:
            values[..., settings.dimensions :] = np.log(values[..., settings.dimensions :])
    places = np.sum(draws[:: length.thinning] < truth, axis=0)
    return np.array([places, (draws.mean(axis=0) - truth) / draws.std(axis=0)])


def _table(
    blank: Observation,
    settings: DipoleSettings,
    multipoles: list[int],
    skies: int,
    length: Draws = LONG,
) -> str:
    results = np.array(
        ranks.map_tasks(
            lambda index: _ranks_and_pulls(blank, settings, multipoles, length, index),
            range(skies),
            label="Skies",
        )
    )
    names = ["v_x", "v_y", "v_z", "α"][: settings.dimensions] + [f"C_{ell}" for ell in multipoles]
    rows = []
    for name, (places, pulls) in zip(names, results.T, strict=True):
        counts = np.bincount(places.astype(int) * BINS // (length.kept + 1), minlength=BINS)
        bias = f"{pulls.mean():+.2f} ± {pulls.std() / np.sqrt(skies):.2f}"
        rows.append(
            [
                name,
                " ".join(map(str, counts)),
                f"{chisquare(counts).pvalue:.2f}",
                bias,
                f"{pulls.std():.2f}",
            ]
        )
    return table(
        ["parameter", "skies in each eighth of the ranks", "p of χ²", "bias in σ", "scatter in σ"],
        rows,
    )


def report() -> str:
    power_law = DipoleSettings(
        model="power_law",
        lmax=12,
        pivot=4,
        spectrum_prior="uniform",
        spectrum_bounds=BOUNDS,
        warmup=40,
    )
    step = DipoleSettings(lmax=16, spectrum_prior="uniform", spectrum_bounds=BOUNDS, warmup=40)
    return section(
        "Modulation: calibration",
        f"Each sky's modulation and spectrum are drawn from the prior, with C_ℓ uniform from {BOUNDS[0]} to "
        f"{BOUNDS[1]:g} times the fiducial one (`spectrum_prior: uniform`, as in the paper). It has a mask and uneven "
        f"noise. The truth's rank among {LONG.kept} thinned draws should then be uniform.",
        "200 skies at Nside 8, with a power law to ℓ = 12:",
        _table(make_sky(8, fwhm_arcmin=600), power_law, [2, 3, 7, 12], 200),
        "304 skies with a step to ℓ = 16, made at Nside 64 with a 60′ beam and analysed at Nside 16:",
        _table(make_sky(64, fwhm_arcmin=60), step, [2, 8, 16], 304),
    )


def one_sided_report() -> str:
    heights = healpy.pix2vec(8, np.arange(768))[2]
    blank = pycore.Observation.from_arrays(
        np.zeros(768), mask=heights > 1 - 2 * ONE_SIDED_F_SKY, fwhm_arcmin=900, noise_rms_uK=10
    )
    return section(
        "Modulation: calibration on a one-sided sky",
        f"{ONE_SIDED_SKIES} skies at Nside 8, of which one cap about the z axis is seen, with "
        f"f_sky = {ONE_SIDED_F_SKY}. "
        "Each has a step to ℓ = 8 and a spectrum drawn from the default priors, so ln C_ℓ is uniform from 0.01 to 100 "
        f"times the fiducial one. The truth's rank among {SHORT.kept} thinned draws should be uniform. The bias and "
        "the scatter of a multipole are those of ln C_ℓ.",
        _table(blank, DipoleSettings(lmax=8, warmup=30), [2, 5, 8], ONE_SIDED_SKIES, SHORT),
    )
