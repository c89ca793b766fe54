"""The amplitudes of the marginalised templates, by generalised least squares.

Let w be a map with wᵀt = 1 for one template t, and 0 for every other marginalised mode. Then so is
g = w − C⁻¹Cw, and among all such maps it has the least variance gᵀCg. The solve's error thus biases
no amplitude, and the stated covariance is that of the very estimate that is made.
"""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Real, read_only
from pycore.sky.instrument import Instrument, once_per_instrument
from pycore.sky.marginalised import require_independent
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.transform import transform
from pycore.sky.workspace import floor_as_noise, workspace_of

# How far an amplitude may lie from the best estimate, in σ.
ACCURACY = 0.003


class TemplateFit(NamedTuple):
    """The templates' amplitudes in one map.

    Attributes
    ----------
    amplitudes : ndarray
        For each template, in µK for one of its own units.
    covariance : ndarray
        [template, template]: of the amplitudes, from the CMB and the noise. Any floor counts too.
    cleaned : ndarray
        The map less its fitted templates, in µK and zero where masked.
    weights : ndarray
        [template, pixel]: g, whose products with the map are the amplitudes.
    """

    amplitudes: Real
    covariance: Real
    cleaned: Real
    weights: Real


class _Estimator(NamedTuple):
    weights: Real
    """[template, pixel]: g."""
    covariance: Real


def fit_templates(observation: Observation) -> TemplateFit:
    """The fit at the observation's own Nside. It takes a solve for each template, once.

    Raises
    ------
    InputError
        If the kept pixels cannot tell a template from the other marginalised modes.
    """
    if not observation.template_names:
        return TemplateFit(np.zeros(0), np.zeros((0, 0)), observation.data, observation.templates)
    estimator = _estimator(observation.workspace.inverse)

    amplitudes = np.einsum("tp,p", estimator.weights, observation.data)
    foreground = np.einsum("t,tp", amplitudes, observation.templates)
    cleaned = np.where(observation.mask, observation.data - foreground, 0.0)
    return TemplateFit(amplitudes, estimator.covariance, cleaned, estimator.weights)


def fit_weights(instrument: Instrument) -> Real:
    """`TemplateFit.weights`, which do not depend on the map."""
    if not instrument.template_names:
        return np.zeros((0, instrument.mask.size))
    return _estimator(workspace_of(instrument).inverse).weights


def whitened_fit_weights(inverse: InverseCovariance) -> Real:
    """W [template, pixel] in 1/µK, such that C⁻¹ + WᵀW is C⁻¹ with no template marginalised."""
    estimator = _estimator(inverse)
    return np.linalg.solve(np.linalg.cholesky(estimator.covariance), estimator.weights)


def _estimator(inverse: InverseCovariance) -> _Estimator:
    instrument = inverse.instrument
    held = _estimators(floor_as_noise(instrument))
    if not held:
        require_independent(instrument.templates, instrument.template_names, instrument.mask)
        held.append(_best_estimator(inverse))
    return held[0]


@once_per_instrument
def _estimators(instrument: Instrument) -> list[_Estimator]:
    """Empty, or the one that has been made."""
    return []


def _best_estimator(inverse: InverseCovariance) -> _Estimator:
    instrument = inverse.instrument
    rough = inverse.rough_fit_weights()
    images = _times_covariance(instrument, rough)
    errors = np.sqrt(np.einsum("tp,tp->t", rough, images))
    weights = rough - inverse.solve(images, accuracy=ACCURACY * errors)

    covariance = np.einsum("sp,tp", weights, _times_covariance(instrument, weights))
    return _Estimator(read_only(weights), read_only((covariance + covariance.T) / 2))


def _times_covariance(instrument: Instrument, maps: Real) -> Real:
    """C times each of [map, pixel], which are zero where masked."""
    harmonic = transform(instrument.nside, instrument.lmax)
    windows = np.tile(instrument.smooth_spectrum, (len(maps), 1))
    smooth = harmonic.synthesise(harmonic.adjoint(maps), windows)
    return smooth * instrument.mask + maps * np.where(instrument.mask, instrument.white_variance, 0)
