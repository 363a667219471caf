"""Refusing the commonest mistakes before the slow imports. The library checks them all again."""

from collections.abc import Mapping
from typing import Any

from jromance.settings.kinds import Section
from jromance.settings.resolution import read_given, resolve
from jromance.settings.schema import RunSettings, TrainSettings, as_list
from jromance.settings.values import flatten, validate
from jromance.utils.errors import InputError
from jromance.utils.paths import is_import_name, user_path


def refuse_early(
    model: type[Section] | None, settings: Mapping[str, Any], others: Mapping[str, Any]
) -> None:
    """`settings` are the flags that `model` defines, and `others` the rest."""
    values = flatten(settings)
    if model is not None:
        if issubclass(model, RunSettings):
            values = read_given(model, others.get("config"), values)
        validate(model, values)
    for path in (one for name in ("team", "sides", "folders") for one in as_list(others.get(name))):
        if not (is_import_name(path) or user_path(path).exists()):
            raise InputError(f"{user_path(path)} does not exist")
    if "env" in values:
        from jromance_envs import EnvError, catalog

        try:
            values["env"] = catalog.canonical_name(values["env"])
        except EnvError as error:
            raise InputError(str(error)) from None
    # A starting team or a sweep would bring settings of its own.
    if model is TrainSettings and "init" not in values and "vary" not in others:
        resolve(TrainSettings, values, {})
