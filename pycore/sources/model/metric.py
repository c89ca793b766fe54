"""How fast a template changes with its centre and its size, on the full sky."""

from typing import NamedTuple

import numpy as np

from pycore.arrays import Real
from pycore.sky.harmonics import mode_density
from pycore.sources.model.models import SourceModel
from pycore.sources.model.templates import template_windows

# Of the finite difference along the sizes.
LN_SIZE_STEP = 0.002


class Metric(NamedTuple):
    """The distance between templates with F = 1. A peak of significance ν is 1/ν wide in it."""

    per_radian: float
    per_ln_size: float


def profile_metrics(model: SourceModel, size_deg: float, weights: Real) -> list[Metric]:
    """That of each profile at one size, under `Instrument.isotropic_weights` to their end."""
    lmax = weights.size - 1
    windows = template_windows(model, size_deg * np.exp([0, -LN_SIZE_STEP]), lmax)
    units = windows * np.sqrt(mode_density(lmax) * weights)
    units /= np.linalg.norm(units, axis=-1, keepdims=True)

    ell = np.arange(lmax + 1)
    return [
        Metric(
            per_radian=float(np.sqrt(own**2 @ (ell * (ell + 1) / 2))),
            per_ln_size=float(np.linalg.norm(smaller - own) / LN_SIZE_STEP),
        )
        for own, smaller in zip(*units, strict=True)
    ]
