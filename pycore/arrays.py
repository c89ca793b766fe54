"""Array types for annotations, and arrays that cannot be edited."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Single = NDArray[np.float32]
Array = TypeVar("Array", bound=np.ndarray)


def read_only(array: Array) -> Array:
    """The same array, which from now on refuses to be edited."""
    array.setflags(write=False)
    return array
