"""Whether a user's policy or attack keeps its contract, and whether an attack can be played."""

import dataclasses
import functools
import inspect
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Need, Perturbation, Scene
from jromance.attacks.handicaps import Handicap
from jromance.attacks.learned import feature_size
from jromance.attacks.learning import LearningAttack
from jromance.evaluation.evaluator import Opponent
from jromance.learners.base import Learner
from jromance.networks.policy import NO_ACTION, Decision, Policy, View
from jromance.networks.team import Team
from jromance.rollout import Frame, Rollout, RolloutParams
from jromance.utils.errors import InputError, UnplayableError
from jromance.utils.types import Carry, Params, UserCode
from jromance_envs import Env, HostedEnv
from jromance_envs.checker import layout


def check_policy(env: Env, policy: Policy, params: Params) -> None:
    """Types and shapes, and that one step gives no NaN."""
    spec, memory = env.spec, policy.init()
    result = jax.eval_shape(lambda: policy.act(params, memory, _any_view(env), jax.random.key(0)))
    is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Decision)
    require(is_pair, "policy", "act must return (memory, Decision)")
    _require_actions(result[1].actions, spec.num_agents, "policy", "act")
    wanted = spec.num_agents, spec.num_actions
    fits = result[1].preferences is None or is_array(result[1].preferences, jnp.floating, wanted)
    require(fits, "policy", f"its preferences must be float{list(wanted)}, or None")
    same = layout(result[0]) == layout(jax.eval_shape(policy.init))
    require(same, "policy", "init and act give memories of different shapes or dtypes")
    if result[1].preferences is not None:
        act = jax.jit(lambda view: policy.act(params, memory, view, jax.random.key(0))[1].values)
        require(not jnp.isnan(act(_any_view(env))).any(), "policy", "its preferences hold a NaN")


def check_attack(env: Env, team: Team, opponent: Opponent) -> None:
    """The same for an attack. `UnplayableError` says what the team or the game lacks."""
    attack = opponent.attack
    if isinstance(attack, Handicap) and not hasattr(env, attack.method):
        raise UnplayableError(f"it needs a game with the method `{attack.method}`")
    if is_built_in(attack) and isinstance(env, HostedEnv):  # Ours can be made in a simulator.
        env = env.simulator or env
    for need in attack.needs:
        if not _has(need, env, team):
            owner = (
                "the real game cannot be branched"
                if need == "a simulator"
                else "the policy has none"
            )
            raise UnplayableError(f"it needs {need}, and {owner}")
    if is_built_in(attack):
        if attack.forces_actions and not opponent.is_free and not isinstance(team, Learner):
            key, policy = jax.random.key(0), team.policy
            params = team.init_params(key)
            jax.eval_shape(lambda: policy.act(params, policy.init(), _any_view(env), key)[1].values)
        return
    require_hooks(attack, Attack, "attack")
    if isinstance(attack, LearningAttack):
        require_hooks(attack, LearningAttack, "attack", "init_params", "loss")
    before, after = jax.eval_shape(functools.partial(_first_step, env, team, _Checked(attack)))
    require(
        layout(before.attack_carry) == layout(after.attack_carry),
        "attack",
        "its carry changes shape or dtype",
    )
    if isinstance(attack, LearningAttack):
        frames = jax.tree.map(
            lambda one: jax.ShapeDtypeStruct((3, 2, *one.shape), one.dtype), after
        )
        key, size = jax.random.key(0), feature_size(env)
        loss = jax.eval_shape(
            lambda frames: attack.loss(attack.init_params(key, size), frames, key), frames
        )
        require(is_array(loss, jnp.floating, ()), "attack", "loss must give a float scalar")


def require_hooks(thing: UserCode, base: type, what: str, *needed: str) -> None:
    """Refuse a part that lacks a `needed` hook, or has one with other arguments than `base`'s."""
    for name, hook in inspect.getmembers(base, inspect.isfunction):
        if name.startswith("_"):
            continue
        arguments = list(inspect.signature(hook).parameters)[1:]
        form = f"{name}({', '.join(arguments)})"
        require(
            name not in needed or getattr(type(thing), name) is not hook, what, f"it needs {form}"
        )
        require(
            callable(getattr(thing, name)), what, f"its attribute {name} hides a hook; rename it"
        )
        try:
            inspect.signature(getattr(thing, name)).bind(*arguments)
        except TypeError:
            require(False, what, f"its {name} must be a method {form}")


def is_built_in(attack: Attack) -> bool:
    """Whether the attack is one of ours."""
    return type(attack).__module__.startswith("jromance.")


def _first_step(env: Env, team: Team, attack: Attack) -> tuple[Frame, Frame]:
    rollout, key = Rollout(env, team.policy, attack), jax.random.key(0)
    make = getattr(attack.attack if isinstance(attack, _Checked) else attack, "init_params", None)
    sides = RolloutParams(
        team.init_params(key), make and make(key, feature_size(env)), jnp.int32(1), 1.0
    )
    game = rollout.start(sides, key)
    return game.frame, rollout.step(sides, game, key).frame


@dataclasses.dataclass(frozen=True)
class _Checked(Attack):
    attack: Attack

    def init(self, params: Params, key: Array) -> Carry:
        return self.attack.init(params, key)

    def perturb_observations(
        self, params: Params, carry: Carry, scene: Scene, key: Array
    ) -> tuple[Carry, Perturbation | None]:
        result = self.attack.perturb_observations(params, carry, scene, key)
        is_pair = type(result) is tuple and len(result) == 2
        form = "perturb_observations must return (carry, Perturbation)"
        require(is_pair and isinstance(result[1], Perturbation | None), "attack", form)
        if perturbation := result[1]:
            size, victims = scene.timestep.observations.shape[1], jnp.shape(perturbation.victim)[:1]
            fits = is_array(perturbation.victim, jnp.integer, victims)
            form = f"an int victim and a float[{size}] offset, or int[k] and float[k, {size}]"
            fits &= jnp.shape(perturbation.offset) == (*victims, size)
            require(fits, "attack", f"a Perturbation is {form}")
        return result

    def perturb_actions(
        self, params: Params, carry: Carry, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Carry, Array]:
        result = self.attack.perturb_actions(params, carry, scene, decision, key)
        is_pair = type(result) is tuple and len(result) == 2
        require(is_pair, "attack", "perturb_actions must return (carry, actions)")
        _require_actions(result[1], len(decision.actions), "attack", "perturb_actions")
        return result


def _has(need: Need, env: Env, team: Team) -> bool:
    if need == "a simulator":
        return not isinstance(env, HostedEnv)
    if isinstance(team, Learner):
        return True
    key, view, policy = jax.random.key(0), _any_view(env), team.policy
    params = team.init_params(key)

    def probe(params: Params, observations: Array) -> Array:
        values = policy.act(params, policy.init(), view._replace(observations=observations), key)[
            1
        ].values
        return (values * jax.random.normal(key, values.shape)).sum()

    try:
        grads = jax.grad(probe, int(need == "observation gradients"))(params, view.observations)
    except UnplayableError:
        raise
    except (TypeError, ValueError, NotImplementedError):  # JAX's ways to say "not differentiable".
        return False
    return any(jnp.any(jnp.abs(leaf) > 0) for leaf in jax.tree.leaves(grads))


def _any_view(env: Env) -> View:
    spec, none = env.spec, jnp.full(env.spec.num_agents, NO_ACTION, jnp.int32)
    observations = jax.random.uniform(jax.random.key(0), (spec.num_agents, spec.observation_size))
    mask = jnp.ones((spec.num_agents, spec.num_actions), bool)
    return View(observations, mask, none, none, ~jnp.eye(spec.num_agents, dtype=bool))


def is_array(value: Any, kind: type, shape: tuple[int, ...]) -> bool:
    """Whether `value` is an array or a number of that kind and shape."""
    if not (hasattr(value, "dtype") or isinstance(value, int | float | list)):
        return False
    value = jax.eval_shape(jnp.asarray, value)
    return jnp.issubdtype(value.dtype, kind) and value.shape == shape


def _require_actions(actions: Any, agents: int, what: str, source: str) -> None:
    require(
        is_array(actions, jnp.integer, (agents,)), what, f"{source} must give int[{agents}] actions"
    )


def require(holds: bool, what: str, breach: str) -> None:
    """Name the `breach` of a part's contract, unless all `holds`."""
    if not holds:
        raise InputError(f"the {what} breaks the contract: {breach}")
