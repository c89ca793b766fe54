"""Skies from the modulation's posterior, as an explanation of what a later analysis finds.

They keep the observation's spectrum, even if the chains sampled it. Drawn C_ℓ would give them this
sky's low quadrupole and its parity, with or without a modulation.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pycore.arrays import Complex
from pycore.contract import Ensemble, Explaining
from pycore.contract.explanation import Redraw
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.results import DipoleResult
from pycore.sky.geometry import frame_rotation


def _offers(result: DipoleResult) -> Iterator[Ensemble]:
    settings = result.settings
    if not settings.dimensions:
        return
    (finding,) = result.findings
    shape = settings.model.replace("_", " ")
    yield Ensemble(
        name="modulation",
        title="the modulation's posterior",
        ln_bayes_factor=finding.ln_bayes_factor,
        ln_bayes_factor_error=finding.ln_bayes_factor_error,
        note=(
            f"Each sky's CMB is modulated by one draw of the {shape}, from ℓ = {settings.lmin} to "
            f"{settings.lmax}. Its spectrum before that is the null skies', and is not fitted."
        ),
        lmax=settings.lmax + 1,
        redraw=partial(_redraw, result),
        depends_on={"question": settings.question, "vector": result.vector, "alpha": result.alpha},
    )


def _redraw(result: DipoleResult, frame: str, lmax: int) -> Redraw:
    if lmax <= result.settings.lmin:
        return lambda cmb, rng: cmb
    # A modulation reaches one multipole past its last.
    modulation = Modulation(result.settings.model_copy(update={"lmax": lmax - 1}))
    vectors = np.concatenate(result.vector) @ frame_rotation("galactic", frame).T
    alphas = np.concatenate(result.alpha)

    def modulated(cmb: Complex, rng: np.random.Generator) -> Complex:
        draw = rng.integers(len(vectors))
        return modulation.apply(cmb, Parameters(vectors[draw], float(alphas[draw])))

    return modulated


EXPLAINING = Explaining(offers=_offers, ensembles=lambda settings: 1 if settings.dimensions else 0)
