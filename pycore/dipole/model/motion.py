"""Our own motion through the CMB, which modulates and aberrates it (Planck Collaboration 2014).

With the velocity β over that of light, the Doppler effect multiplies the sky by 1 + b β·n, where b
is the boost factor. Aberration crowds the sky towards β. To first order in β, the two give the
pair of multipoles ℓ and ℓ + 1 the coupling (b − 1)(C_ℓ + C_ℓ₊₁) + (ℓ + 1)(C_ℓ − C_ℓ₊₁). So does a
modulation K with the vector β and f(ℓ) = b − 1 − ½ d ln C_ℓ / d ln ℓ, which stands for both here.
"""

import numpy as np

from pycore.arrays import Complex, Real
from pycore.dipole.model.derived import full_sky_fisher
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.settings import MAX_LMAX, DipoleSettings
from pycore.sky import harmonics
from pycore.sky.geometry import from_galactic
from pycore.sky.instrument import Instrument
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.sun import LAT_DEG, LON_DEG, SPEED
from pycore.sky.view import MapView, SkyView

# Our motion is mentioned if leaving it out moves v by more than so many σ.
NOTABLE_SIGMAS = 0.2
# No mask carries the modulation of higher multipoles down to those that are analysed.
HIGHEST_MULTIPOLE = 2 * MAX_LMAX


def equivalent_shape(spectrum: Real, boost_factor: float) -> Real:
    """The f(ℓ) of K, for a spectrum from ℓ = 0. It is as long, and zero at ℓ < 2."""
    lower = spectrum[2:-1]
    upper = spectrum[3:]
    has_power = (lower > 0) & (upper > 0)
    contrasts = np.divide(lower - upper, lower + upper, where=has_power, out=np.zeros(lower.size))
    of_pairs = np.pad(np.arange(3, spectrum.size) * contrasts, 1, mode="edge")
    aberration = (of_pairs[:-1] + of_pairs[1:]) / 2
    return np.r_[0.0, 0.0, boost_factor - 1 + aberration]


def change(instrument: Instrument, alm: Complex, boost_factor: float) -> Complex:
    """K alm: what our motion adds to a CMB. Both are in µK with no beam, to the same lmax."""
    top = min(instrument.lmax, HIGHEST_MULTIPOLE)
    is_moved = harmonics.degrees_and_orders(instrument.lmax)[0] <= top
    shape = equivalent_shape(instrument.spectrum[: top + 1], boost_factor)
    weighted = harmonics.scale(alm[is_moved], shape)

    # Unchecked, since it may reach past any modulation that can be fitted.
    step = Modulation(DipoleSettings.model_construct(lmax=top - 1))
    velocity = SPEED * np.asarray(from_galactic(LON_DEG, LAT_DEG, instrument.frame))
    added = np.zeros(alm.size, complex)
    added[is_moved] = step.apply(weighted, Parameters(velocity, alpha=0.0)) - weighted
    return added


def at_rest(observation: Observation, settings: DipoleSettings) -> Observation:
    """The observation with our motion taken out of its map, if the settings include that motion.

    The map loses what K adds to its Wiener filter. To first order in β it then has the covariance
    of a sky at rest, whatever the mask and the noise. No parameter enters this linear change, so
    the new map's likelihood is that of a model which holds the motion.
    """
    if not settings.include_motion:
        return observation
    view = MapView(observation, observation.data)
    return observation.with_data(view_at_rest(view, observation.workspace.inverse, settings).pixels)


def view_at_rest(view: SkyView, inverse: InverseCovariance, settings: DipoleSettings) -> SkyView:
    """The same for a view. The new one is at the resolution of `inverse`."""
    if not settings.include_motion:
        return view
    instrument = inverse.instrument
    added = change(instrument, view.wiener(inverse), settings.boost_factor)
    seen = harmonics.synthesise(harmonics.scale(added, instrument.transfer), instrument.nside)
    return MapView(
        instrument, np.where(instrument.mask, view.pixels_at(inverse.instrument) - seen, 0.0)
    )


def expected_shift(instrument: Instrument, settings: DipoleSettings, shape: Real) -> Real:
    """What our motion adds on average to the estimate of v, as a Galactic vector.

    `shape` is the fitted f(ℓ), from ℓ = 0 to one past its last modulated multipole. Each multipole
    weighs as on a full sky with the instrument's typical noise.
    """
    spectrum = instrument.spectrum
    weights = instrument.isotropic_weights()
    of_motion = equivalent_shape(spectrum, settings.boost_factor)[: shape.size]
    overlap = full_sky_fisher(spectrum, weights, shape, of_motion)
    length = SPEED * overlap / full_sky_fisher(spectrum, weights, shape)
    return length * np.asarray(from_galactic(LON_DEG, LAT_DEG, "galactic"))
