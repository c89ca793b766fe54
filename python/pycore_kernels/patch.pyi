import numpy as np
from numpy.typing import NDArray

_Real = NDArray[np.float64]

def fill_covariance(
    signal: _Real,
    noise: _Real | None,
    noise_scale: _Real,
    diagonal: _Real,
    pixels: _Real,
    matrix: _Real,
    threads: int,
) -> None: ...
def factorise(matrix: _Real) -> bool: ...
def fill_templates(
    profile: _Real, centres: _Real, pixels: _Real, templates: _Real, threads: int
) -> None: ...
def solve(factor: _Real, rows: _Real, transposed: bool = False) -> None: ...
