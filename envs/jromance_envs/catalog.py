"""From a name to an environment."""

import difflib
import functools
import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jromance_envs import jaxmarl_games, smac, smac_sim, smax
from jromance_envs.contract import Env, EnvError
from jromance_envs.predator_prey import PredatorPrey
from jromance_envs.smac_sim.maps import OPEN_GROUND, written

BUILT_IN: dict[str, Callable[..., Env]] = {
    "predator-prey": PredatorPrey,
    **{f"smax/{name}": functools.partial(smax.Smax, name) for name in smax.MAPS},
    **{f"smac-sim/{name}": functools.partial(smac_sim.named_map, name) for name in smac_sim.MAPS},
    "smac-sim/custom": smac_sim.custom_map,
    **{f"smac/{name}": functools.partial(smac.Smac, name) for name in smac.USUAL_MAPS},
    **{f"jaxmarl/{name}": game for name, game in jaxmarl_games.GAMES.items()},
}
SMAC_ONLY_MAPS = {"smax/mmm": "MMM", "smax/mmm2": "MMM2", "smax/1c3s5z": "1c3s5z"}
# The step limit shows in the spec, and the real game says its version once it is open.
NOT_RULES = ("max_steps", "game_version", "processes", "timeout_seconds", "retries")


def make(name: str, **options: Any) -> Env:
    """Make a built-in environment, or a user's own from `package.module:name`."""
    return find(name)(**options)


def find(name: str) -> Callable[..., Env]:
    """The function that makes `name` from its options."""
    name = canonical_name(name)
    if ":" in name:
        return _import(name)
    return BUILT_IN.get(name) or functools.partial(smac.Smac, name.removeprefix("smac/"))


def canonical_name(name: str) -> str:
    """The catalog's spelling of `name`, whatever its letter case."""
    if ":" in name:
        return name
    wanted = name.strip().lower().replace("predator_", "predator-").replace("smac_", "smac-")
    spellings = {known.lower(): known for known in BUILT_IN}
    if wanted in spellings:
        return spellings[wanted]
    if re.fullmatch(r"smac/\w+", wanted):  # The user's copy of SMAC may know it.
        return f"smac/{name.strip().partition('/')[2]}"
    if real := spellings.get(wanted.replace("smac-sim/", "smac/")):
        raise EnvError(f"the simulator lacks that map; the real game has it, as {real}")
    if map_name := SMAC_ONLY_MAPS.get(wanted):
        raise EnvError(f"SMAX has no medivac or colossus: that map is smac-sim/{map_name}")
    raise EnvError(f"unknown environment {name!r}; {_hint(wanted, spellings)}")


def rules(name: str, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and options that tell this game from others, however they were typed."""
    if name == "smac-sim/custom":
        found = smac_sim.custom_map(**options).map
        for map_name, known in smac_sim.MAPS.items():
            if known.lasting(found.max_steps) == found:
                return f"smac-sim/{map_name}", {}
        return name, {
            "allies": written(found.allies),
            "enemies": written(found.enemies),
            "open_ground": found.walkable_y == OPEN_GROUND,
            "enemy_bits_reversed": found.enemy_bits_reversed,
        }
    is_battle = "/" in name
    return name, {key: options[key] for key in options if not (is_battle and key in NOT_RULES)}


def names_an_object(name: str) -> bool:
    """Whether a user's `name` is that of an environment that is already made, and not a class."""
    return ":" in name and not isinstance(find(name), type)


def is_built_in(env: Env) -> bool:
    """Whether the game is one of ours, whose scale of returns is known."""
    return type(env) in (PredatorPrey, smax.Smax, smac_sim.SmacSim, smac.Smac)


def _hint(wanted: str, spellings: Mapping[str, str]) -> str:
    own = "your own is package.module:name"
    if wanted.startswith(("jaxmarl", "mpe", "overcooked", "hanabi")):
        games = ", ".join(f"jaxmarl/{name}" for name in jaxmarl_games.GAMES)
        return f"JaxMARL's cooperative games with discrete actions are smax/MAP, {games}"
    if same_map := [known for key, known in spellings.items() if key.endswith(f"/{wanted}")]:
        return f"that map is {' or '.join(same_map)}"
    if not (close := difflib.get_close_matches(wanted, spellings, n=1, cutoff=0.6)):
        return f"there are smax/MAP, smac-sim/MAP, smac/MAP, jaxmarl/NAME and predator-prey; {own}"
    nearest = spellings[close[0]]
    family = [known for known in BUILT_IN if known.split("/")[0] == nearest.split("/")[0]]
    return f"did you mean {nearest!r}? Its family has {', '.join(family)}; {own}"


def import_object(name: str, what: str, methods: Sequence[str]) -> Any:
    """The class or object at `package.module:name`, which must have `methods`."""
    module, _, attribute = name.partition(":")
    if not attribute:
        raise EnvError(f"the {what} {name!r} should be named as package.module:name")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        hint = "; leave out .py" if module.endswith(".py") else ""
        raise EnvError(f"cannot load the {what} {name!r}: {error}{hint}") from error
    # Names can come from a settings file, so an arbitrary function is never called.
    if lacking := [method for method in methods if not hasattr(found, method)]:
        raise EnvError(
            f"{name!r} is no {what}, nor the class of one: it lacks {' and '.join(lacking)}"
        )
    return found


def _import(name: str) -> Callable[..., Env]:
    found = import_object(name, "environment", ("reset", "step"))
    return found if isinstance(found, type) else lambda: found
