"""An entry of `anomalies.own`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from pycore.inputs.settings import Settings
from pycore.runtime.storage import stored


@stored
class OwnStatistic(Settings):
    """A statistic of your own.

    Parameters
    ----------
    name : str
        Its key in the results, of letters, digits and underscores.
    function : callable or str
        From a map to a number.
    tail : {"upper", "lower"}
        Whether high or low values are the anomalous ones.
    """

    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]
    function: Callable[..., Any] | str
    tail: Literal["upper", "lower"]
