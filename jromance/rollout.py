"""The one place that steps an environment."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Insight, Perturbation, Scene
from jromance.errors import UnplayableError
from jromance.learners.policy import NO_ACTION, Policy, View
from jromance.learners.returns import Outcomes
from jromance_envs import Env, HostedEnv, TimeStep, draws

LEAST_STARTS = 8  # Per attacker and window, so that few games do not replay one start.
NO_LIMIT = 2**30


class Sides(NamedTuple):
    """Who plays: the policy's params, the attack's params, and the attack's limits."""

    team: Any
    attacker: Any
    budget: Array
    radius: Array | float = 0.0


class Frame(NamedTuple):
    """The record of one moment in a game, and of the step that led to it."""

    timestep: TimeStep
    budget: Array
    budget_left: Array
    chosen: Array
    executed: Array
    preferences: Array
    attack_carry: Any
    radius: Array
    perturbation: Perturbation | None = None
    """Of this moment's observations, which `timestep` keeps clean."""

    @property
    def view(self) -> View:
        step, perturbation = self.timestep, self.perturbation
        seen = perturbation.applied(step.observations) if perturbation else step.observations
        return View(seen, step.action_mask, self.chosen, self.executed, step.visible)

    @property
    def scene(self) -> Scene:
        return Scene(self.timestep, self.budget_left, self.budget, self.radius)

    @property
    def outcomes(self) -> Outcomes:
        step = self.timestep
        return Outcomes(step.reward, step.terminated, step.truncated, step.dropped)

    @property
    def forced(self) -> Array:
        """How many actions the attacker changed."""
        return (self.chosen != self.executed).sum(-1)


class Game(NamedTuple):
    """A game in progress."""

    env_state: Any
    memory: Any
    frame: Frame


class Windows(NamedTuple):
    """Stretches of endless games. Consecutive stretches share a frame."""

    memory: Any
    """The policy's memory at the first frame: [attackers, games, ...]."""
    frames: Frame
    """[steps + 1, attackers, games, ...]"""


@dataclass(frozen=True)
class Arena:
    env: Env
    policy: Policy
    attack: Attack

    def start(self, sides: Sides, key: Array, wanted: Array | bool = False) -> Game:
        """A hosted game that is not yet `wanted` comes back dropped, and starts in the loop."""
        env_key, attack_key = jax.random.split(key)
        if isinstance(self.env, HostedEnv):
            env_state, timestep = self.env.reset(env_key, wanted)
        else:
            env_state, timestep = self.env.reset(env_key)
        budget = jnp.int32(NO_LIMIT if self.attack.is_unlimited else sides.budget)
        no_actions = jnp.full(timestep.alive.shape, NO_ACTION, jnp.int32)
        preferences = jnp.zeros(timestep.action_mask.shape)
        carry = self.attack.init(sides.attacker, attack_key)
        actions = no_actions, no_actions, preferences
        frame = Frame(timestep, budget, budget, *actions, carry, jnp.float32(sides.radius))
        return self._perturbed(sides, Game(env_state, self.policy.init(), frame), attack_key)

    def step(self, sides: Sides, game: Game, key: Array) -> Game:
        """Act, perturb the actions, step, and perturb the observations that follow."""
        return self._perturbed(sides, self._acted(sides, game, key), draws.split(key, 3)[1])

    def _acted(self, sides: Sides, game: Game, key: Array) -> Game:
        # Separate keys keep an attack that changes nothing from changing the game.
        policy_key, attack_key, env_key = draws.split(key, 3)
        frame = game.frame
        memory, decision = self.policy.act(sides.team, game.memory, frame.view, policy_key)
        carry, wanted = self.attack.perturb_actions(
            sides.attacker, frame.attack_carry, self._scene(sides, game), decision, attack_key
        )
        chosen = jnp.int32(decision.actions)
        executed = enforce_budget(chosen, jnp.int32(wanted), frame.scene)
        env_state, timestep = self.env.step(game.env_state, executed, env_key)
        frame = frame._replace(
            timestep=timestep,
            budget_left=frame.budget_left - (executed != chosen).sum(),
            chosen=chosen,
            executed=executed,
            preferences=frame.preferences if decision.preferences is None else decision.preferences,
            attack_carry=carry,
        )
        return Game(env_state, memory, frame)

    def _perturbed(self, sides: Sides, game: Game, key: Array) -> Game:
        frame = game.frame._replace(perturbation=None)
        scene = self._scene(sides, game._replace(frame=frame))
        carry, wanted = self.attack.perturb_observations(
            sides.attacker, frame.attack_carry, scene, jax.random.fold_in(key, 1)
        )
        granted = wanted and enforce_radius(wanted, frame.radius)
        return game._replace(frame=frame._replace(attack_carry=carry, perturbation=granted))

    def _scene(self, sides: Sides, game: Game) -> Scene:
        imagine = functools.partial(self._imagine, sides, game)
        insight = Insight(self.policy, sides.team, game.memory, game.frame.view, imagine)
        return game.frame.scene._replace(insight=insight)

    def _imagine(
        self, sides: Sides, game: Game, attack: Attack, params: Any, steps: int, key: Array
    ) -> Any:
        if isinstance(self.env, HostedEnv):
            raise UnplayableError("it needs a simulator, and the real game cannot be branched")
        arena, sides = Arena(self.env, self.policy, attack), sides._replace(attacker=params)
        budget = jnp.int32(NO_LIMIT if attack.is_unlimited else sides.budget)
        left = budget if attack.is_unlimited else jnp.minimum(budget, game.frame.budget_left)
        frame = game.frame._replace(
            budget=budget,
            budget_left=left,
            attack_carry=attack.init(params, key),
            perturbation=None,
        )
        game = arena._perturbed(sides, game._replace(frame=frame), key)

        def advance(state: tuple[Game, Any, Array], key: Array) -> tuple[Any, None]:
            game, carry, is_over = state
            acted = arena._acted(sides, game, key)
            after, done = (
                arena._perturbed(sides, acted, draws.split(key, 3)[1]),
                game.frame.timestep.done,
            )
            # The last moment brings the last reward, so the hook on actions gets to see it too.
            latest = _choose(done, acted.frame.attack_carry, after.frame.attack_carry)
            return (after, _choose(is_over, carry, latest), is_over | done), None

        state = game, game.frame.attack_carry, jnp.bool_(False)
        return jax.lax.scan(advance, state, jax.random.split(key, steps))[0][1]

    def play_episode(
        self, sides: Sides, key: Array, tally: Callable[[Any, Game, Game], Any], total: Any
    ) -> Any:
        """One whole episode: `total` after `tally(total, before, after)` at each step.

        An episode that is dropped is played again from the start.
        """
        start_key, steps_key = jax.random.split(key)

        def begin(wanted: Array | bool = False) -> tuple[Array, Game, Any]:
            return jnp.int32(0), self.start(sides, start_key, wanted), total

        def going(carry: tuple[Array, Game, Any]) -> Array:
            time, game, _ = carry
            timestep = game.frame.timestep
            is_going = ~timestep.done & (time < self.env.spec.max_steps)
            return is_going if timestep.dropped is None else is_going | timestep.dropped

        def advance(carry: tuple[Array, Game, Any]) -> tuple[Array, Game, Any]:
            time, game, total = carry
            after = self.step(sides, game, jax.random.fold_in(steps_key, time))
            carry = time + 1, after, tally(total, game, after)
            if (dropped := after.frame.timestep.dropped) is None:
                return carry
            # Under vmap this also runs for episodes that are over, which must not start again.
            return _choose(dropped, begin(dropped & going((time, game, total))), carry)

        return jax.lax.while_loop(going, advance, begin())[2]

    def start_many(self, sides: Sides, key: Array, shape: tuple[int, ...]) -> Game:
        """Games of `shape` (attackers, games), where `sides.attacker` has a row per attacker."""
        return _over_games(self.start)(sides, jax.random.split(key, shape))

    def collect(self, sides: Sides, games: Game, key: Array, steps: int) -> tuple[Game, Windows]:
        """Advance the games of `start_many`, resetting those that end.

        A reset takes a step of its own, so that an episode's last frame stays in the stream.
        """
        attackers, per_attacker = shape = games.frame.budget.shape
        start_key, steps_key = jax.random.split(key)

        def step_or_restart(sides: Sides, game: Game, fresh: Game, key: Array) -> Game:
            done = game.frame.timestep.done
            if isinstance(self.env, HostedEnv):  # Its episodes cannot be started ahead of time.
                fresh = self.start(sides, key, done)
            return _choose(done, fresh, self.step(sides, game, key))

        def advance(carry: tuple[Game, Game], keys: Array) -> tuple[tuple[Game, Game], Frame]:
            games, fresh = carry
            starts = jax.tree.map(lambda leaf: leaf[:, :per_attacker], fresh)
            games = _over_games(step_or_restart)(sides, games, starts, keys)
            # Starts are drawn once a window and passed round, which is cheaper than resetting
            # every game at every step.
            fresh = jax.tree.map(lambda leaf: jnp.roll(leaf, 1, axis=1), fresh)
            return (games, fresh), games.frame

        carry = (
            games,
            self.start_many(sides, start_key, (attackers, max(per_attacker, LEAST_STARTS))),
        )
        (last, _), frames = jax.lax.scan(
            advance, carry, jax.random.split(steps_key, (steps, *shape))
        )
        frames = jax.tree.map(lambda x, xs: jnp.concatenate([x[None], xs]), games.frame, frames)
        return last, Windows(games.memory, frames)


def enforce_budget(chosen: Array, wanted: Array, scene: Scene) -> Array:
    """Grant the legal changes that the budget covers. Only a change costs (Definition 1)."""
    mask = scene.timestep.action_mask
    legal = (jax.nn.one_hot(wanted, mask.shape[-1], dtype=bool) & mask).any(-1)
    changed = legal & (wanted != chosen)
    return jnp.where(changed & (jnp.cumsum(changed) <= scene.budget_left), wanted, chosen)


def enforce_radius(wanted: Perturbation, radius: Array) -> Perturbation:
    """Shrink an offset into the L1 ball, with a margin for rounding."""
    offset = jnp.where(jnp.isfinite(wanted.offset), wanted.offset, 0)
    norm = jnp.abs(offset).sum()
    offset *= jnp.where(norm > radius, (1 - 1e-6) * radius / norm, 1)
    return Perturbation(jnp.int32(wanted.victim), offset)


def _choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), if_true, if_false)


def _over_games(function: Callable[..., Game]) -> Callable[..., Game]:
    """Map `function(sides, ...)` over attackers, and over each attacker's games."""

    def mapped(sides: Sides, *per_game: Any) -> Game:
        def for_attacker(attacker: Any, *per_game: Any) -> Game:
            own_sides = sides._replace(attacker=attacker)
            return jax.vmap(lambda *one: function(own_sides, *one))(*per_game)

        return jax.vmap(for_attacker)(sides.attacker, *per_game)

    return mapped
