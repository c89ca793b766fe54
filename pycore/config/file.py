"""A whole config, from YAML."""

from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from pycore.config.base import ConfigPath, Count, Settings
from pycore.config.bianchi import BianchiSection
from pycore.config.dipole import DipoleSettings
from pycore.config.sky import SkySettings
from pycore.config.sources import SourcesSection
from pycore.errors import InputError, reading


class Config(Settings):
    output: ConfigPath | None = None
    seed: Count = 0
    sky: SkySettings
    sources: SourcesSection | None = None
    dipole: DipoleSettings | None = None
    bianchi: BianchiSection | None = None

    @field_validator("sources", "dipole", "bianchi", mode="before")
    @classmethod
    def _empty_means_defaults(cls, section: Any) -> Any:
        return {} if section is None else section

    @model_validator(mode="after")
    def _has_an_analysis(self) -> Self:
        if self.sources is None and self.dipole is None and self.bianchi is None:
            raise ValueError("it asks for no analysis: add a sources, dipole or bianchi section")
        return self


def load_config(path: Path) -> Config:
    with reading(path, "the config"):
        try:
            tree = YAML(typ="safe", pure=True).load(path.read_bytes())
        except MarkedYAMLError as error:
            raise InputError(f"line {error.problem_mark.line + 1}: {error.problem}") from None
        except YAMLError as error:
            raise InputError(f"not YAML: {error}") from None
        if not isinstance(tree, dict):
            raise InputError("it must hold keys such as sky and sources")
        try:
            return Config.model_validate(tree, context={"folder": path.parent})
        except ValidationError as error:
            raise InputError(describe(error)) from None


def describe(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] not in ("missing", "value_error"):
        message += f", not {first['input']!r:.60}"
    return f"{key}: {message}" if key else message
