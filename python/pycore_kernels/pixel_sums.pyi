from typing import Any

import numpy as np
from numpy.typing import NDArray

HIGHEST_LEVEL: int

def sum_over_pixels(
    maps: NDArray[Any],
    vectors: NDArray[Any],
    nside: int,
    products: NDArray[np.float64],
    antipodal: NDArray[np.float64],
    level: int,
) -> None: ...
