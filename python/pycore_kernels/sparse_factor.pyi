import numpy as np
from numpy.typing import NDArray

_Real = NDArray[np.float64]

def build(
    signal: _Real,
    variance: _Real,
    pixels: _Real,
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    threads: int,
) -> bool: ...
def apply(
    columns: NDArray[np.int32],
    weights: NDArray[np.float32],
    vector: _Real,
    scratch: _Real,
    result: _Real,
    threads: int,
) -> None: ...
