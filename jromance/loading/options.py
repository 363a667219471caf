"""A constructor's arguments, as settings."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, get_origin

from pydantic import TypeAdapter, ValidationError

from jromance.settings.kinds import ANY_CASE, Count, Number, Options
from jromance.settings.presets import Values
from jromance.settings.values import describe_problem
from jromance.utils.errors import InputError, nearest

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
    parameters = inspect.signature(factory, eval_str=True).parameters
    named = {
        name: one
        for name, one in parameters.items()
        if name not in supplied and one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
    }
    options = {
        name: parameter.default
        for name, parameter in named.items()
        if isinstance(parameter.default, bool | int | float | str)
    }
    for setting, value in values.items():
        if (name := setting.removeprefix(f"{part}_options.")) == setting:
            continue
        if name not in named:
            hint = f"did you mean {nearest(name, named)!r}?" if named else "it has none"
            raise InputError(f"{owner} has no option {name!r}; {hint}")
        kind = named[name].annotation
        if kind is inspect.Parameter.empty and name in options:  # Its default shows its type.
            kind = type(named[name].default)
        if get_origin(kind) is Literal:
            kind = Annotated[kind, ANY_CASE]
        try:
            options[name] = TypeAdapter(LENIENT_TYPES.get(kind, kind)).validate_python(value)
        except ValidationError as error:
            raise InputError(describe_problem(setting, error.errors()[0])) from None
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(
                f"{owner} needs the option {name!r}: give --{part}-option {name}=VALUE"
            )
    return options
