"""The pattern's Bayes factor with the spectrum's shape held, summed over fixed shapes and orientations."""

import numpy as np
from scipy.stats import qmc

from pycore.arrays import Complex, Real
from pycore.bianchi.cosmology.isotropic import Background
from pycore.bianchi.cosmology.whole_prior import NAMES, WholePrior, between
from pycore.bianchi.pattern.matched_filter import Likelihood
from pycore.bianchi.evidence.model import PATTERN_NAMES, PatternModel
from pycore.bianchi.evidence.grid import PatternGrid, orientation_edges
from pycore.bianchi.pattern.maps import pattern_map
from pycore.bianchi.report import words
from pycore.bianchi.evidence.first_proposal import CROWDING
from pycore.bianchi.settings import BianchiSettings, Hand, Pattern
from pycore.contract import Axis, Description, InjectableStatistic, Signal, SkyView
from pycore.runtime.streams import stream
from pycore.sky import harmonics, modes
from pycore.sky.solver.inverse_covariance import InverseCovariance

SHAPES, UNIT_VORTICITY = 1024, 1e-10
METHOD = (
    "The Bayes factor at the given spectrum{}{}, with the mask marginalised exactly, summed over a fixed grid of "
    "shapes and orientations. It stands in for the adaptive integral, and leaves out any other change of the spectrum."
)


class BianchiStatistic(InjectableStatistic):
    def __init__(
        self,
        inverse: InverseCovariance,
        likelihood: Likelihood,
        settings: BianchiSettings,
        hand: Hand,
        *,
        coupled: bool,
        has_high_l: bool,
    ) -> None:
        families = [name for name in settings.model if (name == "open_coupled") == coupled]
        # A high-ℓ likelihood pins the amplitude. Without one, the map's own low multipoles set it.
        self._scaled = not has_high_l and (
            settings.vary_amplitude or families != ["fixed_decoupled"]
        )
        space = WholePrior(settings.priors, NAMES if coupled else ())
        self.inverse, self._model = (
            inverse,
            PatternModel(Background(space, None, likelihood, None), settings, hand),
        )
        cube = qmc.Sobol(self._model.dimensions - 4, rng=stream(0, "pattern shapes")).random(SHAPES)
        cosmology, own = space.place(cube[:, : space.dimensions]), cube[:, space.dimensions :]
        used = np.isfinite(cosmology.ln_density)
        shapes = self._model.shapes(own**CROWDING, cosmology.parameters)[used]
        self._grid = PatternGrid(self._model, self._model.coefficients(shapes))
        weights = np.prod(own[used] ** (CROWDING - 1), axis=1)
        self._shape_weights = weights / weights.sum()
        self._areas = np.outer(*map(np.diff, orientation_edges())).ravel().astype(np.float32)

        self.descriptions = (
            Description(
                f"bianchi_{'coupled_' * coupled}{hand}",
                "bianchi",
                f"a {hand}-handed {'coupled ' * coupled}pattern",
                "ln B",
                METHOD.format(
                    " scaled to the map's power" * self._scaled,
                    ", and the densities drawn from the cosmology's prior" * coupled,
                ),
                tuple(f"bianchi.models.{name}.{hand}.ln_bayes_factor" for name in families),
                scope=words.scope(settings),
                question=settings.question(has_high_l=has_high_l),
            ),
        )
        self.instrument = inverse.instrument
        self.amplitudes = Axis(
            "vorticity", between(settings.priors.vorticity, np.array([0.25, 0.5, 0.75, 1.0]))
        )
        self.sizes = Axis("x", between(settings.priors.x, np.array([0.1, 0.4, 0.8])).round(3))

    def measure(self, sky: SkyView) -> Real:
        filtered = sky.filtered(self.inverse)
        return np.array([self._ln_mean(filtered, None) + self._model.ln_prior_mass])

    def signal(self, cmb: Complex, size: float, rng: np.random.Generator) -> Signal:
        """The densities and the orientation come from the prior."""
        model, settings = self._model, self._model.settings
        cube = rng.random((64, model.dimensions))
        allowed = np.isfinite(
            model.background.space.place(cube[:, : model.cosmic_dimensions]).ln_density
        )
        drawn = model.parameters(cube[allowed])
        values = {name: float(drawn[name][0]) for name in PATTERN_NAMES} | {
            "x": size,
            "vorticity": UNIT_VORTICITY,
        }
        pattern = Pattern(
            handedness=model.hand, emission_redshift=settings.emission_redshift, **values
        )
        return Signal(
            pattern_map(self.inverse.instrument, pattern, settings.lmax) / UNIT_VORTICITY,
            size,
            np.empty(0),
        )

    def draw_truth(self, rng: np.random.Generator) -> tuple[float, float]:
        priors = self._model.settings.priors
        return rng.uniform(*priors.vorticity), rng.uniform(*priors.x)

    def places(self, sky: SkyView, signal: Signal, amplitude: float) -> dict[str, float]:
        filtered = sky.filtered(self.inverse)
        low, high = self._model.settings.priors.vorticity
        ratio = np.exp(self._ln_mean(filtered, amplitude) - self._ln_mean(filtered, None))
        return {"vorticity": float(min(ratio * (amplitude - low) / (high - low), 1.0))}

    def _ln_mean(self, filtered: Complex, highest: float | None) -> float:
        likelihood = self._model.background.low_l
        whitened = harmonics.scale(
            harmonics.truncate(filtered, likelihood.lmax), np.sqrt(likelihood.spectrum)
        )
        y = modes.from_alm(whitened, self.inverse.instrument.frame)
        ln_ratios = self._grid.ln_ratios(
            y, highest, float(y @ y) / likelihood.seen_modes if self._scaled else 1.0
        )
        ln_ratios -= (top := ln_ratios.max())
        by_shape = np.einsum(
            "so,o", np.exp(np.maximum(ln_ratios, -60, out=ln_ratios), out=ln_ratios), self._areas
        )
        return float(top + np.log(by_shape @ self._shape_weights))
