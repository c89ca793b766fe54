import numpy as np
from numpy.typing import NDArray

_Real = NDArray[np.float64]
_Complex = NDArray[np.complex128]

class Kernel:
    def __init__(
        self,
        ln_multipole: _Real,
        inverse_spectrum: _Real,
        shape: _Real,
        power: _Real,
        alpha_min: float,
        alpha_max: float,
        lmin: int,
        largest_amplitude: float,
    ) -> None: ...
    def apply(
        self,
        vector: _Real,
        shape: _Real,
        transposed: bool,
        field: _Complex,
        result: _Complex,
    ) -> None: ...
    def covariance(
        self,
        vector: _Real,
        shape: _Real,
        spectrum: _Real,
        before: _Real,
        after: _Real,
        field: _Complex,
        result: _Complex,
    ) -> None: ...
    def load(self, field: _Complex) -> None: ...
    def load_with_mean(self, field: _Complex, gain: _Real, mean: _Complex) -> None: ...
    def energy(
        self, vector: _Real, shape: _Real, with_gradient: bool
    ) -> tuple[float, list[float]]: ...
    def unmodulated(self, result: _Complex) -> None: ...
    def field_gradient(self, result: _Complex) -> None: ...
    def locate(self, position: _Real) -> tuple[list[float], float, float]: ...
    def evaluate(self, position: _Real) -> tuple[float, list[float]]: ...
    def run(
        self,
        inverse_mass: _Real,
        step: float,
        steps: int,
        forest_ruth: bool,
        position: _Real,
        momentum: _Real,
        energy: float,
        gradient: _Real,
    ) -> tuple[float, list[float]]: ...
