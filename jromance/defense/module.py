"""The detector and the reconstructor, and a policy behind them."""

from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.layers import apply, dense
from jromance.networks.policy import Decision, View, Wrapper
from jromance.networks.team import PolicyTeam, Team
from jromance.utils.types import Memory, Params
from jromance_envs import EnvSpec

MESSAGE_SIZE = 32


class Verdict(NamedTuple):
    logits: Array
    """[agents]: positive where the observation seems perturbed."""
    rebuilt: Array
    """[agents, observation_size]"""


class Networks(nn.Module):
    hidden_size: int

    @nn.compact
    def __call__(self, seen: Array, visible: Array, bounds: Array) -> Verdict:
        """Row i depends on agent i's observation and on those of the teammates that it sees."""
        agents, size = seen.shape
        # No clean entry lay outside `bounds`, so the excess is evidence and the rest is tame.
        tame = seen.clip(bounds[:1], bounds[1:])
        excess = jnp.tanh(jnp.abs(seen - tame))
        own = jnp.hstack([tame, excess, jnp.eye(agents)])
        messages = nn.relu(dense(own, MESSAGE_SIZE, "message"))
        heard = visible @ messages / jnp.maximum(visible.sum(1, keepdims=True), 1)
        inputs = jnp.hstack([own, heard, excess.sum(1, keepdims=True)])

        def body(name: str) -> Array:
            hidden = nn.relu(dense(inputs, self.hidden_size, f"{name}_0"))
            return nn.relu(dense(hidden, self.hidden_size, f"{name}_1"))

        # Most entries of a perturbed observation are still right, so each has its own gate.
        hidden = body("reconstructor")
        alarm = self.param("alarm", nn.initializers.constant(8.0), (1, size))
        gates = nn.sigmoid(dense(hidden, size, "gates") + alarm * excess - 3)
        rebuilt = tame + gates * (dense(hidden, size, "estimates") - tame)
        return Verdict(dense(body("detector"), 1, "detector")[:, 0], rebuilt)


@dataclass(frozen=True)
class Defense:
    """Params: "networks", and "bounds", the least and most that each clean entry has been."""

    spec: EnvSpec
    hidden_size: int
    clip_only: bool = False
    """It has no networks, and only keeps each entry within its bounds."""

    def init_params(self, key: Array) -> Params:
        """New weights, and bounds that no observation has widened yet."""
        agents, size = self.spec.num_agents, self.spec.observation_size
        inputs = jnp.zeros((agents, size)), jnp.zeros((agents, agents)), jnp.zeros((2, size))
        networks = {} if self.clip_only else Networks(self.hidden_size).init(key, *inputs)["params"]
        return {"networks": networks, "bounds": jnp.full((2, size), jnp.inf).at[1].set(-jnp.inf)}

    def judge(self, params: Params, seen: Array, visible: Array) -> Verdict:
        """The verdict on observations [agents, size], given who hears whom."""
        if self.clip_only:
            tame = seen.clip(params["bounds"][:1], params["bounds"][1:])
            return Verdict(jnp.where((tame != seen).any(-1), 1.0, -1.0), tame)
        inputs = seen, jnp.float32(visible), params["bounds"]
        return apply(Networks(self.hidden_size), params["networks"], *inputs)

    def loss(self, params: Params, clean: Array, seen: Array, visible: Array) -> Array:
        """Cross-entropy for every agent, and the squared error of the perturbed ones."""
        verdict, is_perturbed = self.judge(params, seen, visible), (seen != clean).any(-1)
        entropy = jax.nn.softplus(jnp.where(is_perturbed, -verdict.logits, verdict.logits))
        errors = ((verdict.rebuilt - clean) ** 2).sum(-1)
        return (entropy + errors * is_perturbed).mean()


@dataclass(frozen=True)
class Defended(Wrapper):
    """Any policy behind a defense."""

    defense: Defense

    def act(
        self, params: Params, memory: Memory, view: View, key: Array
    ) -> tuple[Memory, Decision]:
        """Rebuild the observations that seem perturbed, and then let the policy act."""
        assert view.visible is not None
        verdict = self.defense.judge(params[1], view.observations, view.visible)
        trusted = jnp.where(verdict.logits[:, None] > 0, verdict.rebuilt, view.observations)
        return self.policy.act(params[0], memory, view._replace(observations=trusted), key)


@dataclass(frozen=True, eq=False)
class DefendedTeam(PolicyTeam):
    """A team behind its defense, as an audit meets it."""

    team: Team
    defense: Defense

    def init_params(self, key: Array) -> Params:
        return self.team.init_params(key), self.defense.init_params(key)
