"""The whole analysis: each family of models, with either pattern and with none."""

import numpy as np

from pycore.arrays import Real
from pycore.bianchi import families
from pycore.bianchi.best_fit import find_peak
from pycore.bianchi.compression import compress
from pycore.bianchi.cosmology import AcousticBox, Columns
from pycore.bianchi.families import Prepared
from pycore.bianchi.high_l import HighL
from pycore.bianchi.integrators import Sampled, by_multinest, by_quadrature, nested
from pycore.bianchi.model import PATTERN_NAMES, PatternModel
from pycore.bianchi.results import BianchiResult, FamilyResult, PatternResult, Posterior
from pycore.config.bianchi import BianchiSettings, Family, Hand, Pattern
from pycore.errors import ConvergenceError, InputError
from pycore.runtime import ranks
from pycore.runtime.checkpoint import remembered
from pycore.runtime.multinest import require_multinest
from pycore.runtime.progress import log
from pycore.runtime.streams import stream
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation
from pycore.sky.plausibility import require_plausible_power

ALLOWED_EDGE_SHARE = 0.01
CHECKED_DRAWS = 4


def check_request(observation: Observation, settings: BianchiSettings, high_l: HighL | None) -> None:
    require_plausible_power(observation)
    nside = min(observation.nside, settings.nside)
    if settings.lmax > (highest := min(observation.lmax, 3 * nside - 1)):
        raise InputError(f"the pattern's lmax is {settings.lmax}, but this map holds the CMB only to l = {highest}")
    if np.any(observation.spectrum[2 : settings.lmax + 1] <= 0):
        raise InputError(f"the spectrum must be positive up to l = {settings.lmax}")
    if settings.mask_method == "noisy" and settings.lmax > 2 * nside:
        raise InputError(f"mask_method: noisy needs lmax to be at most 2 Nside, which is {2 * nside}")
    if "fixed_decoupled" in settings.model and settings.vary_amplitude:
        families.spectrum_amplitude(observation.spectrum, settings)
    if high_l is not None:
        families.relative_likelihood(high_l, observation.spectrum, settings.lmax)
    if settings.integrator == "multinest":
        require_multinest()


def infer(
    observation: Observation, settings: BianchiSettings | None = None, *, high_l: HighL | None = None, seed: int = 0
) -> BianchiResult:
    """Bayes factors and posteriors. Under MPI every rank calls it, and gets the result."""
    settings = settings or BianchiSettings()
    check_request(observation, settings, high_l)
    ranks.start()
    seen = degrade(observation, settings.nside)
    log.info("Bianchi: filtering the whole sky")
    low_l = compress(seen, settings, seed)
    prepared = {
        family: families.prepare(family, observation.spectrum, low_l, high_l, settings, seed)
        for family in settings.model
    }

    def alone(family: Family) -> Posterior:
        rng = stream(seed, f"{family} alone")
        return remembered(f"{family}-{settings.effort}", lambda: _without_pattern(prepared[family], settings, rng))

    bases = ranks.map_tasks(alone, settings.model, label="Bianchi: models without a pattern")
    without = dict(zip(settings.model, bases, strict=True))

    def with_pattern(task: tuple[Family, Hand]) -> PatternResult:
        family, hand = task
        arguments = prepared[family], without[family], hand, settings, stream(seed, f"{family} {hand}")
        return remembered(f"{family}-{hand}-{settings.effort}", lambda: _with_pattern(*arguments))

    tasks = [(family, hand) for family in settings.model for hand in settings.handedness]
    found = dict(zip(tasks, ranks.map_tasks(with_pattern, tasks, label="Bianchi: models with a pattern"), strict=True))
    models = {
        family: FamilyResult(
            without[family],
            {hand: found[family, hand] for hand in settings.handedness},
            prepared[family].emulator_error,
        )
        for family in settings.model
    }
    return BianchiResult(settings, seen.nside, models)


def _without_pattern(prepared: Prepared, settings: BianchiSettings, rng: np.random.Generator) -> Posterior:
    background, sampled = prepared.background, Sampled(prepared.posterior)
    if settings.integrator == "multinest" and background.space.dimensions:
        sampled = nested(background.integrand, prepared.posterior, settings.live_points, rng)

    def ln_likelihood(cube: Real) -> Real:
        found = background.at(cube)
        return found.spread(found.ln_likelihood, -np.inf)

    peak = find_peak(ln_likelihood, sampled.integral)
    samples, at_peak = (background.space.place(cube).parameters for cube in (sampled.integral.cube, peak[None]))
    return _posterior(sampled, samples, at_peak, 0.0)


def _with_pattern(
    prepared: Prepared, without: Posterior, hand: Hand, settings: BianchiSettings, rng: np.random.Generator
) -> PatternResult:
    background = prepared.background
    model = PatternModel(background, settings, hand)
    if settings.integrator == "multinest":
        model, sampled = by_multinest(model, prepared.posterior, rng)
    else:
        model, sampled = by_quadrature(model, prepared.posterior, settings.tolerance, rng)
    integral, space = sampled.integral, background.space
    if isinstance(space, AcousticBox) and space.edge_share(integral.cube, integral.weights) > ALLOWED_EDGE_SHARE:
        raise ConvergenceError(f"the {hand}-handed pattern pulls the cosmology out of the range that was emulated")

    periodic = model.dimensions - 4, model.dimensions - 2
    peak = find_peak(lambda cube: model.ln_likelihood(cube)[0], integral, periodic)[None]
    posterior = _posterior(sampled, model.parameters(integral.cube), model.parameters(peak), model.ln_prior_mass)
    best_fit = {name: posterior.peak[name] for name in PATTERN_NAMES}
    # A relative error in P moves ln L by that share of b·P·b/2, which near the peak is the pattern's gain.
    gain = max(float(model.ln_likelihood(peak)[1][0]), 0.0)
    errors = [posterior.ln_evidence_error, without.ln_evidence_error, background.low_l.relative_error * gain]
    draws = rng.choice(integral.cube[:, : space.dimensions], CHECKED_DRAWS, p=integral.weights)
    if (spectra := background.at(draws).spectra) is not None:
        errors.append(background.low_l.miss(spectra))
    assert sampled.vorticity_limit is not None
    return PatternResult(
        ln_bayes_factor=posterior.ln_evidence - without.ln_evidence,
        ln_bayes_factor_error=float(np.linalg.norm(errors)),
        best_fit=Pattern(handedness=hand, emission_redshift=settings.emission_redshift, **best_fit),
        delta_chi_squared=2 * gain,
        vorticity_upper95=sampled.vorticity_limit[0],
        vorticity_upper95_error=sampled.vorticity_limit[1],
        posterior=posterior,
    )


def _posterior(sampled: Sampled, samples: Columns, at_peak: Columns, ln_prior_mass: float) -> Posterior:
    integral, run = sampled.integral, sampled.nested
    return Posterior(
        ln_evidence=integral.ln_value + ln_prior_mass,
        ln_evidence_error=integral.error,
        samples=samples,
        weights=integral.weights,
        ln_likelihood=integral.rows[:, 0],
        peak={name: float(values[0]) for name, values in at_peak.items()},
        contours=None if run is None else run.scaled(ln_prior_mass).contours,
    )
