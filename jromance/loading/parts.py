"""A run's network, regularizer, learner and method, from their names."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from jromance.learners.base import Learner, LearnerSetup, Regularizer
from jromance.loading.options import read_options
from jromance.loading.user_code import imported
from jromance.methods.base import Method, MethodSetup
from jromance.networks.base import Network
from jromance.settings.kinds import Options
from jromance.settings.parts import BUILT_IN, LEARNERS, NETWORKS, PARTS, in_section, learner_spec
from jromance.settings.schema import TrainSettings
from jromance.utils.errors import InputError
from jromance.utils.types import UserCode
from jromance_envs import EnvSpec

BASES: dict[str, type] = {
    "network": Network,
    "regularizer": Regularizer,
    "learner": Learner,
    "method": Method,
}


class Part(NamedTuple):
    """A class and its options, or an object that is already made."""

    thing: UserCode
    options: Options

    def make(self, **supplied: Any) -> Any:
        """The object. A constructor gets those of `supplied` that it names."""
        if not isinstance(self.thing, type):
            return self.thing
        wanted = inspect.signature(self.thing).parameters
        return self.thing(
            **{name: supplied[name] for name in supplied if name in wanted}, **self.options
        )


def load_part(part: str, settings: TrainSettings) -> Part:
    """The network, the regularizer, the learner or the user's method that `settings` name."""
    name, base = getattr(settings, part), BASES[part]
    built_in = {"network": NETWORKS.get(name, name), "learner": learner_spec(name).build}
    thing = (
        pkgutil.resolve_name(built_in[part])
        if is_ours(part, settings)
        else imported(name, part, ())
    )
    # A name can come from a settings file, so nothing else is ever called.
    if not issubclass(thing if isinstance(thing, type) else type(thing), base):
        raise InputError(f"the {part} {name} must be a subclass of jromance.api.{base.__name__}")
    factory = thing if isinstance(thing, type) else lambda: thing
    values = in_section(f"{part}_options", **getattr(settings, f"{part}_options"))
    supplied = ("setup",) if part in ("learner", "method") else ("spec", "settings")
    return Part(thing, read_options(name, factory, values, part, supplied))


def is_ours(part: str, settings: TrainSettings) -> bool:
    """Whether that part is built in."""
    return getattr(settings, part) in BUILT_IN[part]


def users_parts(settings: TrainSettings) -> dict[str, Part]:
    """Those of a run's parts that are not built in."""
    return {part: load_part(part, settings) for part in PARTS if not is_ours(part, settings)}


def built_in_base(learner: type) -> str | None:
    """The name of the built-in learner that a user's extends, if any."""
    classes = {pkgutil.resolve_name(spec.build): name for name, spec in LEARNERS.items()}
    return next((classes[one] for one in getattr(learner, "__mro__", ()) if one in classes), None)


def make_learner(spec: EnvSpec, settings: TrainSettings, is_regularized: bool = False) -> Learner:
    """The team that `settings` describe. Only training needs its regularizer."""
    supplied = {"spec": spec, "settings": settings.team}
    network, regularizer = load_part("network", settings).make(**supplied), None
    if is_regularized and not is_ours("regularizer", settings):
        regularizer = load_part("regularizer", settings).make(**supplied)
    setup = LearnerSetup(spec, settings, settings.harden, network, regularizer)
    learner = load_part("learner", settings)
    if not isinstance(learner.thing, type):
        raise InputError(f"the learner {settings.learner} must be a class, which gets a `setup`")
    return learner.make(setup=setup)


def method_maker(settings: TrainSettings) -> Callable[[MethodSetup], Method]:
    """The function that makes the run's method."""
    if is_ours("method", settings):
        return functools.partial(MethodSetup.build, name=settings.method)
    part = load_part("method", settings)
    return lambda setup: part.make(setup=setup)
