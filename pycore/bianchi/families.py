"""The background of each family of models, made ready to integrate."""

from dataclasses import dataclass, replace

import numpy as np

from pycore.arrays import Real
from pycore.bianchi import emulator
from pycore.bianchi.background import Background
from pycore.bianchi.cosmology import NAMES, AcousticBox, Columns, WholePrior
from pycore.bianchi.high_l import HighL, SpectrumLikelihood
from pycore.bianchi.importance import Integral
from pycore.bianchi.likelihood import Likelihood
from pycore.config.bianchi import BianchiSettings, Family
from pycore.errors import InputError
from pycore.runtime import ranks
from pycore.runtime.streams import stream
from pycore.sky.spectrum import BUILTIN_AMPLITUDES, builtin_spectrum

# A likelihood that ends below the first trough does not fix the acoustic scale.
FEWEST_ACOUSTIC_MULTIPOLES = 400


@dataclass(frozen=True)
class Prepared:
    background: Background
    posterior: Integral
    emulator_error: float | None


def prepare(
    family: Family, spectrum: Real, low_l: Likelihood, high_l: HighL | None, settings: BianchiSettings, seed: int
) -> Prepared:
    """`spectrum` is the observation's. Every rank calls it."""
    if family == "fixed_decoupled" and not settings.vary_amplitude:
        background = Background(WholePrior(settings.priors, ()), None, low_l, None)
        return Prepared(background, background.integrate(settings.tolerance, stream(seed, family)), None)

    lmax, error = settings.lmax if high_l is None else high_l.lmax, None
    above = None if high_l is None else relative_likelihood(high_l, spectrum, settings.lmax)
    if family == "fixed_decoupled":
        unit_spectrum = spectrum[: lmax + 1] / spectrum_amplitude(spectrum, settings)

        def scaled(cube: Real, parameters: Columns) -> Real:
            return parameters["a_s"][:, None] * unit_spectrum

        background = Background(WholePrior(settings.priors, NAMES[:1]), scaled, low_l, above)
    else:
        whole = WholePrior(settings.priors, NAMES if family == "open_coupled" else NAMES[:-1])
        space = AcousticBox.usual(whole) if lmax >= FEWEST_ACOUSTIC_MULTIPOLES else whole
        background, error = emulator.train(Background(space, None, low_l, above), lmax, seed)

    rough = ranks.on_root(lambda: background.integrate(emulator.ROUGH_TOLERANCE, stream(seed, family, 0)))
    spectra = background.at(stream(seed, family, 1).choice(rough.cube, 256, p=rough.weights)).spectra
    assert spectra is not None
    centred = replace(background, low_l=low_l.centred(spectra.mean(axis=0)))
    return Prepared(
        centred, ranks.on_root(lambda: centred.integrate(settings.tolerance, stream(seed, family, 2))), error
    )


def relative_likelihood(high_l: HighL, spectrum: Real, lmax: int) -> SpectrumLikelihood:
    if spectrum.size <= high_l.lmax:
        raise InputError(
            f"the high-l likelihood reaches l = {high_l.lmax}, but the spectrum or the beam ends at {spectrum.size - 1}"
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
