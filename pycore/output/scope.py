"""What was tested, and at which settings, in words."""

from collections.abc import Mapping

from pycore.bianchi import BianchiResult, BianchiSettings
from pycore.calibration import CalibrationResult
from pycore.dipole import DipoleResult, DipoleSettings
from pycore.sources import ModelResult, SourceModel


def tested(
    sources: Mapping[str, ModelResult] | None,
    dipole: DipoleResult | None,
    bianchi: BianchiResult | None,
    calibration: CalibrationResult | None,
) -> list[str]:
    scopes = []
    for found in (sources or {}).values():
        where = "anywhere on the sky" if found.blind else "at its candidates alone"
        scopes.append(_source_scope(found.model, where))
    if dipole and dipole.settings.dimensions:
        scopes.append(_dipole_scope(dipole.settings))
    if bianchi:
        scopes.append(_bianchi_scope(bianchi.settings))
    if calibration and (searched := calibration.searched):
        scopes += [_source_scope(model, "anywhere on the sky") for model in searched.sources]
        if searched.dipole and searched.dipole.dimensions:
            scopes.append(_dipole_scope(searched.dipole))
        if searched.bianchi:
            scopes.append(_bianchi_scope(searched.bianchi))
    return list(dict.fromkeys(scopes))


def _source_scope(model: SourceModel, where: str) -> str:
    sizes = "{:g}° to {:g}°".format(*model.size_range_deg)
    return f"{model.name} sources of {sizes} with |ΔT/T| up to {model.amplitude_range[1]:g}, {where}"


def _dipole_scope(settings: DipoleSettings) -> str:
    shape = "a step" if settings.model == "step" else "a power law"
    return f"dipole modulation as {shape} to ℓ = {settings.lmax}, with the spectrum {settings.spectrum}"


def _bianchi_scope(settings: BianchiSettings) -> str:
    hands = " and ".join(f"{hand}-handed" for hand in settings.handedness)
    families = ", ".join(family.replace("_", " ") for family in settings.model)
    vorticity = settings.priors.vorticity[1]
    return f"{hands} Bianchi VII_h patterns ({families}) to ℓ = {settings.lmax}, with a vorticity up to {vorticity:g}"
