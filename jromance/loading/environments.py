"""Making the environment that a run's settings name."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from jromance.loading.options import read_options
from jromance.settings.values import ENV_OPTIONS
from jromance.storage.identity import GameId
from jromance.utils.errors import InputError, notify
from jromance.utils.jit import open_cache
from jromance.utils.paths import is_import_name
from jromance.utils.types import Values
from jromance_envs import Env, EnvError, HostedEnv, catalog, running
from jromance_envs.checker import check_shapes


class MadeEnv(NamedTuple):
    env: Env
    values: Values
    """Its name and all its options, as settings."""
    is_named: bool
    """Whether the user named it, and so takes on the risk of playing what was made for another."""

    @property
    def game(self) -> GameId:
        """What tells this game from others."""
        return GameId.of_env(self.values, self.env)

    def brought_up(self, subject: str, game: GameId) -> GameId:
        """`game` under today's rules, if those replaced its own. A note then says so."""
        if not self.game.succeeds(game):
            return game
        notify(
            f"{subject} made under version {game.version} of the rules of {game.name}. This is "
            f"version {self.game.version}, and results of the two are kept apart"
        )
        return game.under(self.game.version)

    def require_made_for(self, subject: str, game: GameId) -> None:
        """Two games can have the same sizes, and another game's attackers would flatter a team."""
        if not (differences := self.brought_up(subject, game).differences(self.game)):
            return
        problem = f"{subject} made for another game: {'; '.join(differences[:3])}"
        if not self.is_named:
            raise InputError(f"{problem}. To play anyway, add --env {self.values['env']}")
        notify(problem)


def make_env(given: Values, fallback: Values) -> MadeEnv:
    """The environment in `given`, or else in `fallback`, whose options go with its name."""
    open_cache()  # JaxMARL compiles dozens of tiny programs as it is imported.
    try:
        name = catalog.canonical_name(str(given.get("env", fallback["env"])))
        values = fallback | given if name == fallback["env"] else given
        factory = catalog.find(name)
        options = read_options(name, factory, values, "env")
        env = factory(**options)
        if is_import_name(name):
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


def with_former_options(given: Values, former: Values) -> Values:
    """`given`, over the options that an earlier release took for granted in the same game."""
    options = {name: one for name, one in former.items() if name.startswith(ENV_OPTIONS)}
    return options | given if str(given.get("env")).lower() == "smac-sim/custom" else given
