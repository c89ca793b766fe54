"""What the modulation's statistics share: each is a function of a sky's score."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from pycore.arrays import Real
from pycore.contract import SkyView, Statistic
from pycore.dipole.model import motion
from pycore.dipole.quadratic.correlations import Correlations, Correlator, paired_training
from pycore.dipole.quadratic.estimator import QuadraticEstimator
from pycore.dipole.settings import DipoleSettings
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import MapView

TRAINING_SKIES = 192
SPECTRA = {"fixed": "the spectrum fixed", "sampled": "each multipole scaled to its expected power"}
MOTION = (
    " Our own motion is taken out of the map, unless the null skies are your own simulations: "
    "those must hold it."
)


class ScoreStatistic(Statistic):
    """Every MPI rank makes it.

    Parameters
    ----------
    inverse : InverseCovariance
        Of the analysed instrument.
    settings : DipoleSettings
        Say whether the spectrum is free, and whether our own motion is included.
    shapes : ndarray
        f(ℓ), indexed [index, ℓ] from ℓ = 0 to lmax + 1.
    seed : int
        Of the training skies.
    trained_to : int
        At least lmax. Statistics that have the same one share their training skies.
    """

    def __init__(
        self,
        inverse: InverseCovariance,
        settings: DipoleSettings,
        shapes: Real,
        seed: int,
        trained_to: int,
    ) -> None:
        self.inverse = inverse
        self.instrument = inverse.instrument
        self.fixed_by = inverse.instrument
        self._settings = settings

        lmax = shapes.shape[1] - 2
        self._correlate = Correlator(lmax)
        training = paired_training(inverse, trained_to, TRAINING_SKIES, seed).up_to(lmax)
        self._estimator = QuadraticEstimator(
            self.instrument, shapes, training, free_spectrum=settings.spectrum == "sampled"
        )

    def measure(self, sky: SkyView) -> Real:
        """A value for each description, with the mean field of the training skies."""
        # Our null skies are at rest, so only the map has a motion to take out.
        if isinstance(sky, MapView):
            sky = motion.view_at_rest(sky, self.inverse, self._settings)
        return self._values(self._estimator.score(self._correlations(sky)))

    def reduce_block(self, skies: Sequence[SkyView]) -> Real:
        """Each sky's score with its mean field in it, which holds any motion of theirs."""
        return np.array([self._estimator.sums(self._correlations(sky)).ravel() for sky in skies])

    def values_among(self, reduced: Real, mean_of_others: Callable[[Real], Real]) -> Real:
        """As `measure`, with each sky's mean field from the others."""
        scores = reduced - mean_of_others(reduced)
        return np.array([self._values(score.reshape(-1, 3)) for score in scores])

    @abstractmethod
    def _values(self, score: Real) -> Real:
        """A value for each description, from one sky's score [index, axis]."""

    def _correlations(self, sky: SkyView) -> Correlations:
        return self._correlate(sky.filtered(self.inverse))
