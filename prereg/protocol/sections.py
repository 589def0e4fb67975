"""What every table of the protocol has in common."""

import difflib
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    model_validator,
)


class Section(BaseModel):
    """A frozen table of the protocol, which answers an unknown key with the nearest valid one."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in valid:
                    near = difflib.get_close_matches(key.lower(), valid, n=1)
                    advice = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(valid)}"
                    raise ValueError(f"unknown key {key!r}; {advice}")
        return data


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("it cannot be empty")
    return text


Text = Annotated[str, AfterValidator(_text)]
