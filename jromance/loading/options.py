"""A constructor's arguments, as settings."""

import builtins
import inspect
import math
import types
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from jromance.settings.kinds import ANY_CASE, Count, Number, Options
from jromance.settings.values import describe_problem
from jromance.utils.errors import InputError, nearest
from jromance.utils.types import Values

LENIENT_TYPES: dict[Any, Any] = {
    **{int: Count, int | None: Count, float: Number, float | None: Number},
    inspect.Parameter.empty: Any,
}


def read_options(
    owner: str,
    factory: Callable[..., Any],
    values: Values,
    part: str,
    supplied: Collection[str] = (),
) -> Options:
    """The arguments for `factory`: its plain defaults, under the `values` in `part`'s options.

    Those that are `supplied` come from elsewhere. `owner` names it in errors.
    """
    parameters = inspect.signature(factory).parameters
    named = {
        name: one
        for name, one in parameters.items()
        if name not in supplied and one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
    }
    options = {
        name: parameter.default
        for name, parameter in named.items()
        if isinstance(parameter.default, bool | int | float | str)
        and parameter.default not in (math.inf, -math.inf)
    }
    for setting, value in values.items():
        if (name := setting.removeprefix(f"{part}_options.")) == setting:
            continue
        # Settings are in lower case.
        name = next((one for one in named if name in (one, one.lower())), name)
        if name not in named:
            hint = f"did you mean {nearest(name, named)!r}?" if named else "it has none"
            raise InputError(f"{owner} has no option {name!r}; {hint}")
        kind = _kind(factory, named[name])
        try:
            options[name] = TypeAdapter(kind).validate_python(value)
        except PydanticUserError:
            raise InputError(f"{setting} is no plain value; name an instance that has it") from None
        except ValidationError as error:
            raise InputError(describe_problem(setting, error.errors()[0])) from None
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(
                f"{owner} needs the option {name!r}: give --{part}-option {name}=VALUE"
            )
    return options


def _kind(factory: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """An argument's type, as lenient as a setting's. With no annotation, its default shows it."""
    kind = parameter.annotation
    if isinstance(kind, str):  # Another annotation may name what only a type checker imports.
        scope = vars(inspect.getmodule(factory) or builtins)
        holder = types.SimpleNamespace(__annotations__={"kind": kind})
        try:
            kind = get_type_hints(holder, scope, include_extras=True)["kind"]
        except NameError:
            kind = Any
    if kind is parameter.empty and isinstance(parameter.default, bool | int | float | str):
        kind = type(parameter.default)
    return (
        Annotated[kind, ANY_CASE] if get_origin(kind) is Literal else LENIENT_TYPES.get(kind, kind)
    )
