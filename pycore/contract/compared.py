"""What a result offers to a comparison of runs, beside its findings."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Quantity:
    """One number of a result, with as much as the data show of it. What they do not show is None.

    Attributes
    ----------
    key : str
        What matches it with the same number of another run, such as "dipole.amplitude".
    name : str
        Its heading, with its unit, in plain text.
    value, error : float or None
        The estimate and its standard error.
    lower95, upper95 : float or None
        Both are the ends of a central 95% interval. One alone is a one-sided 95% limit.
    note : str
        A few words that stand beside it, or in its place, such as "not measured".
    form : str
        The format of its numbers, with a precision, such as "+.2f".
    is_probability : bool
        Whether it is drawn on a logarithmic axis that ends at 1.
    is_least : bool
        Whether it is the least value that the method can give, and is marked ≲.
    """

    key: str
    name: str
    value: float | None = None
    error: float | None = None
    lower95: float | None = None
    upper95: float | None = None
    note: str = ""
    form: str = ".2g"
    is_probability: bool = False
    is_least: bool = False


@dataclass(frozen=True)
class Curve:
    """A number along a scan, such as a p-value against the highest multipole.

    Attributes
    ----------
    key, name, is_probability
        As in `Quantity`.
    cut : str
        The heading of what is scanned.
    cuts, values : sequence of float
        Its points.
    """

    key: str
    name: str
    cut: str
    cuts: Sequence[float]
    values: Sequence[float]
    is_probability: bool = False


@dataclass(frozen=True)
class Feature:
    """Something found at a place on the sky. Runs match theirs by place, size and sign.

    Attributes
    ----------
    strength : Quantity
        Its value ranks the features of one key, the highest first.
    lon_deg, lat_deg : float
        Its Galactic centre.
    size_deg : float
        Its angular radius.
    is_hot : bool
        Its sign.
    """

    strength: Quantity
    lon_deg: float
    lat_deg: float
    size_deg: float
    is_hot: bool


Compared = Quantity | Curve | Feature
