"""The one place that steps an environment."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import Attack, Insight, Perturbation, Scene
from jromance.attacks.norms import Norm, size_of
from jromance.networks.policy import NO_ACTION, Decision, Policy, View
from jromance.utils.devices import take_rows
from jromance.utils.dice import with_new_keys
from jromance.utils.errors import UnplayableError
from jromance.utils.sharing import in_shares
from jromance.utils.types import Carry, Memory, Params, PyTree, State
from jromance_envs import Env, HostedEnv, TimeStep, draws

LEAST_STARTS = 8  # Per attacker and window, so that few games do not replay one start.
NO_LIMIT = 2**30


class Ball(NamedTuple):
    """How a perturbation is measured, and how many agents may get one in a step."""

    norm: Norm = "l1"
    victims: int | Literal["all"] = 1

    @classmethod
    def of(cls, limits: Any) -> "Ball":
        """That of a run's settings, or of a test's limits."""
        return cls(limits.norm, limits.victims)


PAPERS_BALL = Ball()


class RolloutParams(NamedTuple):
    """Who plays: the policy's params, the attack's params, and the attack's limits."""

    team: Params
    attacker: Params
    budget: Array
    radius: Array | float = 0.0


class Outcomes(NamedTuple):
    """What the step into each frame brought, with time first."""

    reward: Array
    """The team's."""
    terminated: Array
    """Whether the game ended by its own rules."""
    truncated: Array
    """Whether its time ran out."""
    dropped: Array | None = None
    """On the real game, whether the step was lost."""

    @property
    def done(self) -> Array:
        """Whether the episode ended at this frame."""
        return self.terminated | self.truncated

    def for_each(self, count: int) -> "Outcomes":
        """The same for each of `count` agents, along a new last axis."""
        return jax.tree.map(lambda leaf: leaf[..., None].repeat(count, -1), self)

    @property
    def is_step(self) -> Array:
        """Whether a step of the game leads on from each frame but the last."""
        going = ~self.done[:-1]  # What follows an episode's last frame is a reset.
        return going if self.dropped is None else going & ~self.dropped[1:]


class Frame(NamedTuple):
    """The record of one moment in a game, and of the step that led to it."""

    timestep: TimeStep
    """The game's moment, with clean observations."""
    budget: Array
    """The episode's whole budget."""
    budget_left: Array
    """What remains of it."""
    chosen: Array
    """[agents]: the team's actions in the step into this frame, or -1 at a start."""
    executed: Array
    """[agents]: those that the game got, after any attack."""
    preferences: Array
    """[agents, actions]: those behind `chosen`."""
    attack_carry: Carry
    """After that step's hook on actions, and this frame's hook on observations."""
    radius: Array
    """The episode's bound on offsets."""
    perturbation: Perturbation | None = None
    """Of this moment's observations, which `timestep` keeps clean."""

    @property
    def view(self) -> View:
        """What the team sees, with any perturbation."""
        step, perturbation = self.timestep, self.perturbation
        seen = perturbation.applied(step.observations) if perturbation else step.observations
        return View(seen, step.action_mask, self.chosen, self.executed, step.visible)

    @property
    def scene(self) -> Scene:
        """What an attacker sees, without its `insight`."""
        return Scene(self.timestep, self.budget_left, self.budget, self.radius)

    @property
    def outcomes(self) -> Outcomes:
        """The reward and the ending that the step into this frame brought."""
        step = self.timestep
        return Outcomes(step.reward, step.terminated, step.truncated, step.dropped)

    @property
    def forced(self) -> Array:
        """How many actions the attacker changed."""
        return (self.chosen != self.executed).sum(-1)


class RolloutState(NamedTuple):
    """A game in progress."""

    env_state: State
    memory: Memory
    frame: Frame


class Windows(NamedTuple):
    """Stretches of endless games. Consecutive stretches share a frame."""

    memory: Memory
    """The policy's memory at the first frame: [attackers, games, ...]."""
    frames: Frame
    """[steps + 1, attackers, games, ...]"""


@dataclass(frozen=True)
class Rollout:
    env: Env
    policy: Policy
    attack: Attack
    ball: Ball = PAPERS_BALL

    def start(self, sides: RolloutParams, key: Array, wanted: Array | bool = False) -> RolloutState:
        """A hosted game that is not yet `wanted` comes back dropped, and starts in the loop."""
        env_key, attack_key = jax.random.split(key)
        if isinstance(self.env, HostedEnv):
            env_state, timestep = self.env.reset(env_key, wanted)
        else:
            env_state, timestep = self.env.reset(env_key)
        change_key = jax.random.fold_in(attack_key, 2)
        env_state, timestep = self.attack.change_start(self.env, env_state, timestep, change_key)
        budget = jnp.int32(NO_LIMIT if self.attack.is_unlimited else sides.budget)
        no_actions = jnp.full(timestep.alive.shape, NO_ACTION, jnp.int32)
        preferences = jnp.zeros(timestep.action_mask.shape)
        carry = self.attack.init(sides.attacker, attack_key)
        actions = no_actions, no_actions, preferences
        frame = Frame(timestep, budget, budget, *actions, carry, jnp.float32(sides.radius))
        return self._perturbed(
            sides, RolloutState(env_state, self.policy.init(), frame), attack_key
        )

    def step(self, sides: RolloutParams, game: RolloutState, key: Array) -> RolloutState:
        """Act, perturb the actions, step, and perturb the observations that follow."""
        # Separate keys keep an attack that changes nothing from changing the game.
        policy_key, attack_key, env_key = draws.split(key, 3)
        choice = self.policy.act(sides.team, game.memory, game.frame.view, policy_key)
        return self._after(sides, game, choice, attack_key, env_key)

    def _after(
        self,
        sides: RolloutParams,
        game: RolloutState,
        choice: tuple[Memory, Decision],
        attack_key: Array,
        env_key: Array,
    ) -> RolloutState:
        """The rest of a step, once the team has made its `choice`: its next memory and decision."""
        frame, (memory, decision) = game.frame, choice
        carry, wanted = self.attack.perturb_actions(
            sides.attacker,
            frame.attack_carry,
            self._scene(sides, game, choice),
            decision,
            attack_key,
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
        return self._perturbed(sides, RolloutState(env_state, memory, frame), attack_key)

    def _perturbed(self, sides: RolloutParams, game: RolloutState, key: Array) -> RolloutState:
        frame = game.frame._replace(perturbation=None)
        scene = self._scene(sides, game._replace(frame=frame))
        carry, wanted = self.attack.perturb_observations(
            sides.attacker, frame.attack_carry, scene, jax.random.fold_in(key, 1)
        )
        granted = wanted and enforce_radius(wanted, scene)
        return game._replace(frame=frame._replace(attack_carry=carry, perturbation=granted))

    def _scene(self, sides: RolloutParams, game: RolloutState, choice: Any = None) -> Scene:
        imagine = functools.partial(self._imagine, sides, game, choice)
        insight = Insight(self.policy, sides.team, game.memory, game.frame.view, imagine)
        agents, (norm, victims) = self.env.spec.num_agents, self.ball
        victims = agents if victims == "all" else min(victims, agents)
        return game.frame.scene._replace(insight=insight, norm=norm, victims=victims)

    def _imagine(
        self,
        sides: RolloutParams,
        game: RolloutState,
        choice: Any,
        attack: Attack,
        params: Params,
        steps: Any,
        key: Array,
    ) -> Any:
        """A `choice` that the team has made at this step stands, unless `attack` could sway it."""
        if isinstance(self.env, HostedEnv):
            raise UnplayableError("it needs a simulator, and the real game cannot be branched")
        rollout, sides = replace(self, attack=attack), sides._replace(attacker=params)
        init_key, dice_key, redraw_key, policy_key, attack_key, steps_key = draws.split(key, 6)
        env_state, memory, choice = with_new_keys((game.env_state, game.memory, choice), dice_key)
        if redraw := getattr(self.env, "redraw", None):
            env_state = redraw(env_state, redraw_key)
        budget = jnp.int32(NO_LIMIT if attack.is_unlimited else sides.budget)
        left = budget if attack.is_unlimited else jnp.minimum(budget, game.frame.budget_left)
        frame = game.frame._replace(
            budget=budget, budget_left=left, attack_carry=attack.init(params, init_key)
        )
        game = rollout._perturbed(sides, RolloutState(env_state, memory, frame), attack_key)
        if choice is None or attack.uses_radius:
            choice = self.policy.act(sides.team, game.memory, game.frame.view, policy_key)

        def advance(state: tuple[Array, RolloutState, Any]) -> tuple[Array, RolloutState, Any]:
            time, game, choice = state
            policy_key, *keys = draws.split(draws.fold_in(steps_key, time), 3)
            game = rollout._after(sides, game, choice, *keys)
            return (
                time + 1,
                game,
                self.policy.act(sides.team, game.memory, game.frame.view, policy_key),
            )

        time, game, choice = jax.lax.while_loop(
            lambda state: (state[0] < steps) & ~state[1].frame.timestep.done,
            advance,
            (jnp.int32(0), game, choice),
        )
        # The last moment brings the last reward, so the hook on actions gets to see it too.
        carry, scene = game.frame.attack_carry, rollout._scene(sides, game, choice)
        return _choose(
            time < steps,
            attack.perturb_actions(params, carry, scene, choice[1], policy_key)[0],
            carry,
        )

    def play_episode(
        self,
        sides: RolloutParams,
        key: Array,
        tally: Callable[[Any, RolloutState, RolloutState], Any],
        total: Any,
    ) -> Any:
        """One whole episode: `total` after `tally(total, before, after)` at each step.

        An episode that is dropped is played again from the start.
        """
        start_key, steps_key = jax.random.split(key)

        def begin(wanted: Array | bool = False) -> tuple[Array, RolloutState, Any]:
            return jnp.int32(0), self.start(sides, start_key, wanted), total

        def going(carry: tuple[Array, RolloutState, Any]) -> Array:
            time, game, _ = carry
            timestep = game.frame.timestep
            is_going = ~timestep.done & (time < self.env.spec.max_steps)
            return is_going if timestep.dropped is None else is_going | timestep.dropped

        def advance(carry: tuple[Array, RolloutState, Any]) -> tuple[Array, RolloutState, Any]:
            time, game, total = carry
            after = self.step(sides, game, jax.random.fold_in(steps_key, time))
            carry = time + 1, after, tally(total, game, after)
            if (dropped := after.frame.timestep.dropped) is None:
                return carry
            # Under vmap this also runs for episodes that are over, which must not start again.
            return _choose(dropped, begin(dropped & going((time, game, total))), carry)

        return jax.lax.while_loop(going, advance, begin())[2]

    def frame_shapes(self, attacker: Params, *batch: int) -> Frame:
        """Those of a `batch` of frames. The attack must not read the team's params at the start."""
        frame = jax.eval_shape(
            self.start, RolloutParams(None, attacker, jnp.int32(0)), jax.random.key(0)
        ).frame
        return jax.tree.map(
            lambda one: jax.ShapeDtypeStruct((*batch, *one.shape), one.dtype), frame
        )

    def start_many(self, sides: RolloutParams, key: Array, shape: tuple[int, ...]) -> RolloutState:
        """Games of `shape` (attackers, games), where `sides.attacker` has a row per attacker."""
        return _over_games(self.start)(sides, jax.random.split(key, shape))

    def collect(
        self, sides: RolloutParams, games: RolloutState, key: Array, steps: int
    ) -> tuple[RolloutState, Windows]:
        """Advance the games of `start_many`, resetting those that end.

        A reset takes a step of its own, so that an episode's last frame stays in the stream.
        """
        attackers, per_attacker = shape = games.frame.budget.shape
        start_key, steps_key = jax.random.split(key)

        def step_or_restart(
            sides: RolloutParams, game: RolloutState, fresh: RolloutState, key: Array
        ) -> RolloutState:
            done = game.frame.timestep.done
            if isinstance(self.env, HostedEnv):  # Its episodes cannot be started ahead of time.
                fresh = self.start(sides, key, done)
            return _choose(done, fresh, self.step(sides, game, key))

        # Starts are drawn once a window and passed round, which is cheaper than resetting every
        # game at every step.
        count = max(per_attacker, LEAST_STARTS)
        starts = self.start_many(sides, start_key, (attackers, count))
        places = (np.arange(per_attacker)[None] - np.arange(steps)[:, None]) % count

        def advance(games: RolloutState, inputs: tuple[Array, Array]) -> tuple[RolloutState, Frame]:
            fresh = take_rows(starts, np.s_[:, inputs[0]])
            games = _over_games(step_or_restart)(sides, games, fresh, inputs[1])
            return games, games.frame

        def play(games: RolloutState, places: Array, keys: Array) -> tuple[Any, Frame]:
            last, frames = jax.lax.scan(advance, games, (places, keys))
            frames = jax.tree.map(lambda x, xs: jnp.vstack([x[None], xs]), games.frame, frames)
            return (last.env_state, last.memory), frames

        keys = jax.random.split(steps_key, (steps, *shape))
        (state, memory), frames = in_shares(play, (1, 1, 2), (1, 2))(games, places, keys)
        return RolloutState(state, memory, take_rows(frames, -1)), Windows(games.memory, frames)


def enforce_budget(chosen: Array, wanted: Array, scene: Scene) -> Array:
    """Grant the legal changes that the budget covers. Only a change costs (Definition 1)."""
    mask = scene.timestep.action_mask
    legal = (jax.nn.one_hot(wanted, mask.shape[-1], dtype=bool) & mask).any(-1)
    changed = legal & (wanted != chosen)
    return jnp.where(changed & (jnp.cumsum(changed) <= scene.budget_left), wanted, chosen)


def enforce_radius(wanted: Perturbation, scene: Scene) -> Perturbation:
    """Keep as many victims as are allowed, each once, and shrink their offsets into the ball."""
    victim, radius = jnp.int32(wanted.victim), scene.radius
    offset = jnp.where(jnp.isfinite(wanted.offset), wanted.offset, 0)
    if victim.ndim:
        victim, offset = victim[: scene.victims], offset[: scene.victims]
        offset *= ~jnp.tril(victim[:, None] == victim[None], -1).any(1, keepdims=True)
    if scene.norm == "linf":
        return Perturbation(victim, offset.clip(-radius, radius))
    size = size_of(offset, scene.norm)[..., None]
    # The margin is for rounding.
    return Perturbation(victim, offset * jnp.where(size > radius, (1 - 1e-6) * radius / size, 1))


def _choose(condition: Array, if_true: PyTree, if_false: PyTree) -> PyTree:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), if_true, if_false)


def _over_games(function: Callable[..., RolloutState]) -> Callable[..., RolloutState]:
    """Map `function(sides, ...)` over attackers, and over each attacker's games."""

    def mapped(sides: RolloutParams, *per_game: Any) -> RolloutState:
        def for_attacker(attacker: Params, *per_game: Any) -> RolloutState:
            own_sides = sides._replace(attacker=attacker)
            return jax.vmap(lambda *one: function(own_sides, *one))(*per_game)

        return jax.vmap(for_attacker)(sides.attacker, *per_game)

    return mapped
