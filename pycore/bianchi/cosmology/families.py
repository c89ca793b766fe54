"""The background of each family of models, made ready to integrate."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi.cosmology import emulator
from pycore.bianchi.cosmology.isotropic import Background
from pycore.bianchi.cosmology.whole_prior import NAMES, AcousticBox, Columns, WholePrior
from pycore.bianchi.cosmology.high_l import HighL, SpectrumLikelihood
from pycore.bianchi.pattern.matched_filter import Likelihood
from pycore.bianchi.settings import BianchiSettings, Family
from pycore.bianchi.evidence.retraining import Target, WithoutPattern
from pycore.errors import InputError
from pycore.inference.importance import Integral
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.spectrum import BUILTIN_AMPLITUDES, builtin_spectrum

# A likelihood that ends below the first trough does not fix the acoustic scale.
FEWEST_ACOUSTIC_MULTIPOLES = 400


@dataclass(frozen=True)
class Prepared:
    background: Background
    posterior: Integral
    emulator_error: float | None = None
    train: Callable[[Target], emulator.Trained] | None = None
    """Makes the family's emulator afresh, if it has one."""


def prepare(
    family: Family,
    spectrum: Real,
    low_l: Likelihood,
    high_l: HighL | None,
    settings: BianchiSettings,
    seed: int,
) -> Prepared:
    """`spectrum` is the observation's. Every rank calls it."""
    if family == "fixed_decoupled" and not settings.vary_amplitude:
        background = Background(WholePrior(settings.priors, ()), None, low_l, None)
        return Prepared(background, background.integrate(settings.tolerance, stream(seed, family)))

    lmax = settings.lmax if high_l is None else high_l.lmax
    above = None if high_l is None else relative_likelihood(high_l, spectrum, settings.lmax)
    if family == "fixed_decoupled":
        unit_spectrum = spectrum[: lmax + 1] / spectrum_amplitude(spectrum, settings)

        def scaled(cube: Real, parameters: Columns) -> Real:
            return parameters["a_s"][:, None] * unit_spectrum

        background = Background(WholePrior(settings.priors, NAMES[:1]), scaled, low_l, above)
        posterior = ranks.on_root(
            lambda: WithoutPattern().posterior(background, stream(seed, family, 0))
        )
        rough = Prepared(background, posterior)
    else:
        whole = WholePrior(settings.priors, NAMES if family == "open_coupled" else NAMES[:-1])
        space = AcousticBox.usual(whole) if lmax >= FEWEST_ACOUSTIC_MULTIPOLES else whole
        train = functools.partial(
            emulator.train, Background(space, None, low_l, above), lmax, seed=seed
        )
        rough = Prepared(*train(WithoutPattern()), train)

    centred = _centred(rough, seed)
    posterior = ranks.on_root(
        lambda: centred.background.integrate(settings.tolerance, stream(seed, family, 2))
    )
    return replace(centred, posterior=posterior)


def retrained(prepared: Prepared, target: Target, seed: int) -> Prepared:
    """The same family, emulated around another posterior. Every rank calls it."""
    assert prepared.train is not None
    return _centred(Prepared(*prepared.train(target), prepared.train), seed)


def _centred(prepared: Prepared, seed: int) -> Prepared:
    """With the map's likelihood expanded about the posterior's mean spectrum."""
    background, posterior = prepared.background, prepared.posterior
    cosmologies = posterior.cube[:, : background.space.dimensions]
    spectra = background.at(
        stream(seed, "mean spectrum").choice(cosmologies, 256, p=posterior.weights)
    ).spectra
    assert spectra is not None
    return replace(
        prepared,
        background=replace(background, low_l=background.low_l.centred(spectra.mean(axis=0))),
    )


def relative_likelihood(high_l: HighL, spectrum: Real, lmax: int) -> SpectrumLikelihood:
    if spectrum.size <= high_l.lmax:
        raise InputError(
            f"the high-l likelihood reaches l = {high_l.lmax}, but the spectrum ends at {spectrum.size - 1}"
        )
    likelihood = high_l.above(lmax)
    if not np.isfinite(offset := likelihood(spectrum[None, : high_l.lmax + 1])[0]):
        raise InputError("the high-l likelihood of sky.spectrum is zero")
    return lambda spectra: likelihood(spectra) - offset


def spectrum_amplitude(spectrum: Real, settings: BianchiSettings) -> float:
    if settings.spectrum_a_s is not None:
        return settings.spectrum_a_s
    for name, amplitude in BUILTIN_AMPLITUDES.items():
        if np.array_equal(builtin_spectrum(name)[: spectrum.size], spectrum):
            return amplitude
    raise InputError(
        "to vary the amplitude of a spectrum that is not built in, give its A_s at 0.05/Mpc as bianchi.spectrum_a_s, "
        "or set vary_amplitude: false"
    )
