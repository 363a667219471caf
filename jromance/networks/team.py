"""What an attacker or an evaluator needs of a team."""

from dataclasses import dataclass
from typing import Protocol

from jax import Array

from jromance.networks.policy import Policy, values_of
from jromance.utils.types import Params
from jromance_envs import TimeStep


class Team(Protocol):
    """A `Learner` is one, and so is any policy in a `PolicyTeam`."""

    @property
    def policy(self) -> Policy:
        """How the team plays in tests."""

    def init_params(self, key: Array) -> Params:
        """Params of the team's shapes."""

    def team_value(self, params: Params, values: Array, actions: Array, step: TimeStep) -> Array:
        """Q_tot of `actions`, given the agents' preferences `values`, as if nobody attacked."""


@dataclass(frozen=True, eq=False)
class PolicyTeam:
    """A user's policy, which can be attacked but not trained."""

    policy: Policy

    def init_params(self, key: Array) -> Params:
        """The policy's attribute `params`, if it has one."""
        return getattr(self.policy, "params", None)

    def team_value(self, params: Params, values: Array, actions: Array, step: TimeStep) -> Array:
        """The sum of the agents' preferences for `actions`."""
        return values_of(values, actions).sum(-1)
