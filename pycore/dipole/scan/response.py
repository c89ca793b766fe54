"""How each band's score answers to a modulation of each band, measured by planting them.

A mask couples multipoles, and neighbouring bands share a pair of them, so the answer is a matrix.
It is the scores' covariance too, but a sky and its modulated twin measure it with far less noise
than two separate skies do.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import hadamard

from pycore.arrays import Complex, Real
from pycore.dipole.model.derived import coupling, forecast_sd
from pycore.dipole.model.modulation import Modulation, Parameters
from pycore.dipole.quadratic.correlations import Correlator, as_piece, joined
from pycore.dipole.quadratic.planting import added_by
from pycore.dipole.scan.steps import step_shapes
from pycore.dipole.settings import DipoleSettings
from pycore.runtime import ranks
from pycore.sky import harmonics
from pycore.sky.instrument import Instrument
from pycore.sky.null_skies import SKIES_PER_BLOCK, NullSkies, NullSky
from pycore.sky.solver.inverse_covariance import InverseCovariance
from pycore.sky.view import filter_sky
from pycore.sky.workspace import shared_pieces

# So many modes of a band, over all the skies, give its response to about 3%.
WANTED_MODES = 6000
FEWEST_SKIES = 32
MOST_SKIES = 256
# The planted vectors, in units of a full sky's error. It keeps the scores linear in them.
STEP = 0.01

Limits = Sequence[tuple[int, int]]


def response_skies(instrument: Instrument, limits: Limits) -> int:
    """Their number. It is a power of two, and no less than that of the vectors' components."""
    fewest_modes = min((highest + 1) ** 2 - lowest**2 for lowest, highest in limits)
    wanted = min(WANTED_MODES / (instrument.f_sky * fewest_modes), MOST_SKIES)
    return 2 ** int(np.ceil(np.log2(max(wanted, FEWEST_SKIES, 3 * len(limits)))))


def band_response(
    inverse: InverseCovariance, limits: Limits, expected_power: Real | None, seed: int
) -> Real:
    """The derivative of the scores by the vectors. Every MPI rank calls it.

    Both of its axes run over the bands, and within each over x, y and z of the map's frame.
    `expected_power` is as for `Correlations.weighted`.
    """
    instrument = inverse.instrument
    shapes = step_shapes(limits)
    count = response_skies(instrument, limits)

    # Each sky has all bands modulated at once. The signs are orthogonal, which tells them apart.
    signs = hadamard(count)[:, : 3 * len(limits)]
    steps = STEP * np.repeat([forecast_sd(instrument, shape) for shape in shapes], 3)
    vectors = (signs * steps).reshape(count, -1, 3)

    planter = _Planter(inverse, limits)
    library = NullSkies(instrument, seed, "dipole response")

    def compute(batch: range) -> dict[str, Real]:
        skies = [sky for block in library.blocks(batch) for sky in block]
        return planter.twins(skies, vectors[batch.start : batch.stop])

    pieces = shared_pieces(
        instrument,
        compute,
        ranks.batches(range(count), SKIES_PER_BLOCK),
        name="dipole-response",
        depends_on={"seed": seed, "limits": np.array(limits)},
        label="Dipole: the response of the bands",
    )
    couplings = coupling(instrument.spectrum[: shapes.shape[1]], shapes)
    sums = joined(pieces).weighted(couplings, expected_power).reshape(count, 2, -1)
    changes = (sums[:, 0] - sums[:, 1]) / 2
    return changes.T @ signs / (count * steps)


class _Planter:
    def __init__(self, inverse: InverseCovariance, limits: Limits) -> None:
        self._inverse = inverse
        self._limits = limits
        lmax = limits[-1][1]
        self._modulation = Modulation(DipoleSettings(lmax=lmax))
        self._correlate = Correlator(lmax)

        # The solve's accuracy is set for a sky, so it is given a change that is as strong as one.
        kept_pixels = np.count_nonzero(inverse.instrument.mask)
        self._gain = np.sqrt(kept_pixels / (3 * len(limits))) / STEP

    def twins(self, skies: Sequence[NullSky], vectors: Real) -> dict[str, Real]:
        """The correlations of each sky with its vectors [band, axis], and with their opposites."""
        instrument = self._inverse.instrument
        added = [self._added(sky.cmb, own) for sky, own in zip(skies, vectors, strict=True)]
        maps = np.array([harmonics.synthesise(alm, instrument.nside) for alm in added])
        changes = filter_sky(self._inverse, self._gain * maps) / self._gain
        return as_piece(
            self._correlate(sky.filtered(self._inverse) + sign * change)
            for sky, change in zip(skies, changes, strict=True)
            for sign in (1, -1)
        )

    def _added(self, cmb: Complex, vectors: Real) -> Complex:
        transfer = self._inverse.instrument.transfer
        by_band = [
            added_by(self._modulation, Parameters(vector, alpha=0.0), limits, cmb, transfer)
            for limits, vector in zip(self._limits, vectors, strict=True)
        ]
        return np.sum(by_band, axis=0)
