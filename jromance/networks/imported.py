"""The agents of other projects: a list of layers, and a choice of what they are fed."""

import functools
import re
from dataclasses import dataclass
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from jromance.networks.base import Network
from jromance.networks.gru import cell
from jromance.networks.layers import affine, uniform
from jromance.networks.policy import View
from jromance.utils.errors import InputError
from jromance.utils.types import Memory, Params
from jromance_envs import EnvSpec
from jromance_envs.smac import layout

Inputs = Literal[
    "observation action agent",
    "observation agent",
    "observation action",
    "observation",
    "on-policy",
]
ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh}
EPSILONS = {"norm": 1e-5, "flax-norm": 1e-6}
LAYER = re.compile(rf"(dense|gru) ([1-9]\d{{0,3}})|{'|'.join([*ACTIVATIONS, *EPSILONS])}")
MOST_LAYERS, MOST_FRAMES = 64, 64


@dataclass(frozen=True)
class ImportedNetwork(Network):
    """It steps whole teams only, since each agent may have weights of its own."""

    spec: EnvSpec
    layers: str
    """Such as "dense 64, relu, gru 64, norm, dense 9"."""
    inputs: Inputs = "observation action agent"
    frames: Annotated[int, Field(ge=1, le=MOST_FRAMES)] = 1
    """The inputs of so many steps are stacked, the oldest first."""
    is_shared: bool = True

    def __post_init__(self) -> None:
        layers = self.layers.split(", ")
        is_sound = all(map(LAYER.fullmatch, layers)) and len(layers) <= MOST_LAYERS
        if not is_sound or layers[-1] != f"dense {self.spec.num_actions}":
            raise InputError(
                f"the layers {self.layers!r} should read like "
                f"'dense 64, relu, gru 64, dense {self.spec.num_actions}', {MOST_LAYERS} at most"
            )
        if input_size(self.spec, self.inputs) is None:
            raise InputError("on-policy's inputs need SMAC's observations")

    def team_inputs(self, spec: EnvSpec, view: View, last_actions: Array) -> Array:
        if self.inputs == "on-policy":
            return _as_in_on_policy(spec, view, last_actions)
        return super().team_inputs(spec, view, last_actions)[..., places(spec, self.inputs)]

    def init_params(self, key: Array, inputs: Array) -> Params:
        new = functools.partial(self._new_params, width=self.frames * inputs.size)
        if self.is_shared:
            return new(key)
        return jax.vmap(new)(jax.random.split(key, self.spec.num_agents))

    def initial_state(self) -> Memory:
        state = {name: jnp.zeros(size) for name, kind, size in self._layers if kind == "gru"}
        earlier = (self.frames - 1) * (input_size(self.spec, self.inputs) or 0)
        return state | ({"frames": jnp.zeros(earlier)} if earlier else {})

    def step_rows(self, params: Params, states: Memory, inputs: Array) -> tuple[Memory, Array]:
        if self.is_shared:
            return self._through(params, states, inputs)
        teams = jax.tree.map(
            lambda rows: rows.reshape(-1, self.spec.num_agents, rows.shape[1]), (states, inputs)
        )
        after = jax.vmap(self._through, (0, 1, 1), 1)(jax.tree.map(jnp.asarray, params), *teams)
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), after)

    def _through(self, params: Params, states: Memory, values: Array) -> tuple[Memory, Array]:
        after = {}
        if self.frames > 1:
            size, values = values.shape[1], jnp.hstack([states["frames"], values])
            after["frames"] = values[:, size:]
        for name, kind, _ in self._layers:
            own = params.get(name)
            if kind in ACTIVATIONS:
                values = ACTIVATIONS[kind](values)
            elif kind in EPSILONS:
                variance = values.var(-1, keepdims=True)
                normal = jax.nn.standardize(values, variance=variance, epsilon=EPSILONS[kind])
                values = normal * own["scale"][None] + own["bias"][None]
            else:
                values = affine(values, own["kernel"], own["bias"])
            if kind == "gru":
                recurrent = own["recurrent_kernel"], own["recurrent_bias"]
                after[name] = values = cell(*recurrent, states[name], values)[0]
        return after, values

    def _new_params(self, key: Array, width: int) -> Params:
        params: Params = {}
        for number, (name, kind, size) in enumerate(self._layers):
            if kind in EPSILONS:
                params[name] = {"scale": jnp.ones(width), "bias": jnp.zeros(width)}
            elif size:
                outputs = 3 * size if kind == "gru" else size
                shapes = {"kernel": (width, outputs), "bias": (outputs,)}
                if kind == "gru":
                    shapes |= {"recurrent_kernel": (size, outputs), "recurrent_bias": (outputs,)}
                keys = jax.random.split(jax.random.fold_in(key, number), len(shapes))
                drawn = map(uniform(width), keys, shapes.values())
                params[name], width = dict(zip(shapes, drawn, strict=True)), size
        return params

    @property
    def _layers(self) -> list[tuple[str, str, int]]:
        """Each one's name in the params, its kind, and its size or 0."""
        words = (layer.partition(" ") for layer in self.layers.split(", "))
        return [(layer_name(at), kind, int(size or 0)) for at, (kind, _, size) in enumerate(words)]


def layer_name(number: int) -> str:
    """That of a layer in the params."""
    return f"layer_{number}"


def places(spec: EnvSpec, inputs: Inputs) -> np.ndarray:
    """Where those inputs stand among the usual ones, for any but on-policy's."""
    sizes = spec.observation_size, spec.num_actions, spec.num_agents
    kinds = np.repeat(["observation", "action", "agent"], sizes)
    return np.flatnonzero(np.isin(kinds, inputs.split()))


def input_size(spec: EnvSpec, inputs: Inputs) -> int | None:
    """How many numbers those inputs are in this game, if it can give them."""
    if inputs != "on-policy":
        return len(places(spec, inputs))
    added = layout.PLACE + spec.num_agents * (spec.num_actions + 1)
    return spec.observation_size + added if layout.own_size(spec) else None


def _as_in_on_policy(spec: EnvSpec, view: View, last_actions: Array) -> Array:
    """Teammates come first, with their last actions, and the agent has a block like theirs."""
    moves, enemies, allies, own = layout.parts(spec, view.observations)
    agents, batch = spec.num_agents, last_actions.shape
    last, alive = jax.nn.one_hot(last_actions, spec.num_actions), ~view.action_mask[..., :1]
    others = np.nonzero(~np.eye(agents, dtype=bool))[1].reshape(agents, agents - 1)
    # Whether a teammate's action is seen follows its flag, which an attacker may have perturbed.
    allies = jnp.concatenate([allies, last[..., others, :] * (allies[..., :1] > 0.5)], -1)
    place = jnp.concatenate([alive, jnp.zeros((*batch, layout.PLACE - 1))], -1)
    identities = jnp.broadcast_to(jnp.eye(agents), (*batch, agents))
    blocks = allies.reshape(*batch, -1), enemies, moves, place, own, last * alive, identities
    return jnp.concatenate(blocks, -1)
