"""The scan of the step's lmax, as a statistic for calibration."""

import numpy as np

from pycore.arrays import Real
from pycore.contract import Description, ScanPoint, Statistic
from pycore.dipole.model import motion
from pycore.dipole.quadratic.score_statistic import MOTION, SPECTRA, ScoreStatistic
from pycore.dipole.quadratic.statistic import DipoleStatistic
from pycore.dipole.resolution import analysed_observation
from pycore.dipole.scan.extent import End, observation_to, scan_end, scanned_cuts
from pycore.dipole.scan.steps import motion_shifts, step_shapes
from pycore.dipole.settings import DipoleSettings
from pycore.sky.geometry import frame_rotation
from pycore.sky.observation import Observation
from pycore.sky.solver.inverse_covariance import InverseCovariance

NAME = "dipole_scan"


class ScanStatistic(ScoreStatistic):
    """The length in σ of a step's quadratic estimate, for each lmax. One solve serves them all."""

    def __init__(
        self, inverse: InverseCovariance, settings: DipoleSettings, end: End, seed: int
    ) -> None:
        cuts = scanned_cuts(settings, end)
        shapes = step_shapes([(settings.lmin, cut) for cut in cuts])
        super().__init__(inverse, settings, shapes, seed, max(end.lmax, settings.lmax))

        method = (
            "The length of the vector's quadratic estimate in units of its error, for a step from "
            f"ℓ = {settings.lmin} to each lmax, with {SPECTRA[settings.spectrum]}. "
            f"The scan ends at ℓ = {end.lmax}, {end.reason}.{self._motion_sentence(shapes[-1:])}"
        )
        self.descriptions = tuple(_description(settings, cuts, cut, method) for cut in cuts)

    def _values(self, score: Real) -> Real:
        return np.sqrt(np.einsum("ai,aij,aj->a", score, self._estimator.inverse_fisher, score))

    def _motion_sentence(self, last_shape: Real) -> str:
        if self._settings.include_motion:
            return MOTION
        [galactic] = motion_shifts(self.instrument, self._settings, last_shape)
        shift = frame_rotation("galactic", self.instrument.frame) @ galactic
        sigmas = np.sqrt(shift @ self._estimator.fisher[-1] @ shift)
        if sigmas <= motion.NOTABLE_SIGMAS:
            return ""
        return (
            f" On the real sky our own motion moves the vector there by "
            f"{np.linalg.norm(shift):.4f}, or {sigmas:.1f}σ. Set dipole.include_motion to take it "
            "out, unless the null skies are simulations that hold it."
        )


def statistics(observation: Observation, settings: DipoleSettings, seed: int) -> list[Statistic]:
    """Those of the model, and of any scan. Every MPI rank calls it."""
    if settings.scan is None:
        analysed = analysed_observation(observation, settings)
        return [DipoleStatistic(analysed.workspace.inverse, settings, seed)]

    end = scan_end(observation, settings)
    scanned = observation_to(observation, settings, end.lmax)
    scan = ScanStatistic(scanned.workspace.inverse, settings, end, seed)
    if settings.model == "none":
        return [scan]
    # The scan's pixels are as fine and its noise floor as low, so its solves serve the model too.
    return [DipoleStatistic(scan.inverse, settings, seed, trained_to=end.lmax), scan]


def _description(settings: DipoleSettings, cuts: range, cut: int, method: str) -> Description:
    return Description(
        name=f"{NAME}_{cut}",
        analysis="dipole",
        title=f"dipole modulation to ℓ = {cut}",
        quantity="|q|/σ",
        method=method,
        stands_for=(),
        scope=(
            f"dipole modulation as a step from ℓ = {settings.lmin} "
            f"to any lmax from {cuts[0]} to {cuts[-1]}"
        ),
        scan=ScanPoint(
            NAME, "dipole modulation to any lmax", "lmax", float(cut), is_standardised=True
        ),
    )
