"""A Bianchi evidence by MultiNest over all seven parameters, in the prior's own coordinates."""

import numpy as np
from scipy.special import logsumexp

import pycore
from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings
from pycore.bianchi.cosmology.families import fit_isotropic
from pycore.bianchi.evidence.model import PatternModel
from pycore.bianchi.low_l import low_l_likelihood
from pycore.bianchi.pipeline import seen_by_likelihood
from pycore.inference.importance import effective_size
from pycore.inference.multinest import run_multinest
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from validation.page import bayes_factor, table

SETTINGS = BianchiSettings(vary_amplitude=False)
NESTED = BianchiSettings(vary_amplitude=False, integrator="multinest")

# The number of runs at each efficiency.
# MultiNest's manual advises 0.8 for parameters, and 0.3 for evidences.
RUNS = {0.8: 4, 0.3: 4, 0.03: 2}
LIVE_POINTS = 400
EVIDENCE_TOLERANCE = 0.5

PRIOR_BATCHES = 20_000
DRAWS_PER_BATCH = 500


def comparison(sky: pycore.Observation) -> str:
    """A table of ln B for both hands, at the sky's own spectrum. Every MPI rank calls it."""
    low_l = low_l_likelihood(seen_by_likelihood(sky, SETTINGS), SETTINGS, seed=0)
    isotropic = fit_isotropic("fixed_decoupled", sky.spectrum, low_l, None, SETTINGS, seed=0)
    models = [PatternModel(isotropic.model, SETTINGS, hand) for hand in SETTINGS.handedness]

    by_draws = ranks.map_tasks(_by_prior_draws, models, label="Prior draws")
    nested = bianchi.infer(sky, NESTED).models["fixed_decoupled"]
    rows = [
        ["10 million plain draws from the prior", *by_draws],
        ["`integrator: multinest`", *map(bayes_factor, nested.patterns.values())],
    ]
    for efficiency in RUNS:
        cells = [_by_plain_runs(model, efficiency) for model in models]
        rows.append([f"plain MultiNest, efficiency {efficiency}", *cells])
    return table(["", "ln B, left", "ln B, right"], rows)


def _by_prior_draws(model: PatternModel) -> str:
    rng = stream(0, f"prior draws {model.hand}")
    shape = (DRAWS_PER_BATCH, model.dimensions)
    batches = [model.ln_likelihood(rng.random(shape)) for _ in range(PRIOR_BATCHES)]
    ln_likelihoods = np.concatenate(batches)

    ln_mean = logsumexp(ln_likelihoods) - np.log(ln_likelihoods.size)
    return f"{ln_mean:+.2f} ± {effective_size(ln_likelihoods) ** -0.5:.2f}"


def _by_plain_runs(model: PatternModel, efficiency: float) -> str:
    def ln_likelihood(point: Real) -> tuple[float, Real]:
        return float(model.ln_likelihood(point[None])[0]), np.empty(0)

    def run(index: int) -> tuple[float, float]:
        found = run_multinest(
            ln_likelihood,
            dimensions=model.dimensions,
            derived=0,
            live_points=LIVE_POINTS,
            rng=stream(0, f"plain MultiNest {model.hand} {efficiency}", index),
            efficiency=efficiency,
            remainder=EVIDENCE_TOLERANCE,
            periodic=(model.alpha_axis, model.gamma_axis),
        )
        return found.ln_evidence, found.error

    runs = ranks.map_tasks(run, range(RUNS[efficiency]), label="Plain MultiNest")
    values, errors = np.transpose(runs)
    listed = ", ".join(f"{value:+.2f}" for value in values)
    return f"{listed}, each ± {errors.mean():.2f}"
