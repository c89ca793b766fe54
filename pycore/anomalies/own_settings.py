"""An entry of `anomalies.own`."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from pycore.errors import InputError
from pycore.inputs.python_files import read_function
from pycore.inputs.settings import ConfigPath, Count, Number, Settings
from pycore.runtime.storage import stored
from pycore.sky.degrade import FINEST_NSIDE

DEFAULT_NSIDE = 128
MOST_SCAN_POINTS = 30
SCAN_SUFFIX = "_scan"


@stored
class OwnScan(Settings):
    """The values of a cut at which your statistic is tried too.

    Parameters
    ----------
    parameter : str
        The function's parameter that takes them. Its default gives the statistic's own value.
    values : sequence of float
        From 2 to 30 of them. Whole numbers are passed as integers.
    """

    parameter: str
    values: Annotated[tuple[Number, ...], Field(min_length=2, max_length=MOST_SCAN_POINTS)]

    @field_validator("values")
    @classmethod
    def _in_order_and_once(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(values)) < len(values):
            raise ValueError("a value is given twice")
        return tuple(sorted(values))


@stored
class OwnStatistic(Settings):
    """A statistic of your own.

    Parameters
    ----------
    name : str
        Its key in the results, of letters, digits and underscores.
    function : callable or str, default its name
        From a map to one number; or that function's name in the file `python`. The map is a fresh
        array of float64, in µK, RING order and the observation's frame. Its monopole, dipole and
        any templates are fitted on the kept pixels and removed, and it is zero where masked. If
        the function has a parameter named ``mask``, that gets a read-only array of bool, in which
        True keeps a pixel. One map must always give one number.
    tail : {"upper", "lower"}
        Whether high or low values are the anomalous ones.
    python : Path, optional
        A Python file, which is run. It defines the function.
    nside : int, optional
        The kept pixels are averaged to this Nside, of at most 512. By default it is 128, or the
        map's own if that is coarser.
    scan : OwnScan or dict, optional
        Also try other values of one of the function's parameters, and allow for having tried them.
    """

    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]
    function: Callable[..., Any] | str | None = None
    tail: Literal["upper", "lower"]
    python: ConfigPath | None = None
    nside: Annotated[Count, Field(ge=2, le=FINEST_NSIDE)] | None = None
    scan: OwnScan | None = None

    @property
    def function_name(self) -> str:
        """As the user knows it."""
        if callable(self.function):
            return getattr(self.function, "__name__", type(self.function).__name__)
        return self.function or self.name

    def loaded(self) -> Self:
        """With the function itself in place of its file and name.

        Returns
        -------
        OwnStatistic

        Raises
        ------
        InputError
            If there is no such function, or its file fails to run.
        """
        if callable(self.function):
            return self
        if self.python is None:
            raise InputError(
                f"the statistic {self.name} has no function: name its file under python, or pass "
                "the function itself from a script"
            )
        role = f"the statistic {self.name}, in"
        function = read_function(self.python, self.function_name, role)
        return self.model_copy(update={"function": function, "python": None})

    def as_record(self) -> Self:
        """With only the function's name, as a result keeps it.

        Returns
        -------
        OwnStatistic
        """
        return self.model_copy(update={"function": self.function_name, "python": None})

    @field_serializer("function", when_used="json")
    def _by_name(self, function: Any) -> str:
        return self.function_name

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if ending := re.search(rf"{SCAN_SUFFIX}(_\d+)?$", self.name):
            raise ValueError(f"a name that ends in {ending[0]} is that of a scan; choose another")
        if callable(self.function) and self.python is not None:
            raise ValueError("with a file under python, function is the function's name")
        if self.nside is not None and self.nside.bit_count() != 1:
            raise ValueError(f"nside must be a power of 2, not {self.nside}")
        return self
