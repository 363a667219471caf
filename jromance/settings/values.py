"""From what users type to validated settings, and back to TOML."""

import os
import tomllib
from collections.abc import Iterator, Mapping

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from jromance.settings.kinds import Section
from jromance.settings.parts import PARTS
from jromance.utils.errors import InputError, nearest
from jromance.utils.paths import PathLike, user_path
from jromance.utils.types import Setting, Values

ENV_OPTIONS = "env_options."
OPTIONS = (ENV_OPTIONS, *(f"{part}_options." for part in PARTS))
"""The prefixes of constructors' arguments, which the constructors themselves define."""


def fields(model: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting of `model`, by dotted name."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from fields(type(field.default), f"{prefix}{name}.")
        elif f"{name}." not in OPTIONS:
            yield prefix + name, field


def known_to(model: type[Section], values: Values) -> Values:
    """Those of `values` that are settings of `model`, but for an environment's options."""
    known = dict(fields(model))
    return {name: value for name, value in values.items() if name in known}


def flatten(nested: Mapping[str, Setting], prefix: str = "") -> Values:
    """Dotted names in one spelling. None means not given."""
    flat: Values = {}
    for key, value in nested.items():
        name = prefix + key.strip().lower().replace("-", "_")
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        entries = flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if twice := entries.keys() & flat.keys():
            raise InputError(f"{min(twice)} is given twice, in different spellings")
        flat |= {name: value for name, value in entries.items() if value is not None}
    return flat


def nest(values: Values) -> Values:
    """The inverse of `flatten`."""
    nested: Values = {}
    for name, value in values.items():
        section, _, leaf = name.partition(".")
        if leaf:
            nested.setdefault(section, {})[leaf] = value
        else:
            nested[name] = value
    return nested


def validate[SectionT: Section](model: type[SectionT], values: Values) -> SectionT:
    """Build `model` from its defaults and `values`, or name the first bad one."""
    known = dict(fields(model))
    for name in values:
        is_option = name.startswith(OPTIONS) and name.partition(".")[0] in model.model_fields
        if name not in known and not is_option:
            raise InputError(f"unknown setting {name!r}; did you mean {_meant(name, known)!r}?")
    try:
        defaults = flatten(model().model_dump()) | model.defaults_for(values)
        return model.model_validate(nest(defaults | values))
    except ValidationError as error:
        problem = error.errors()[0]
        depth = 1 if problem["loc"][0] in known else 2  # A union adds the name of its member.
        name = ".".join(map(str, problem["loc"][:depth]))
        raise InputError(describe_problem(name, problem)) from None


def replaced[SectionT: Section](settings: SectionT, values: Values) -> SectionT:
    """`settings` with `values` in place, unchecked, so that they can be traced."""
    changes = {
        name: replaced(getattr(settings, name), value) if isinstance(value, dict) else value
        for name, value in nest(values).items()
    }
    return settings.model_copy(update=changes)


def describe_problem(name: str, problem: Mapping[str, Setting]) -> str:
    """One line for one of pydantic's errors."""
    value = problem["input"]
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should", 1)
    message = f"{name} cannot be {value!r}: {reason}"
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].split("'")[1::2]
        message += f"; did you mean {nearest(str(value), choices)!r}?"
    return message


def _meant(name: str, known: Mapping[str, Setting]) -> str:
    """Prefer the same name in another section to a similar one in this section."""
    leaf = "first_seed" if name == "seed" else name.rpartition(".")[2]  # `seeds` is their number.
    return nearest(name, [other for other in known if other.rpartition(".")[2] == leaf] or known)


def read_toml(typed: PathLike) -> Values:
    """The tables of a settings file."""
    path = user_path(typed)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
