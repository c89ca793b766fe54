"""What all settings share."""

import difflib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_the_keys(cls, given: Any) -> Any:
        known = f"the keys are {', '.join(cls.model_fields)}"
        if not isinstance(given, dict | cls):
            raise ValueError(f"keys with values are needed, not {given!r:.60}; {known}")
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean {nearest[0]!r}?" if nearest else known
                raise ValueError(f"unknown key {key!r}; {hint}")
        return given

    def require_one_of(self, *keys: str) -> None:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise ValueError(f"give exactly one of {', '.join(keys)}")


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Latitude = Annotated[Number, Field(ge=-90, le=90)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
