"""ln L/L₀ of a modulation, with the sky's own field marginalised."""

import inspect
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from pycore.dipole.likelihood_ratio.determinant import ExactDeterminant
from pycore.dipole.likelihood_ratio.fitted_determinant import FittedDeterminant
from pycore.dipole.model import motion
from pycore.dipole.model.field import SkyModel
from pycore.dipole.model.modulation import Parameters
from pycore.dipole.model.vector_prior import radius_at_pivot
from pycore.dipole.resolution import analysed_observation
from pycore.dipole.settings import DipoleSettings
from pycore.errors import InputError
from pycore.runtime import ranks
from pycore.sky.geometry import frame_rotation, from_galactic
from pycore.sky.observation import Observation

# In σ. ln L errs by half its square.
SOLVE_ACCURACY = 0.03
# Past this, a factorisation takes over ten times as long as the solve.
HIGHEST_EXACT_LMAX = 32
# The matrices then take some 3 GB, which goes as lmax⁴.
HIGHEST_LMAX = 96


class ModulationLikelihood:
    """ln L/L₀ as a function of the modulation, from `likelihood`. L₀ is that of no modulation.

    Call it as ``ln_l(v_x, v_y, v_z, alpha=0)``, with the Galactic components of the vector v at
    the pivot, and a power law's index α. It gives −∞ outside the settings' prior, whose density it
    does not include. A call waits for no other MPI rank, and depends on no earlier call.

    Attributes
    ----------
    settings : DipoleSettings
        The model.
    nside : int
        That at which the map is analysed.
    """

    def __init__(self, analysed: Observation, settings: DipoleSettings, *, exact: bool) -> None:
        self.settings = settings
        self.nside = analysed.nside
        # Cobaya reads the parameters' names from it, and would take `self` for one.
        self.__signature__ = inspect.signature(self.__call__)

        self._data = analysed.data
        self._inverse = analysed.workspace.inverse
        self._isotropic = self._inverse.solution(self._data, accuracy=SOLVE_ACCURACY / 10)
        self._to_frame = frame_rotation("galactic", analysed.frame)

        # I + PΔ is well conditioned, so single precision errs far less than a fit does.
        determinant = ExactDeterminant(analysed.workspace, settings, float if exact else np.float32)
        self._ln_determinant = determinant if exact else FittedDeterminant(determinant)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as a pool of processes takes, makes the compiled operator again."""
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __call__(self, v_x: float, v_y: float, v_z: float, alpha: float = 0.0) -> float:
        vector = np.array([v_x, v_y, v_z], float)
        low, high = self.settings.alpha_ends
        length = np.hypot.reduce(vector)
        # NaN fails every comparison.
        if not (low <= alpha <= high and length <= radius_at_pivot(self.settings, alpha)):
            return -np.inf
        if not length:
            return 0.0

        parameters = Parameters(self._to_frame @ vector, float(alpha))
        found = self._inverse.solution(
            self._data,
            accuracy=SOLVE_ACCURACY,
            signal=self._model.observed_covariance(self._model.fiducial, parameters),
            guess=self._isotropic.weighted,
        )
        return float(self._isotropic.norm - found.norm - self._ln_determinant(vector, alpha)) / 2

    def towards(
        self, amplitude: float, lon_deg: float, lat_deg: float, alpha: float = 0.0
    ) -> float:
        """ln L/L₀ from the vector's length and direction.

        Parameters
        ----------
        amplitude : float
            A at the pivot, from 0.
        lon_deg, lat_deg : float
            The direction of the stronger side, in Galactic degrees.
        alpha : float, default 0
            A power law's index.

        Returns
        -------
        float
            It is −∞ outside the model's range.
        """
        if not (0 <= amplitude < np.inf and abs(lat_deg) <= 90 and np.isfinite(lon_deg)):
            return -np.inf
        v_x, v_y, v_z = amplitude * from_galactic(lon_deg, lat_deg)
        return self(v_x, v_y, v_z, alpha)

    @cached_property
    def _model(self) -> SkyModel:
        return SkyModel(self._inverse.instrument, self.settings)


def likelihood(
    observation: Observation,
    settings: DipoleSettings | None = None,
    *,
    exact: bool | None = None,
    together: bool = False,
) -> ModulationLikelihood:
    """The likelihood of a modulation as a function, for any sampler.

    The CMB, the masked pixels, the noise and any templates are marginalised. The spectrum is the
    observation's, as with ``spectrum="fixed"``. Making the function takes a solve for each
    modulated mode, and calling it takes one solve.

    Parameters
    ----------
    observation : Observation
        The sky. It is checked and averaged as for `infer`.
    settings : DipoleSettings, optional
        The model and its range. By default it is a step to ℓ = 64. `lmax` may be up to 96.
    exact : bool, optional
        Whether each call works out ln det C exactly, which by default it does to ``lmax=32``.
        Otherwise that is fitted once, until the error of ln L is under 0.02, plus 0.2% of the mean
        ln L/L₀ of skies that have the modulation in question.
    together : bool, default False
        Whether all MPI ranks make this call, and share its work. By default each works alone.

    Returns
    -------
    ModulationLikelihood
        The function ``ln_l(v_x, v_y, v_z, alpha=0)``.

    Raises
    ------
    InputError
        If the map is far from its description, or the settings do not suit it.
    """
    settings = settings or DipoleSettings()
    if settings.model == "none":
        raise InputError("model: none has no modulation, and so no likelihood of one")
    if settings.lmax > HIGHEST_LMAX:
        raise InputError(
            f"the modulation's likelihood holds a matrix of all its modes, so lmax can be at most "
            f"{HIGHEST_LMAX}, not {settings.lmax}; dipole.infer has no such limit"
        )
    if exact is None:
        exact = settings.lmax <= HIGHEST_EXACT_LMAX

    with nullcontext() if together else ranks.each_rank_alone():
        ranks.require_alike(observation=observation, settings=settings, exact=exact)
        analysed = motion.at_rest(analysed_observation(observation, settings), settings)
        return ModulationLikelihood(analysed, settings, exact=exact)
