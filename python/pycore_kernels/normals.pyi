from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

HIGHEST_LEVEL: int

def draw(
    key: Sequence[int],
    part: int,
    first_row: int,
    scales: NDArray[np.float32],
    values: NDArray[np.float32],
    adds: bool,
    level: int,
    threads: int,
) -> None: ...
def philox(key: Sequence[int], counter: Sequence[int], level: int) -> list[int]: ...
def box_muller(radius_word: int, angle_word: int, level: int) -> tuple[float, float]: ...
