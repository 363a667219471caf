"""The method interface: who attacks a team while it trains."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import Attack
from jromance.learners.base import Clock, Regularizer
from jromance.learners.returns import Returns
from jromance.networks.team import Team
from jromance.rollout import Ball, Rollout, RolloutParams, Windows
from jromance.settings.kinds import Kind
from jromance.settings.parts import METHODS
from jromance.settings.resolution import attacker_breaches
from jromance.settings.schema import RunSettings
from jromance.settings.stages import HardenSettings, SearchSettings
from jromance.utils.errors import InputError
from jromance.utils.types import Metrics, Params, State
from jromance_envs import Env


class AttackerSet(NamedTuple):
    """Attackers' params with a row each, of which only the `present` ones count."""

    params: Params
    """Each leaf has a row per attacker."""
    present: Array | np.ndarray
    """bool[attackers]"""


@dataclass(frozen=True)
class MethodSetup:
    """What a method is made from."""

    env: Env
    """The game."""
    team: Team
    """The team under attack; its `policy` plays it as tests do."""
    settings: RunSettings
    """The run's. In a sweep, its numbers may be traced."""
    stage: HardenSettings | SearchSettings
    """Those of the stage at hand, such as `envs` and `window`."""
    return_scale: Any
    """The return of a good episode."""
    attacks: Sequence[tuple[Attack, AttackerSet | None]] = ()
    """Those of `--attack`, with any saved attackers."""
    largest_budget: int | None = None
    """A plain number that bounds the budget in `settings`, which may be traced."""

    def build(self, name: str) -> "Method":
        """The built-in method of that name."""
        if name not in METHODS:
            raise InputError(f"{name!r} is no built-in method; there are {', '.join(METHODS)}")
        section = "harden" if isinstance(self.stage, HardenSettings) else "search"
        for breach in attacker_breaches(self.settings, name, section, self.stage):
            raise InputError(breach)
        return pkgutil.resolve_name(METHODS[name].build)(self)

    def returns(self, td_lambda: float) -> Returns:
        """Multi-step targets with the run's discount."""
        return Returns(self.settings.discount, td_lambda, self.settings.bootstrap_time_outs)

    def rollout(self, attack: Attack) -> Rollout:
        """The team's games under `attack`, with no exploration."""
        return Rollout(self.env, self.team.policy, attack, Ball.of(self.settings))


class Turn(NamedTuple):
    """A turn's games, before a method has put its attackers in."""

    rollout: Rollout
    sides: RolloutParams
    envs: int
    window: int
    clock: Clock


class Method:
    """Who attacks a team in training. A subclass has an `attack`, and fills in any hooks.

    A generation is `select`, then `update` after every turn, then `conclude`. Each must give a
    state of the shapes that `init` gave. A constructor may take a `MethodSetup` as `setup`, and
    options.
    """

    attack: Attack
    """The instance that plays in the team's games."""

    @property
    def size(self) -> int:
        """How many attackers share the games equally."""
        return 1

    def init(self, key: Array) -> State:
        """The state at the stage's start: any pytree of arrays, or None."""
        return None

    def select(self, state: State, key: Array, progress: Array) -> State:
        """Open a generation. `progress` is the share of the stage's generations before this one."""
        return state

    def attackers(self, state: State, clock: Clock) -> Params:
        """The attack's params for this turn, with `size` rows."""
        return None

    def limits(self, state: State, budget: Array, radius: Array) -> tuple[Array, Array]:
        """The budget and radius of the episodes that start in this turn, given the run's."""
        return budget, radius

    def update(
        self, state: State, windows: Windows, key: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        """Learn from a turn's games. Its scalars are logged as means over the attackers' turns."""
        return state, {}

    def conclude(
        self, state: State, team: Params, key: Array, progress: Array
    ) -> tuple[State, Metrics]:
        """Close a generation, given the team's params. Its scalars are logged as they are."""
        return state, {}

    @property
    def test_attack(self) -> Attack:
        """The attack as tests meet it, which may explore less."""
        return self.attack

    def saved_attackers(self, state: State) -> AttackerSet | None:
        """The attackers to rank and keep at the end. Their attack needs an `init_params`."""
        return None

    def tested_attackers(self, state: State) -> AttackerSet | None:
        """The attackers that the team meets at a log point. By default, those that are saved."""
        return self.saved_attackers(state)

    def trained_attackers(self, state: State) -> AttackerSet | None:
        """The attackers that have just learned, among which an audit looks for the best."""
        return self.tested_attackers(state)

    @property
    def regularizer(self) -> Regularizer | None:
        """A term that it adds to the team's loss, beside the run's own."""
        return None

    @property
    def shares_attacker_turns(self) -> bool:
        """Whether the team's replay also takes what is played in the attackers' turns."""
        return True

    @property
    def uses_return_scale(self) -> bool:
        """Whether it reads `setup.return_scale`, which is then measured in a user's game."""
        return False

    @property
    def tests_earlier_team(self) -> bool:
        """Whether a log point also tests the team as the generation found it."""
        return False

    @property
    def kinds(self) -> list[Kind]:
        """What it attacks: actions, observations or both."""
        return self.attack.kinds

    def start_games(self, state: State, turn: Turn, key: Array) -> State:
        """New games for the stage. Few methods override this."""
        rollout, sides = self._joined(state, turn)
        return rollout.start_many(sides, key, (self.size, turn.envs // self.size))

    def play_turn(self, state: State, games: State, turn: Turn, key: Array) -> tuple[State, Any]:
        """The games after a turn, and its windows. Few methods override this."""
        rollout, sides = self._joined(state, turn)
        return rollout.collect(sides, games, key, turn.window)

    def _limited(self, state: State, turn: Turn) -> Turn:
        budget, radius = self.limits(state, turn.sides.budget, jnp.float32(turn.sides.radius))
        return turn._replace(sides=turn.sides._replace(budget=jnp.int32(budget), radius=radius))

    def _joined(self, state: State, turn: Turn) -> tuple[Rollout, RolloutParams]:
        sides = self._limited(state, turn).sides
        budget, attackers = (
            sides.budget * self.attack.uses_budget,
            self.attackers(state, turn.clock),
        )
        return replace(turn.rollout, attack=self.attack), sides._replace(
            attacker=attackers, budget=budget
        )
