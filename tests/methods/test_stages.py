import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jromance.settings.parts import LEARNERS, METHODS
from jromance.training.compiled_stage import CompiledStage
from jromance.training.team_plan import plan_training

ACTION_METHODS = ("random", "rarl", "rap", "romance", "wall", "league", "fixed")
ENVS = ("smax/3m", "predator-prey", "smac-sim/MMM", "smac/3m")
OTHER_LEARNERS = sorted(LEARNERS.keys() - {"qmix", "mappo"})
COMBINATIONS = [
    *itertools.product(["games:Scramble"], METHODS, ["qmix", "mappo"]),
    *itertools.product(["games:Scramble"], ["wall"], OTHER_LEARNERS),
    *itertools.product(ENVS, ["romance", "romao"], ["qmix"]),
    *(
        pytest.param(*combination, marks=pytest.mark.slow)
        for combination in (
            *itertools.product(
                ["games:Scramble"], sorted(METHODS.keys() - {"wall"}), OTHER_LEARNERS
            ),
            *itertools.product(ENVS, sorted(METHODS.keys() - {"romance", "romao"}), ["qmix"]),
            *itertools.product(ENVS, ["romance", "romao"], ["qplex", "mappo"]),
        )
        if combination[:2] != ("smac/3m", "wall")
    ),
]


def plan_for(method, **given):
    attack = {"attack": "traitor"} if method == "fixed" else {}
    return plan_training(given | attack | {"method": method})


def layout(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


@pytest.mark.parametrize(("env", "method", "learner"), COMBINATIONS)
def test_every_method_fits_every_learner_and_environment(env, method, learner):
    program = CompiledStage([plan_for(method, env=env, learner=learner)], -1)
    stage = program.stage
    state = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), program.shapes
    )
    after, metrics = jax.eval_shape(stage.generation, state, jax.random.key(0), jnp.int32(0))
    assert layout(after) == layout(state)
    assert ("attacker_loss" in metrics) == (
        method not in ("vanilla", "random", "random-obs", "random-sparse", "league", "fixed")
    )
    assert ("archive_size" in metrics) == (method == "romance")


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=() if name == "rarl" else pytest.mark.slow) for name in METHODS],
)
def test_a_generation_gives_every_method_equal_steps_and_updates(method):
    plan = plan_for(method, env="games:Bridge", preset="smoke", learner="qmix")
    program = CompiledStage([plan], -1)
    state = program.init(plan.first_params())
    program.compile()
    state, _ = program.generation(state, 0)
    # Four turns of 8 games; two turns for each side, with one update in each.
    # The league has no attackers' turns, and ROMAO keeps the team from them.
    turns = 2 if method in ("league", "one-agent", "romao") else 4
    assert state.coach.replay.size == turns * 8
    assert optax.tree.get(state.coach.trainee.optimizer_state, "count") == 2
    views = state.coach.replay.items[1].views
    assert (views.last_chosen != views.last_executed).any() == (method in ACTION_METHODS)
    # The team stores what it saw: on the bridge, a clean observation is all zeros and ones.
    assert (views.observations % 1 != 0).any() == (METHODS[method].kind != "actions")
    if method in ("rarl", "rap", "romance"):
        assert (optax.tree.get(state.method.trainees.optimizer_state, "count") == 2).all()


@pytest.mark.slow
def test_a_team_can_learn_from_the_attackers_turns():
    given = {"env": "games:Bridge", "method": "one-agent", "preset": "smoke"}
    plan = plan_training(given | {"obs_attacker.shares_turns": True})
    program = CompiledStage([plan], -1)
    program.compile()
    state, _ = program.generation(program.init(plan.first_params()), 0)
    assert state.coach.replay.size == 4 * 8


def test_the_team_that_is_kept_is_a_running_mean_of_its_weights():
    plan = plan_for("rarl", env="games:Bridge", preset="smoke", **{"harden.averaging": 0.5})
    program = CompiledStage([plan], -1)
    state, seen = program.init(plan.first_params()), []
    program.compile()
    for generation in range(4):
        state, _ = program.generation(state, generation)
        seen.append(np.array(state.coach.trainee.params["agent"]["gru_bias"]))
    # The rates are 1, 1, 2/3 and 1/2.
    kept = program.snapshot(state).team["agent"]["gru_bias"]
    np.testing.assert_allclose(kept, (seen[1] + 2 * seen[2] + 3 * seen[3]) / 6, atol=1e-7)
    assert np.abs(kept - seen[3]).max() > 1e-5


def test_the_baselines_replay_as_much_as_romance_and_restart_too():
    methods = [plan_for(one, env="games:Bridge").stages[-1].method for one in ("rarl", "rap")]
    for method in methods:
        sizes = method.settings.batch_windows, method.settings.replay_windows
        assert [method.size * size for size in sizes] == [32, 128]

    state, keys = method.init(jax.random.key(0)), jax.random.split(jax.random.key(1), 512)

    @jax.jit
    def restarted(progress):
        after = jax.vmap(method.select, (None, 0, None))(state, keys, progress).trainees.params
        new, old = (jax.tree.leaves(one)[-1] for one in (after, state.trainees.params))
        return (new != old[None]).reshape(len(keys) * method.size, -1).any(1).mean()

    assert (restarted(0.5), restarted(0.95)) == (pytest.approx(0.05, abs=0.015), 0)


def test_the_baselines_are_romance_with_parts_removed():
    def attackers(method):
        settings = (
            plan_training({"env": "games:Bridge", "method": method}).stages[-1].method.settings
        )
        return settings.population, settings.diversity_weight

    assert [attackers(method) for method in ("rarl", "rap", "romance")] == [
        (1, 0),
        (4, 0),
        (4, 0.1),
    ]
