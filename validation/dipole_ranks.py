"""Simulation-based calibration of the dipole sampler (Talts et al. 2018)."""

from dataclasses import dataclass
from typing import NamedTuple

import healpy
import numpy as np
from scipy.stats import chisquare

import pycore
from pycore.arrays import Real
from pycore.dipole import DipoleSettings
from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.lockstep import alone
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.resolution import analysis_nside
from pycore.dipole.sampling.chain import Problem, joined
from pycore.dipole.sampling.schedule import samplers
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.degrade import degrade
from tests.skies import dirty_sky, make_sky
from validation.page import section, table
from validation.skies import blank_sky


class _Length(NamedTuple):
    """The draws of one chain. One more than those kept is a multiple of BINS."""

    kept: int
    thinning: int


BINS = 8
LONG = _Length(kept=39, thinning=5)
SHORT = _Length(kept=15, thinning=4)
HEADINGS = [
    "parameter",
    "skies in each eighth of the ranks",
    "p of χ²",
    "bias in σ",
    "scatter in σ",
]

# On C_ℓ over the fiducial one.
BOUNDS = (0.3, 3.0)
POWER_LAW = DipoleSettings(
    model="power_law", lmax=12, pivot=4, spectrum_prior="uniform", spectrum_bounds=BOUNDS, warmup=40
)
POWER_LAW_SKIES = 200
STEP = DipoleSettings(lmax=16, spectrum_prior="uniform", spectrum_bounds=BOUNDS, warmup=40)
STEP_SKIES = 304
BAND = DipoleSettings(lmin=5, lmax=12, prior_radius=0.3, spectrum_bounds=(0.1, 10.0), warmup=40)
BAND_SKIES = 160

ONE_SIDED = DipoleSettings(lmax=8, warmup=30)
ONE_SIDED_SKIES = 64
ONE_SIDED_NSIDE = 8
ONE_SIDED_F_SKY = 0.35


def report() -> str:
    """The section `dipole-ranks`."""
    power_law = _Trial(make_sky(8, fwhm_arcmin=600), POWER_LAW, [2, 3, 7, 12], LONG)
    step = _Trial(make_sky(64, fwhm_arcmin=60), STEP, [2, 8, 16], LONG)
    band = _Trial(dirty_sky(8, fwhm_arcmin=600), BAND, [2, 5, 12], LONG)
    return section(
        "Modulation: calibration",
        "Each sky's modulation and spectrum are drawn from the prior, with C_ℓ uniform from "
        f"{BOUNDS[0]} to {BOUNDS[1]:g} times the fiducial one (`spectrum_prior: uniform`, as in "
        "Shaikh et al. 2019). It has a mask and uneven noise. The truth's rank among "
        f"{LONG.kept} thinned draws should then be uniform (Talts et al. 2018), and p is that of a "
        "χ² test. The bias and the scatter are those of the posterior mean about the truth.",
        f"{POWER_LAW_SKIES} skies at Nside 8, with a power law to ℓ = {POWER_LAW.lmax}:",
        power_law.table(POWER_LAW_SKIES),
        f"{STEP_SKIES} skies with a step to ℓ = {STEP.lmax}, made at Nside 64 with a 60′ beam and "
        "analysed at Nside 16:",
        step.table(STEP_SKIES),
        f"{BAND_SKIES} skies at Nside 8 with red noise and two marginalised templates. The step "
        f"runs from ℓ = {BAND.lmin} to {BAND.lmax} in a ball of radius {BAND.prior_radius}, and "
        "ln C_ℓ is uniform from 0.1 to 10 times the fiducial one:",
        band.table(BAND_SKIES),
    )


def one_sided_report() -> str:
    """The section `dipole-one-sided`."""
    _, _, heights = healpy.pix2vec(ONE_SIDED_NSIDE, np.arange(12 * ONE_SIDED_NSIDE**2))
    cap = heights > 1 - 2 * ONE_SIDED_F_SKY
    blank = blank_sky(ONE_SIDED_NSIDE, mask=cap, fwhm_arcmin=900, noise_rms_uK=10)
    return section(
        "Modulation: calibration on a one-sided sky",
        f"{ONE_SIDED_SKIES} skies at Nside {ONE_SIDED_NSIDE}, of which one cap about the z axis is "
        f"seen, with f_sky = {ONE_SIDED_F_SKY}. Each has a step to ℓ = {ONE_SIDED.lmax} and a "
        "spectrum drawn from the default priors, so ln C_ℓ is uniform from 0.01 to 100 times the "
        f"fiducial one. The truth's rank among {SHORT.kept} thinned draws should be uniform. The "
        "bias and the scatter of a multipole are those of ln C_ℓ.",
        _Trial(blank, ONE_SIDED, [2, 5, 8], SHORT).table(ONE_SIDED_SKIES),
    )


@dataclass(frozen=True)
class _Trial:
    """One survey and model, and the multipoles whose C_ℓ are watched."""

    blank: pycore.Observation
    settings: DipoleSettings
    multipoles: list[int]
    length: _Length

    def table(self, skies: int) -> str:
        results = np.array(ranks.map_tasks(self._ranks_and_pulls, range(skies), label="Skies"))
        names = ["v_x", "v_y", "v_z", "α"][: self.settings.dimensions]
        names += [f"C_{ell}" for ell in self.multipoles]

        rows = []
        for name, (true_ranks, pulls) in zip(names, results.T, strict=True):
            bins = true_ranks.astype(int) * BINS // (self.length.kept + 1)
            counts = np.bincount(bins, minlength=BINS)
            row = [
                name,
                " ".join(map(str, counts)),
                f"{chisquare(counts).pvalue:.2f}",
                f"{pulls.mean():+.2f} ± {pulls.std() / np.sqrt(skies):.2f}",
                f"{pulls.std():.2f}",
            ]
            rows.append(row)
        return table(HEADINGS, rows)

    def _ranks_and_pulls(self, index: int) -> Real:
        """[rank or pull, parameter], on one sky that is drawn from the prior."""
        settings = self.settings
        rng = stream(0, "calibration", self.blank.nside, index)
        model = SkyModel(self.blank, settings)
        parameters = _draw_modulation(settings, rng)
        spectrum = model.fiducial.copy()
        spectrum[2 : settings.lmax + 1] *= _draw_spectrum_factors(settings, rng)
        pixels, _ = model.draw_sky(spectrum, parameters, rng)

        sky = self.blank.with_data(pixels)
        analysed = degrade(sky, analysis_nside(sky, settings))
        inverse = analysed.workspace.inverse
        sampler, _ = samplers(Problem(analysed, settings))
        chain, positions = alone(inverse, sampler.warm_up(rng))
        sampler.pool_tuning([chain], positions)
        sweeps = self.length.kept * self.length.thinning
        record = joined([alone(inverse, sampler.advance(chain, [], rng)) for _ in range(sweeps)])

        truth = self._watched(np.append(parameters.vector, parameters.alpha), spectrum[2:])
        draws = self._watched(np.c_[record.vector, record.alpha], record.spectrum)
        true_ranks = np.sum(draws[:: self.length.thinning] < truth, axis=0)
        pulls = (draws.mean(axis=0) - truth) / draws.std(axis=0)
        return np.array([true_ranks, pulls])

    def _watched(self, modulation: Real, spectrum: Real) -> Real:
        """The table's parameters along the last axis, from (v, α) and from C_ℓ for ℓ ≥ 2."""
        powers = spectrum[..., np.array(self.multipoles) - 2]
        if self.settings.spectrum_prior == "log_uniform":
            powers = np.log(powers)
        return np.concatenate([modulation[..., : self.settings.dimensions], powers], axis=-1)


def _draw_modulation(settings: DipoleSettings, rng: np.random.Generator) -> Parameters:
    alpha = rng.uniform(*settings.alpha_range) if settings.model == "power_law" else 0.0
    direction = rng.standard_normal(3)
    on_surface = direction / np.linalg.norm(direction) * settings.ball_radius(alpha)
    return Parameters(on_surface * np.cbrt(rng.random()), alpha)


def _draw_spectrum_factors(settings: DipoleSettings, rng: np.random.Generator) -> Real:
    """C_ℓ over the fiducial one, from ℓ = 2 to lmax."""
    if settings.spectrum_prior == "uniform":
        return rng.uniform(*settings.spectrum_factors, settings.lmax - 1)
    low, high = np.log(settings.spectrum_factors)
    return np.exp(rng.uniform(low, high, settings.lmax - 1))
