import numpy as np
from numpy.typing import NDArray

_Real = NDArray[np.float64]
_Complex = NDArray[np.complex128]

NODES: int
MAX_L: int

def fill_coefficients(
    rule: _Real, shapes: _Real, redshift: float, coefficients: _Complex, threads: int
) -> None: ...
def rotate(
    coefficients: _Complex, alpha: _Real, beta: _Real, modes: _Real, threads: int
) -> None: ...
