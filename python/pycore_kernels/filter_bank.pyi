import numpy as np
from numpy.typing import NDArray

_Real = NDArray[np.float64]
_Complex = NDArray[np.complex128]

MAX_L: int

def fill_spectra(
    alm: _Complex,
    recurrence: _Real,
    filters: _Real,
    mmax: int,
    theta: _Real,
    phi0: _Real,
    nphi: NDArray[np.uintp],
    mirror: bool,
    spectra: _Complex,
    threads: int,
) -> None: ...
