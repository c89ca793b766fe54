"""What a comparison of runs shows of the modulation."""

from collections.abc import Iterator

from pycore.contract import Curve, Quantity
from pycore.dipole import constraints
from pycore.dipole.constraints import Estimate
from pycore.dipole.report.tables import direction_radius_deg
from pycore.dipole.results import DipoleResult
from pycore.dipole.scan import report as bands_report
from pycore.sky.geometry import to_galactic


def compared(result: DipoleResult) -> Iterator[Quantity | Curve]:
    """The model's numbers, and then those of any bands."""
    yield from _of_model(result)
    if result.bands:
        yield from bands_report.compared(result.bands)


def _of_model(result: DipoleResult) -> Iterator[Quantity]:
    """The amplitude and any index, and the direction if the amplitude is measured or bounded."""
    settings = result.settings
    if not settings.dimensions:
        return
    amplitude = result.amplitude_estimate
    if settings.model == "power_law":
        pivot = f"{settings.pivot:g}"
        yield _quantity(f"amplitude_at_{pivot}", f"A at ℓ = {pivot}", amplitude, ".3f")
        yield _quantity("alpha", "α", constraints.index(result), "+.2f")
    else:
        yield _quantity("amplitude", "A", amplitude, ".3f")

    if amplitude.kind != "unconstrained":
        lon, lat = to_galactic(result.mean_vector)
        radius = direction_radius_deg(result)
        yield Quantity("dipole.lon_deg", "longitude (°)", lon, form=".0f")
        yield Quantity("dipole.lat_deg", "latitude (°)", lat, form="+.0f")
        yield Quantity("dipole.direction_radius68_deg", "68% radius (°)", radius, form=".0f")


def _quantity(key: str, name: str, estimate: Estimate, form: str) -> Quantity:
    # An estimate's two limits are each one-sided, so together they are no 95% interval.
    is_bounded_twice = estimate.lower95 is not None and estimate.upper95 is not None
    return Quantity(
        f"dipole.{key}",
        name,
        estimate.value,
        estimate.error,
        lower95=None if is_bounded_twice else estimate.lower95,
        upper95=None if is_bounded_twice else estimate.upper95,
        note="not measured" if estimate.kind == "unconstrained" else "",
        form=form,
    )
