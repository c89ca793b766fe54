"""A config's inputs, read and checked: the arguments that a script would pass to the analyses."""

from dataclasses import dataclass
from typing import Self

from pycore import bianchi, dipole, sources
from pycore.bianchi import pipeline as bianchi_pipeline
from pycore.bianchi.high_l import HighL
from pycore.bianchi.high_l_files import read_high_l
from pycore.config.candidate_list import read_candidates
from pycore.config.file import Config
from pycore.config.sky import SkySettings
from pycore.config.sources import SourcesSection
from pycore.dipole import pipeline as dipole_pipeline
from pycore.sky.load import load_observation
from pycore.sky.observation import Observation
from pycore.sources import pipeline as sources_pipeline


def observe(sky: SkySettings, seed: int) -> Observation:
    """The observation, with a simulation's anomalies in it."""
    observation, plan = load_observation(sky, seed=seed), sky.simulate
    if plan is None:
        return observation
    if plan.modulation is not None:
        observation = dipole.simulate(observation, **plan.modulation.model_dump(), seed=seed)
    if plan.pattern is not None:
        observation = bianchi.plant(observation, plan.pattern)
    models = _builtin_models(edge=True)
    planted = [sources.Source(models[each.model], **each.model_dump(exclude={"model"})) for each in plan.sources]
    return sources.plant(observation, planted)


@dataclass(frozen=True)
class SourcesJob:
    section: SourcesSection
    models: list[sources.SourceModel]
    candidates: dict[str, list[sources.Limits]] | None
    confirm_with: Observation | None

    @classmethod
    def load(cls, section: SourcesSection, observation: Observation) -> Self:
        builtin = _builtin_models(edge=section.bubble_edge)
        candidates: dict[str, list[sources.Limits]] | None = None
        if section.candidates is not None:
            listed = read_candidates(section.candidates, builtin)
            candidates = {name: listed[name] for name in section.models}
        confirm_with = None if section.confirm_with is None else load_observation(section.confirm_with, seed=0)
        models = [builtin[name] for name in section.models]
        sources_pipeline.check_request(observation, models, section, candidates, confirm_with)
        return cls(section, models, candidates, confirm_with)

    def plan(self) -> str:
        section, listed = self.section, self.candidates
        work = "a blind search" if listed is None else f"{sum(map(len, listed.values()))} listed candidates"
        return f"Sources: {' and '.join(section.models)}; {work}; {section.method} method, {section.integrator}"


@dataclass(frozen=True)
class Job:
    config: Config
    observation: Observation
    source_inputs: SourcesJob | None
    high_l: HighL | None

    @classmethod
    def load(cls, config: Config) -> Self:
        observation = observe(config.sky, config.seed)
        if config.dipole is not None:
            dipole_pipeline.check_request(observation, config.dipole)
        source_inputs, high_l = None if config.sources is None else SourcesJob.load(config.sources, observation), None
        if config.bianchi is not None:
            high_l = None if config.bianchi.high_l is None else read_high_l(config.bianchi.high_l)
            bianchi_pipeline.check_request(observation, config.bianchi, high_l)
        return cls(config, observation, source_inputs, high_l)

    def plan(self) -> str:
        observation, settings = self.observation, self.config.dipole
        lines = [
            f"Sky: Nside {observation.nside}, {observation.frame}, f_sky {observation.f_sky:.3f}, "
            f"multipoles to {observation.lmax}"
        ]
        if self.source_inputs is not None:
            lines.append(self.source_inputs.plan())
        if settings is not None:
            lines.append(
                f"Dipole: model {settings.model} to l = {settings.lmax}, spectrum {settings.spectrum}; "
                f"{settings.chains} chains at Nside {dipole_pipeline.analysis_nside(observation, settings)}"
            )
        if (section := self.config.bianchi) is not None:
            above = "no high-l likelihood" if self.high_l is None else f"a high-l likelihood to l = {self.high_l.lmax}"
            lines.append(
                f"Bianchi: {', '.join(section.model)}; {' and '.join(section.handedness)}; to l = {section.lmax} at "
                f"Nside {min(observation.nside, section.nside)}; {above}; {section.integrator}"
            )
        return "\n".join(lines)

    def search_sources(self) -> dict[str, sources.ModelResult] | None:
        if (inputs := self.source_inputs) is None:
            return None
        return sources.search(
            self.observation,
            inputs.models,
            settings=inputs.section,
            candidates=inputs.candidates,
            confirm_with=inputs.confirm_with,
            seed=self.config.seed,
        )

    def infer_dipole(self) -> dipole.DipoleResult | None:
        """A result that has not converged is returned too, so that it can be saved."""
        if self.config.dipole is None:
            return None
        try:
            return dipole.infer(self.observation, self.config.dipole, seed=self.config.seed)
        except dipole.NotConverged as error:
            return error.result

    def infer_bianchi(self) -> bianchi.BianchiResult | None:
        if self.config.bianchi is None:
            return None
        return bianchi.infer(self.observation, self.config.bianchi, high_l=self.high_l, seed=self.config.seed)


def _builtin_models(*, edge: bool) -> dict[str, sources.SourceModel]:
    return {"bubble": sources.bubble(edge=edge), "texture": sources.texture()}
