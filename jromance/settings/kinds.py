"""The kinds of value that a setting can take, with their limits."""

import contextlib
import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from jromance.utils.types import Setting, Values


def _as_number(value: Setting) -> Any:
    """Let `1e6` be a count, and keep `true` from being 1."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return float(value)
    return value


def _as_plain(value: Setting) -> Any:
    if not isinstance(value, bool | int | float | str) or value in (math.inf, -math.inf):
        raise ValueError("Input should be a finite number, a word, true or false")
    return value


ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Count = Annotated[int, BeforeValidator(_as_number)]
Number = Annotated[float, BeforeValidator(_as_number)]
Share = Annotated[Number, Field(ge=0, le=1)]
Rate = Annotated[Number, Field(gt=0, le=1)]
Size = Annotated[Count, Field(ge=1, le=4096)]
Pace = Annotated[Number, Field(ge=1e-4, le=10**6)]
"""A count for each turn. A fraction such as 0.25 is one in every fourth turn."""
Temperature = Annotated[Number, Field(ge=0, le=10**6)]
LastAction = Annotated[Literal["executed", "chosen"], ANY_CASE]
Norm = Annotated[Literal["l1", "linf"], ANY_CASE]
Victims = Annotated[Size | Literal["all"], ANY_CASE]
Effort = Annotated[Count, Field(ge=1, le=1024)]
Windows = Annotated[Count, Field(ge=1, le=10**6)]
Steps = Annotated[Count, Field(ge=0, le=10**10)]
Budget = Annotated[Count, Field(ge=0, le=10**6)]
Radius = Annotated[Number, Field(ge=0, le=10**6)]
Episodes = Annotated[Count, Field(ge=1, le=10**7)]
Optimizer = Annotated[Literal["adam", "rmsprop"], ANY_CASE]
Project = Literal["pymarl", "pymarl2", "epymarl"]
Kind = Literal["actions", "observations"]
Options = dict[str, Annotated[bool | int | float | str, BeforeValidator(_as_plain)]]
"""The arguments of an environment's constructor, or of another part's."""


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def defaults_for(cls, values: Values) -> Values:
        """The defaults that hang on other settings, whose `values` are not yet checked."""
        return {}
