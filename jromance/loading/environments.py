"""Making the environment that a run's settings name."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_origin

from pydantic import TypeAdapter, ValidationError

from jromance.settings.kinds import ANY_CASE, Count, EnvOptions, Number
from jromance.settings.presets import Values
from jromance.settings.values import ENV_OPTIONS, describe_problem
from jromance.storage.identity import GameId
from jromance.utils.errors import InputError, nearest, notify
from jromance_envs import Env, EnvError, HostedEnv, catalog, running
from jromance_envs.checker import check_shapes

LENIENT_TYPES: dict[Any, Any] = {
    **{int: Count, int | None: Count, float: Number, float | None: Number},
    inspect.Parameter.empty: Any,
}


class MadeEnv(NamedTuple):
    env: Env
    values: Values
    """Its name and all its options, as settings."""
    is_named: bool
    """Whether the user named it, and so takes on the risk of playing what was made for another."""

    @property
    def game(self) -> GameId:
        return GameId.of_env(self.values, self.env)

    def require_made_for(self, subject: str, game: GameId) -> None:
        """Two games can have the same sizes, and another game's attackers would flatter a team."""
        if not (differences := game.differences(self.game)):
            return
        problem = f"{subject} made for another game: {'; '.join(differences[:3])}"
        if not self.is_named:
            raise InputError(f"{problem}. To play anyway, add --env {self.values['env']}")
        notify(problem)


def make_env(given: Values, fallback: Values) -> MadeEnv:
    """The environment in `given`, or else in `fallback`, whose options go with its name."""
    try:
        name = catalog.canonical_name(str(given.get("env", fallback["env"])))
        values = fallback | given if name == fallback["env"] else given
        factory = catalog.find(name)
        options = _read_options(name, inspect.signature(factory, eval_str=True), values)
        env = factory(**options)
        if name not in catalog.BUILT_IN:
            check_shapes(env)
    except EnvError as error:
        raise InputError(str(error)) from error
    values = {"env": name} | {ENV_OPTIONS + key: options[key] for key in options}
    return MadeEnv(env, values, "env" in given)


@contextlib.contextmanager
def playing(env: Env) -> Iterator[None]:
    """Keep `env` open, and report a game that is missing or keeps failing in one line."""
    try:
        with running(env):
            yield
    except EnvError as error:
        raise InputError(str(error)) from None


def require_games(env: Env, seeds: int, setting: str, per_seed: int) -> None:
    """Refuse more endless games than a hosted environment has processes."""
    if isinstance(env, HostedEnv) and (games := seeds * per_seed) > env.capacity:
        raise InputError(
            f"{seeds} x {setting} is {games} games at once, but there are {env.capacity} "
            f"processes; give --env-option processes={games}, or lower those"
        )


def refuse_code_in(folder: Path, env_name: str) -> None:
    """A run folder may come from anyone: never import a module that lies in it."""
    module, is_custom, _ = env_name.partition(":")
    if not is_custom:
        return
    for root in sys.path:
        path = Path(root)
        for part in module.split("."):
            path /= part
            if path.resolve().is_relative_to(folder.resolve()) and any(
                path.parent.glob(f"{part}*")
            ):
                raise InputError(
                    f"{folder} names an environment, {env_name}, whose code lies in that folder; "
                    "if you trust it, name it yourself with --env"
                )


def with_former_options(given: Values, former: Values) -> Values:
    """`given`, over the options that an earlier release took for granted in the same game."""
    options = {name: one for name, one in former.items() if name.startswith(ENV_OPTIONS)}
    return options | given if str(given.get("env")).lower() == "smac-sim/custom" else given


def _read_options(env_name: str, signature: inspect.Signature, values: Values) -> EnvOptions:
    parameters = signature.parameters
    options = {
        name: parameter.default
        for name, parameter in parameters.items()
        if isinstance(parameter.default, bool | int | float | str)
    }
    for setting, value in values.items():
        if (name := setting.removeprefix(ENV_OPTIONS)) == setting:
            continue
        if name not in parameters:
            hint = f"did you mean {nearest(name, parameters)!r}?" if parameters else "it has none"
            raise InputError(f"{env_name} has no option {name!r}; {hint}")
        kind = parameters[name].annotation
        if get_origin(kind) is Literal:
            kind = Annotated[kind, ANY_CASE]
        try:
            options[name] = TypeAdapter(LENIENT_TYPES.get(kind, kind)).validate_python(value)
        except ValidationError as error:
            raise InputError(describe_problem(setting, error.errors()[0])) from None
    for name, parameter in parameters.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and parameter.default is parameter.empty and name not in options:
            raise InputError(
                f"{env_name} needs the option {name!r}: give --env-option {name}=VALUE"
            )
    return options
