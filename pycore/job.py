"""A config's inputs, read and checked: the arguments that a script would pass to the analyses."""

from dataclasses import dataclass
from typing import Self

from pycore import sources
from pycore.config.candidate_list import read_candidates
from pycore.config.file import Config
from pycore.config.sky import SkySettings
from pycore.sky.load import load_observation
from pycore.sky.observation import Observation
from pycore.sources.pipeline import check_request


@dataclass(frozen=True)
class Job:
    config: Config
    observation: Observation
    models: list[sources.SourceModel]
    candidates: dict[str, list[sources.Limits]] | None
    confirm_with: Observation | None

    @classmethod
    def load(cls, config: Config) -> Self:
        section = config.sources
        builtin = _builtin_models(edge=section.bubble_edge)
        candidates: dict[str, list[sources.Limits]] | None = None
        if section.candidates is not None:
            listed = read_candidates(section.candidates, builtin)
            candidates = {name: listed[name] for name in section.models}
        observation = _observe(config.sky, config.seed)
        confirm_with = None if section.confirm_with is None else _observe(section.confirm_with, config.seed)
        models = [builtin[name] for name in section.models]
        check_request(observation, models, section, candidates, confirm_with)
        return cls(config, observation, models, candidates, confirm_with)

    def plan(self) -> str:
        observation, section = self.observation, self.config.sources
        work = (
            "a blind search"
            if self.candidates is None
            else f"{sum(map(len, self.candidates.values()))} listed candidates"
        )
        return (
            f"Sky: Nside {observation.nside}, {observation.frame}, f_sky {observation.f_sky:.3f}, "
            f"multipoles to {observation.lmax}\n"
            f"Sources: {' and '.join(section.models)}; {work}; {section.method} method, {section.integrator}"
        )

    def search(self) -> dict[str, sources.ModelResult]:
        return sources.search(
            self.observation,
            self.models,
            settings=self.config.sources,
            candidates=self.candidates,
            confirm_with=self.confirm_with,
            seed=self.config.seed,
        )


def _builtin_models(*, edge: bool) -> dict[str, sources.SourceModel]:
    return {"bubble": sources.bubble(edge=edge), "texture": sources.texture()}


def _observe(sky: SkySettings, seed: int) -> Observation:
    observation = load_observation(sky, seed=seed)
    if sky.simulate is None:
        return observation
    models = _builtin_models(edge=True)
    planted = [
        sources.Source(models[each.model], **each.model_dump(exclude={"model"})) for each in sky.simulate.sources
    ]
    return sources.plant(observation, planted)
