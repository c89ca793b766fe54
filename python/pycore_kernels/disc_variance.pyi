from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[Any]
_Real = NDArray[np.float64]

RUNS: int
HIGHEST_LEVEL: int

class Table:
    def __init__(
        self,
        band_pixels: NDArray[np.uintp],
        band_slices: NDArray[np.uintp],
        owners: NDArray[np.uint32],
        runs: NDArray[np.uint16],
        counts: _Real,
    ) -> None: ...
    def measure(
        self,
        modes: _Floats,
        inverse: _Real,
        maps: _Floats,
        variances: _Floats,
        level: int,
        threads: int,
    ) -> None: ...
