"""A Bianchi evidence by MultiNest over all seven of the pattern's parameters, in the prior's own coordinates."""

import numpy as np
from scipy.special import logsumexp

import pycore
from pycore import bianchi
from pycore.arrays import Real
from pycore.bianchi import BianchiSettings, families
from pycore.bianchi.compression import compress
from pycore.bianchi.model import PatternModel
from pycore.bianchi.pipeline import seen_by_likelihood
from pycore.inference.importance import effective_size
from pycore.inference.multinest import run_multinest
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from validation.page import table

SETTINGS = BianchiSettings(vary_amplitude=False)
# The number of runs at each efficiency. MultiNest's manual advises 0.8 for parameters, and 0.3 for evidences.
RUNS = {0.8: 4, 0.3: 4, 0.03: 2}
LIVE_POINTS = 400
PRIOR_BATCHES, BATCH = 20_000, 500


def comparison(sky: pycore.Observation) -> str:
    """A table of ln B for both hands, at the sky's own spectrum. Every rank calls it."""
    low_l = compress(seen_by_likelihood(sky, SETTINGS), SETTINGS, 0)
    background = families.prepare(
        "fixed_decoupled", sky.spectrum, low_l, None, SETTINGS, 0
    ).background
    models = [PatternModel(background, SETTINGS, hand) for hand in SETTINGS.handedness]
    rows = [
        [
            "10 million plain draws from the prior",
            *ranks.map_tasks(_by_prior_draws, models, label="Prior draws"),
        ]
    ]
    ours = bianchi.infer(sky, SETTINGS.model_copy(update={"integrator": "multinest"})).models[
        "fixed_decoupled"
    ]
    cells = [
        f"{each.ln_bayes_factor:+.2f} ± {each.ln_bayes_factor_error:.2f}"
        for each in ours.patterns.values()
    ]
    rows.append(["`integrator: multinest`", *cells])
    for efficiency in RUNS:
        cells = [_by_plain_runs(model, efficiency) for model in models]
        rows.append([f"plain MultiNest, efficiency {efficiency}", *cells])
    return table(["", "ln B, left", "ln B, right"], rows)


def _by_prior_draws(model: PatternModel) -> str:
    rng = stream(0, f"prior draws {model.hand}")
    values = np.concatenate(
        [
            model.ln_likelihood(rng.random((BATCH, model.dimensions)))[0]
            for _ in range(PRIOR_BATCHES)
        ]
    )
    return f"{logsumexp(values) - np.log(values.size):+.2f} ± {effective_size(values) ** -0.5:.2f}"


def _by_plain_runs(model: PatternModel, efficiency: float) -> str:
    def ln_likelihood(point: Real) -> tuple[float, Real]:
        return float(model.ln_likelihood(point[None])[0][0]), np.empty(0)

    def run(index: int) -> tuple[float, float]:
        found = run_multinest(
            ln_likelihood,
            dimensions=model.dimensions,
            derived=0,
            live_points=LIVE_POINTS,
            rng=stream(0, f"plain MultiNest {model.hand} {efficiency}", index),
            efficiency=efficiency,
            remainder=0.5,
            periodic=(model.alpha_axis, model.gamma_axis),
        )
        return found.ln_evidence, found.error

    values, errors = np.transpose(
        ranks.map_tasks(run, range(RUNS[efficiency]), label="Plain MultiNest")
    )
    return f"{', '.join(f'{value:+.2f}' for value in values)}, each ± {errors.mean():.2f}"
