"""A config's inputs, read and checked: the arguments that a script would pass to the analyses."""

import functools
from dataclasses import dataclass
from typing import Self

from pycore import bianchi, calibration, dipole, sources
from pycore.bianchi import pipeline as bianchi_pipeline
from pycore.bianchi.high_l import HighL
from pycore.bianchi.high_l_files import read_high_l
from pycore.calibration import pipeline as calibration_pipeline
from pycore.calibration.pipeline import Searches
from pycore.config.candidate_list import read_candidates
from pycore.config.file import Config
from pycore.config.sky import SkySettings
from pycore.config.sources import SourcesSection
from pycore.dipole import pipeline as dipole_pipeline
from pycore.runtime import checkpoint, ranks
from pycore.sky.load import load_observation, read_sky
from pycore.sky.observation import Observation
from pycore.sources import pipeline as sources_pipeline


def observe(sky: SkySettings, seed: int) -> tuple[Observation, str]:
    """The observation, with a simulation's anomalies in it, and where its map came from."""
    (observation, origin), plan = read_sky(sky, seed=seed), sky.simulate
    if plan is None:
        return observation, origin
    if plan.modulation is not None:
        observation = dipole.simulate(observation, **plan.modulation.model_dump(), seed=seed)
    if plan.pattern is not None:
        observation = bianchi.plant(observation, plan.pattern)
    models = _builtin_models(edge=True)
    planted = [sources.Source(models[each.model], **each.model_dump(exclude={"model"})) for each in plan.sources]
    return sources.plant(observation, planted), origin


@dataclass(frozen=True)
class SourcesJob:
    section: SourcesSection
    models: list[sources.SourceModel]
    candidates: dict[str, list[sources.Limits]] | None
    confirm_with: Observation | None

    @classmethod
    def load(cls, section: SourcesSection) -> Self:
        builtin = _builtin_models(edge=section.bubble_edge)
        candidates: dict[str, list[sources.Limits]] | None = None
        if section.candidates is not None:
            listed = read_candidates(section.candidates, builtin)
            candidates = {name: listed[name] for name in section.models}
        confirm_with = None if section.confirm_with is None else load_observation(section.confirm_with, seed=0)
        models = [builtin[name] for name in section.models]
        return cls(section, models, candidates, confirm_with)


@dataclass(frozen=True)
class Job:
    config: Config
    observation: Observation
    origin: str
    source_inputs: SourcesJob | None
    high_l: HighL | None

    @classmethod
    def load(cls, config: Config) -> Self:
        """The small files come first, so that a mistake in one shows at once."""
        files = None if config.bianchi is None else config.bianchi.high_l
        high_l = None if files is None else read_high_l(files)
        source_inputs = None if config.sources is None else SourcesJob.load(config.sources)
        return cls(config, *observe(config.sky, config.seed), source_inputs, high_l)

    def require_alike(self) -> None:
        """Refuse ranks that have read different things from the config's files."""
        inputs = self.source_inputs
        ranks.require_alike(
            sky=self.observation,
            candidates=inputs and inputs.candidates,
            confirm_with=inputs and inputs.confirm_with,
            high_l=self.high_l,
        )

    def check(self) -> None:
        """Each analysis checks for itself too, but only once those before it have run."""
        if (inputs := self.source_inputs) is not None:
            arguments = inputs.models, inputs.section, inputs.candidates, inputs.confirm_with
            sources_pipeline.check_request(self.observation, *arguments)
        if self.config.dipole is not None:
            dipole_pipeline.check_request(self.observation, self.config.dipole)
        if self.config.bianchi is not None:
            bianchi_pipeline.check_request(self.observation, self.config.bianchi, self.high_l)
        if self.config.calibrate is not None:
            calibration_pipeline.check_request(self.observation, self.config.calibrate, self.searches)

    @property
    def searches(self) -> Searches:
        config, inputs = self.config, self.source_inputs
        return Searches(inputs.models if inputs else (), config.dipole, config.bianchi, config.sources, self.high_l)

    def search_sources(self) -> dict[str, sources.ModelResult] | None:
        if (inputs := self.source_inputs) is None:
            return None
        search = functools.partial(
            sources.search,
            self.observation,
            inputs.models,
            settings=inputs.section,
            candidates=inputs.candidates,
            confirm_with=inputs.confirm_with,
            seed=self.config.seed,
        )
        with checkpoint.within("sources"):
            return checkpoint.remembered_by_all("result", search)

    def infer_dipole(self) -> dipole.DipoleResult | None:
        """A result that has not converged is returned too, so that it can be saved."""
        if self.config.dipole is None:
            return None
        try:
            with checkpoint.within("dipole"):
                return dipole.infer(self.observation, self.config.dipole, seed=self.config.seed)
        except dipole.NotConverged as error:
            return error.result

    def infer_bianchi(self) -> bianchi.BianchiResult | None:
        if (section := self.config.bianchi) is None:
            return None
        with checkpoint.within("bianchi"):
            return bianchi.infer(self.observation, section, high_l=self.high_l, seed=self.config.seed)

    def calibrate(self) -> calibration.CalibrationResult | None:
        if (settings := self.config.calibrate) is None:
            return None
        return calibration.calibrate(self.observation, settings, **self.searches._asdict(), seed=self.config.seed)


def _builtin_models(*, edge: bool) -> dict[str, sources.SourceModel]:
    return {"bubble": sources.bubble(edge=edge), "texture": sources.texture()}
