"""Whether the map's power is the model's. If not, a unit, the beam or the noise may be wrong."""

import weakref

import numpy as np

from pycore.errors import InputError
from pycore.sky.checks.band_powers import MOSTLY, Band, PowerRatios, power_ratios
from pycore.sky.cleaning import cleaned
from pycore.sky.degrade import FINEST_NSIDE, degrade
from pycore.sky.observation import T_CMB_UK, Observation
from pycore.sky.pixels import OVERRIDE
from pycore.sky.spectrum import JUDGED_MULTIPOLES, USUAL_SPECTRUM, builtin_spectrum

__all__ = [
    "Band",
    "compare_power",
    "require_cmb_left",
    "require_plausible_power",
    "require_plausible_rms",
]

# A map whose rms is off by this factor is refused, even with the other checks off.
RMS_FACTOR = 10.0
# The ratio of the map's rms to the model's that each mistake gives.
UNIT_MISTAKES = {
    1e-6: "in K, and was read as uK; set sky.unit",
    1e-3: "in mK and read as uK, or in K and read as mK; set sky.unit",
    1e3: "in uK and read as mK, or in mK and read as K; set sky.unit",
    1e6: "in uK, and was read as K; set sky.unit",
    1 / T_CMB_UK: "dimensionless, and was read as uK; set sky.unit: dT/T",
    1e3 / T_CMB_UK: "dimensionless, and was read as mK; set sky.unit: dT/T",
}
# A spectrum that is this many times the CMB's, or as small a part of it, is in another form.
FOREIGN_SPECTRUM = 30.0
# A small floor stands in for no noise at all, but noise of this many times the CMB's variance
# must really be there.
DROWNING_NOISE = 4
# A map is faint if its rms is below this fraction of the model's.
FAINT_RMS = 0.5
# The power is off alike at all scales if at least so many bands are judged and wrong,
ALL_SCALES_BANDS = 3
# and the logarithms of their ratios span less than this.
ALL_SCALES_SPREAD = 0.3
NOISE_SPECTRUM_TOO_HIGH = (
    "the correlated noise is too high; sky.noise.spectrum must be N_l in uK^2 as the map holds it, "
    "after any smoothing, and not D_l"
)

_MEASURED: weakref.WeakKeyDictionary[Observation, PowerRatios] = weakref.WeakKeyDictionary()


def compare_power(observation: Observation) -> list[Band]:
    """The map's power over the model's, in bands of multipoles, less any fitted templates."""
    return _measured(observation).bands


def require_plausible_rms(observation: Observation) -> None:
    """Refuse a map whose rms is far from the model's, as it is in a wrong unit."""
    ratios = _measured(observation)
    if not 1 / RMS_FACTOR < ratios.rms < RMS_FACTOR:
        raise InputError(
            f"outside the mask the map's rms is {ratios.rms:.2g} times what the spectrum, beam "
            f"and noise predict: {_cause_of_wrong_rms(observation, ratios.rms)}"
        )


def require_cmb_left(observation: Observation) -> None:
    """Refuse a map that, less its fitted templates, lacks power where the beam hardly matters."""
    if not (observation.template_names and observation.check_power):
        return
    band = next((each for each in compare_power(observation) if each.allowed), None)
    if band and band.ratio < 1 and not band.allows(band.ratio) and band.correlated_share < MOSTLY:
        raise InputError(
            f"less its fitted templates, at l = {band.first} to {band.last} the map has "
            f"{band.ratio:.3g} times the model's power: a template may hold the CMB, as a map at "
            f"one frequency does; or else check sky.unit and sky.beam. {OVERRIDE}"
        )


def require_plausible_power(observation: Observation) -> None:
    """Refuse a map whose power is far from the model's, and name the likely cause."""
    require_plausible_rms(observation)
    if not observation.check_power:
        return

    ratios = _measured(observation)
    seen = degrade(observation, FINEST_NSIDE)
    noise_variance = seen.typical_white_variance - seen.unresolved_variance
    if noise_variance > DROWNING_NOISE * seen.smooth_variance and ratios.rms < FAINT_RMS:
        raise InputError(
            f"the map's rms is {ratios.rms:.2g} times the model's: sky.noise is too high. "
            f"{OVERRIDE}"
        )

    wrong = [band for band in ratios.bands if not band.allows(band.ratio)]
    if wrong:
        worst = max(wrong, key=lambda band: abs(np.log(band.ratio)))
        raise InputError(
            f"at l = {worst.first} to {worst.last} the map has {worst.ratio:.3g} times the "
            f"model's power: {_cause_of_wrong_bands(ratios, worst)}. {OVERRIDE}"
        )


def _measured(observation: Observation) -> PowerRatios:
    if observation not in _MEASURED:
        _MEASURED[observation] = power_ratios(cleaned(degrade(observation, FINEST_NSIDE)))
    return _MEASURED[observation]


def _cause_of_wrong_rms(observation: Observation, rms_ratio: float) -> str:
    if observation.noise_spectrum.size and rms_ratio < 1:
        cmb_share = observation.signal_variance / observation.smooth_variance
        if rms_ratio > np.sqrt(cmb_share) / RMS_FACTOR:
            return NOISE_SPECTRUM_TOO_HIGH

    given = observation.spectrum[JUDGED_MULTIPOLES]
    if given.size:
        usual = builtin_spectrum(USUAL_SPECTRUM)[JUDGED_MULTIPOLES][: given.size]
        level = given.sum() / usual.sum()
        if not 1 / FOREIGN_SPECTRUM < level < FOREIGN_SPECTRUM:
            return (
                f"the spectrum is {level:.2g} times the CMB's, and must be C_l in uK^2, "
                "not D_l or in another unit"
            )

    if rms_ratio > 0:
        nearest = min(UNIT_MISTAKES, key=lambda ratio: abs(np.log(rms_ratio / ratio)))
        if 1 / RMS_FACTOR < rms_ratio / nearest < RMS_FACTOR:
            return f"it is probably {UNIT_MISTAKES[nearest]}"
    return "check its unit (sky.unit), sky.noise, and that bright foregrounds are masked"


def _cause_of_wrong_bands(ratios: PowerRatios, worst: Band) -> str:
    if worst.ratio < 1 and worst.correlated_share > MOSTLY:
        return NOISE_SPECTRUM_TOO_HIGH
    judged = [band for band in ratios.bands if band.allowed]

    t_cmb_kelvin = T_CMB_UK / 1e6
    fits_if_dimensionless = all(band.allows(band.ratio * t_cmb_kelvin**2) for band in judged)
    if fits_if_dimensionless and ratios.rms < FAINT_RMS:
        return "it may be dimensionless, and was read as K; if so, set sky.unit: dT/T"

    if len(judged) >= ALL_SCALES_BANDS and not any(band.allows(band.ratio) for band in judged):
        spread = np.ptp(np.log([band.ratio for band in judged]))
        if spread < ALL_SCALES_SPREAD:
            return "it is so at all scales, so check the map's calibration and sky.spectrum"

    if worst.ratio < 1:
        return (
            "the map may be smoother than sky.beam (whose FWHM is in arcminutes) and "
            "sky.pixel_window say"
        )
    return (
        "a foreground may be left unmasked, sky.beam too wide, or sky.noise too low (correlated "
        "noise needs sky.noise.spectrum, as N_l in uK^2)"
    )
