"""What teams that were not trained here have in common."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from jromance.evaluation.evaluator import Limits
from jromance.loading.contracts import check_policy
from jromance.loading.environments import MadeEnv, make_env
from jromance.loading.saved import usual_limits
from jromance.loading.user_code import instance, label
from jromance.networks.team import PolicyTeam
from jromance.settings.kinds import Kind
from jromance.storage.folder import Subject
from jromance.utils.errors import InputError
from jromance.utils.types import UserCode, Values
from jromance_envs import Env


class ExternalTeam:
    """One team, which counts as seed 0. It says neither its environment nor its steps."""

    what: ClassVar[str]
    seeds: ClassVar[list[int]] = [0]
    steps: ClassVar[int] = 0
    extra_steps: ClassVar[dict[int, int]] = {0: 0}
    trained_kinds: ClassVar[list[Kind]] = ["actions"]

    @property
    def path(self) -> Path:
        """What names it in messages."""
        raise NotImplementedError

    @property
    def home(self) -> Path:
        """Where what is made for it goes by default."""
        return self.path

    def limits(self, env_name: str) -> Limits:
        """The game's usual limits, since it has none of its own."""
        return usual_limits(env_name)

    def make_env(self, given: Values) -> MadeEnv:
        """The game that `given` must name."""
        if "env" not in given:
            raise InputError(
                f"{self.path} is {self.what}, which does not record its map; "
                "name it with --env, such as smac-sim/2s3z"
            )
        return make_env(given, {"env": None})


@dataclass(frozen=True)
class OwnPolicy(ExternalTeam):
    thing: UserCode
    what: ClassVar[str] = "a policy"

    @property
    def path(self) -> Path:
        return Path(label(self.thing))

    @property
    def subject(self) -> Subject:
        """How results describe it."""
        return Subject(name=label(self.thing))

    def require_policy(self) -> None:
        """Refuse a collection of teams."""
        if isinstance(self.thing, list | tuple | set | dict) and not hasattr(self.thing, "act"):
            kind = type(self.thing).__name__
            raise InputError(
                f"one team goes here, not a {kind}; `evaluate` and `audit` take a list"
            )

    def team(self, env: Env) -> tuple[PolicyTeam, Any]:
        """The checked policy, and its params as one seed's."""
        team = PolicyTeam(instance(self.thing, "policy", ("init", "act"), env))
        params = team.init_params(jax.random.key(0))
        if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(params)):
            raise InputError(f"the params of {label(self.thing)} hold a NaN")
        check_policy(env, team.policy, params)
        return team, jax.tree.map(lambda leaf: np.asarray(leaf)[None], params)
