"""JaxMARL's cooperative games with discrete actions, each with its step limit and options."""

import functools
import warnings
from collections.abc import Callable
from typing import Literal

from jromance_envs.contract import EnvError
from jromance_envs.from_jaxmarl import FromJaxMarl, import_jaxmarl

MPE_STEPS = 25
Kitchen = Literal[
    "cramped_room", "asymm_advantages", "coord_ring", "forced_coord", "counter_circuit"
]


def particles(name: str, /) -> FromJaxMarl:
    """An MPE game whose agents and landmarks are fixed."""
    return FromJaxMarl(name, max_steps=MPE_STEPS, return_scale=25.0)


def spread(num_agents: int = 3, num_landmarks: int = 3, local_ratio: float = 0.5) -> FromJaxMarl:
    """Agents cover landmarks, and avoid each other."""
    _require("num_agents", num_agents, 1, 100)
    _require("num_landmarks", num_landmarks, 1, 100)
    sizes = {"num_agents": num_agents, "num_landmarks": num_landmarks, "local_ratio": local_ratio}
    return FromJaxMarl(
        "MPE_simple_spread_v3", max_steps=MPE_STEPS, return_scale=25.0, won=None, **sizes
    )


def switch_riddle(num_agents: int = 3) -> FromJaxMarl:
    """Prisoners signal through one light."""
    _require("num_agents", num_agents, 3, 100)
    steps = 4 * num_agents - 6
    return FromJaxMarl("switch_riddle", max_steps=steps, return_scale=1.0, num_agents=num_agents)


def hanabi(num_agents: int = 2) -> FromJaxMarl:
    """The card game. No game lasts 100 turns."""
    _require("num_agents", num_agents, 2, 5)
    return FromJaxMarl("hanabi", max_steps=100, return_scale=25.0, num_agents=num_agents)


def overcooked(layout: Kitchen = "cramped_room", max_steps: int = 400) -> FromJaxMarl:
    """Two cooks, paid for deliveries alone: JaxMARL's shaped rewards are left out."""
    _require("max_steps", max_steps, 1, 10_000)
    jaxmarl = import_jaxmarl()
    kitchen = jaxmarl.environments.overcooked.overcooked_layouts[layout]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        game = jaxmarl.make("overcooked", layout=kitchen, max_steps=max_steps)
    return FromJaxMarl(game, max_steps=max_steps, return_scale=max_steps / 2)


def overcooked_v2(layout: str = "cramped_room", max_steps: int = 400) -> FromJaxMarl:
    """The same in its second version, which has more layouts."""
    _require("max_steps", max_steps, 1, 10_000)
    jaxmarl = import_jaxmarl()
    if layout not in (known := jaxmarl.environments.overcooked_v2.overcooked_v2_layouts):
        raise EnvError(f"overcooked_v2 has no layout {layout!r}; it has {', '.join(known)}")
    game = jaxmarl.make("overcooked_v2", layout=layout, max_steps=max_steps)
    return FromJaxMarl(game, max_steps=max_steps, return_scale=max_steps / 2)


def _require(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise EnvError(f"{name} must be between {low} and {high:,}, not {value}")


GAMES: dict[str, Callable[..., FromJaxMarl]] = {
    **{
        name: functools.partial(particles, name)
        for name in ("MPE_simple_v3", "MPE_simple_reference_v3", "MPE_simple_speaker_listener_v4")
    },
    "MPE_simple_spread_v3": spread,
    "switch_riddle": switch_riddle,
    "hanabi": hanabi,
    "overcooked": overcooked,
    "overcooked_v2": overcooked_v2,
}
