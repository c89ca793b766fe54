"""A map less its fitted templates.

C⁻¹ marginalises them whatever the map holds. Cleaning is for all that looks at the pixels.
"""

import numpy as np
from scipy.linalg import eigvalsh

from pycore.arrays import read_only
from pycore.sky.degrade import degrade
from pycore.sky.observation import Observation
from pycore.sky.template_fit import fit_templates
from pycore.sky.templates import FittedTemplates, template_covariance

# A finer map is fitted at this Nside, since its own C⁻¹ is costly and no analysis may need it,
FITTED_NSIDE = 128
# unless some sum of the templates keeps less than this fraction of its variance there.
LEAST_KEPT_VARIANCE = 0.5


def cleaned(observation: Observation) -> Observation:
    """With the fit subtracted. One that has no templates, or is clean, comes back as it is."""
    return refitted(observation) if observation.subtracted is None else observation


def refitted(observation: Observation) -> Observation:
    """As `cleaned`, also for a map that was cleaned under another mask or noise."""
    if not observation.template_names:
        return observation
    seen = as_fitted(observation)
    fit = fit_templates(seen)
    data = observation.data - np.einsum("t,tp", fit.amplitudes, observation.templates)

    earlier = observation.subtracted.amplitudes if observation.subtracted else 0.0
    whole = FittedTemplates(
        observation.template_names, earlier + fit.amplitudes, fit.covariance, seen.nside
    )
    return observation.seen_by(observation.workspace, read_only(data), whole)


def as_fitted(observation: Observation) -> Observation:
    """At the Nside at which its templates are fitted."""
    coarse = degrade(observation, FITTED_NSIDE)
    if coarse is observation:
        return observation
    kept = eigvalsh(
        template_covariance(coarse.templates, coarse.mask),
        template_covariance(observation.templates, observation.mask),
    )
    return coarse if kept.min() >= LEAST_KEPT_VARIANCE else observation
