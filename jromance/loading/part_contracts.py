"""Whether a user's network, regularizer, learner or method keeps its contract.

Each check traces the part on shapes alone, so it names a breach before anything is compiled.
"""

import dataclasses
import inspect
import re
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack
from jromance.evaluation.evaluator import Opponent
from jromance.learners.base import Clock, Learner, Regularizer, with_setup
from jromance.learners.batch import Batch
from jromance.loading.contracts import check_attack, is_array, require, require_hooks
from jromance.methods.base import AttackerSet, Method, Turn
from jromance.methods.composition import Extension, Mixture
from jromance.methods.stage import Stage
from jromance.networks.agents import Agents
from jromance.networks.base import Network
from jromance.storage.metrics import COLUMNS
from jromance.utils.types import Params, PyTree, State
from jromance_envs.checker import layout

TAKEN = {"seed", "stage", "steps", "episodes", "rewards", "finite", "lost_episodes"}
TAKEN |= {name for name in COLUMNS if name.endswith(("win_rate", "return"))}
"""What a run itself logs, and so no part's metric may be called."""


def check_network(learner: Learner) -> None:
    """Check the types and shapes of one agent's step."""
    network, spec = learner.setup.network, learner.setup.spec
    require_hooks(network, Network, "network", "init_params", "step")

    def trace() -> None:
        params, state = learner.policy.init_params(_key()), network.initial_state()
        _require_weights(params, "network")
        inputs = learner.policy.blank_inputs()
        after, outputs = _pair(
            network.step(params, state, inputs), "network", "step", "(state, outputs)"
        )
        form = f"step must give float[{spec.num_actions}] outputs, not {_shown(outputs)}"
        require(is_array(outputs, jnp.floating, (spec.num_actions,)), "network", form)
        _require_alike(state, after, "network", "initial_state and step")

    jax.eval_shape(trace)


def check_learner(learner: Learner) -> None:
    """Check what a team needs before it plays: its hooks, its params and its policy."""
    require_hooks(learner, Learner, "learner")
    kind = type(learner)
    learns = kind.loss is not Learner.loss or kind.update is not Learner.update
    require(learns, "learner", "it defines neither loss nor update")
    fields = {one.name for one in dataclasses.fields(learner)}
    declared = {
        name for name, hint in inspect.get_annotations(kind).items() if "ClassVar" not in str(hint)
    }
    is_plain = declared <= fields == inspect.signature(kind).parameters.keys()
    require(
        is_plain, "learner", "for options, make it a frozen dataclass with no __init__ of its own"
    )

    def trace() -> None:
        params = learner.init_params(_key())
        has_agent = isinstance(params, dict) and "agent" in params
        require(has_agent, "learner", 'init_params must give a dictionary with the key "agent"')
        _require_weights(params, "learner")

    jax.eval_shape(trace)


def check_stage(stage: Stage) -> None:
    """Check the method's hooks, the regularizer and the learner's update, on a turn's games."""
    method, learner = stage.method, stage.learner
    assert isinstance(learner, Learner)
    check_method(method, stage.settings.envs)

    def attackers() -> Params:
        turn = stage.turn(learner.init_params(_key()), jnp.int32(0), jnp.int32(0))
        return method.attackers(method.init(_key()), turn.clock)

    if hasattr(method.attack, "init_params") or jax.eval_shape(attackers) is None:
        check_attack(stage.env, learner, Opponent(method.attack))

    def trace() -> None:
        params, zero = learner.init_params(_key()), jnp.int32(0)
        turn = stage.turn(params, zero, zero)
        batch = Batch.of(_trace_method(method, params, turn))
        if regularizer := learner.setup.regularizer:
            require_hooks(regularizer, Regularizer, "regularizer", "loss")
            _require_scalar(regularizer.loss(learner.policy, params, batch, _key()), "regularizer")
        _trace_learner(learner, params, batch, turn.clock)

    jax.eval_shape(trace)


def check_method(method: Method, envs: int) -> None:
    """Check a method's attack, its hooks' arguments and its share of the games."""
    has_attack = isinstance(getattr(method, "attack", None), Attack)
    require(has_attack, "method", "its attribute `attack` must be an instance of Attack")
    require_hooks(method, Method, "method")
    form = f"{method.size} attackers cannot share {envs} games equally; change harden.envs"
    require(envs % method.size == 0, "method", form)
    if isinstance(method, Extension):
        is_kept = (
            method.attack is method.base.attack and type(method).attackers is Extension.attackers
        )
        require(is_kept, "method", "an Extension keeps its base's attack and attackers")
        check_method(method.base, envs)
    if isinstance(method, Mixture):
        is_whole = sum(method.envs) == envs and len(method.envs) == len(method.methods)
        require(is_whole, "method", f"a Mixture must share out all {envs} games among its methods")
        for one, share in zip(method.methods, method.envs, strict=True):
            check_method(one, share)


def _trace_method(method: Method, team: Params, turn: Turn) -> Any:
    state, clock, key = method.init(_key()), turn.clock, _key()
    _require_alike(state, method.select(state, key, clock.progress), "method", "init and select")
    rows = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(method.attackers(state, clock))}
    require(rows <= {(method.size,)}, "method", f"attackers must give {method.size} rows")
    form = "its attack has params, so it needs saved_attackers or tested_attackers for the tests"
    require(not rows or method.tested_attackers(state) is not None, "method", form)
    limits = method.limits(state, turn.sides.budget, jnp.float32(turn.sides.radius))
    limits = _pair(limits, "method", "limits", "(budget, radius)")
    require(not any(map(jnp.shape, limits)), "method", "limits must give two scalars")
    windows = method.play_turn(state, method.start_games(state, turn, key), turn, key)[1]
    _require_step(state, method.update(state, windows, key, clock), "method", "update")
    _require_step(state, method.conclude(state, team, key, clock.progress), "method", "conclude")
    if (saved := method.saved_attackers(state)) is not None:
        require(
            isinstance(saved, AttackerSet), "method", "saved_attackers must give an AttackerSet"
        )
        can_load = hasattr(method.test_attack, "init_params")
        require(can_load, "method", "it saves attackers, so its attack needs init_params")
    return windows


def _trace_learner(learner: Learner, params: Params, batch: Batch, clock: Clock) -> None:
    calls = []

    class Witness(Regularizer):
        def loss(self, policy: Agents, params: Params, batch: Batch, key: Array) -> Array:
            calls.append(key)
            return jnp.float32(0)

    watched, key = with_setup(learner, regularizer=Witness()), _key()
    if type(learner).update is Learner.update:
        _require_scalar(learner.loss(params, batch, key), "learner")
    state = learner.init(params, jax.eval_shape(lambda: batch))
    _require_alike(params, learner.params(state), "learner", "init_params and params")
    kept = learner.remember(state, batch, jnp.bool_(True))
    _require_alike(state, kept, "learner", "init and remember")
    _require_step(state, watched.update(state, batch, key, clock), "learner", "update")
    form = "its update must add self.penalty(params, batch, key) to its loss, for the regularizer"
    require(bool(calls) or not learner.setup.regularizer, "learner", form)


def _require_step(state: State, result: Any, what: str, hook: str) -> None:
    after, metrics = _pair(result, what, hook, "(state, metrics)")
    _require_alike(state, after, what, f"init and {hook}")
    are_scalars = isinstance(metrics, dict) and not any(map(jnp.shape, metrics.values()))
    require(are_scalars, what, f"the metrics of {hook} must be a dictionary of scalars")
    for name in metrics:
        is_plain = bool(re.fullmatch(r"[a-z][a-z0-9_]*", str(name)))
        is_free = is_plain and name not in TAKEN
        require(
            is_free, what, f"a metric cannot be called {name!r}; choose another lower-case name"
        )


def _pair(result: Any, what: str, hook: str, form: str) -> tuple[Any, Any]:
    require(type(result) is tuple and len(result) == 2, what, f"{hook} must return {form}")
    return result


def _require_alike(before: PyTree, after: PyTree, what: str, hooks: str) -> None:
    before, after = jax.tree.map(jnp.asarray, (before, after))
    if layout(before) != layout(after):
        pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=False)
        unlike = [pair for pair in pairs if layout(pair[0]) != layout(pair[1])]
        how = " and ".join(map(_shown, unlike[0])) if unlike else "different structures"
        require(False, what, f"{hooks} must give states of one layout, but give {how}")


def _require_weights(params: Params, what: str) -> None:
    kinds = [jnp.result_type(leaf) for leaf in jax.tree.leaves(params)]
    are_floats = bool(kinds) and all(jnp.issubdtype(kind, jnp.floating) for kind in kinds)
    require(are_floats, what, "init_params must give a pytree of float arrays")


def _require_scalar(loss: Any, what: str) -> None:
    require(
        is_array(loss, jnp.floating, ()), what, f"loss must give a float scalar, not {_shown(loss)}"
    )


def _shown(value: Any) -> str:
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "dtype") else type(value).__name__


def _key() -> Array:
    return jax.random.key(0)
