import itertools

import jax
import jax.numpy as jnp
import optax
import pytest

from jromance.settings.parts import LEARNERS, METHODS
from jromance.training.compiled_stage import CompiledStage
from jromance.training.team_plan import plan_training

ACTION_METHODS = ("random", "rarl", "rap", "romance", "wall", "fixed")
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
        method not in ("vanilla", "random", "random-obs", "fixed")
    )
    assert ("archive_size" in metrics) == (method == "romance")


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=() if name == "rarl" else pytest.mark.slow) for name in METHODS],
)
def test_a_generation_gives_every_method_equal_steps_and_updates(method):
    plan = plan_for(method, env="games:Bridge", preset="smoke")
    program = CompiledStage([plan], -1)
    state = program.init(plan.first_params())
    program.compile()
    state, _ = program.generation(state, 0)
    # Four turns of 8 games; two turns for each side, with one update in each.
    assert state.coach.replay.size == 4 * 8
    assert optax.tree.get(state.coach.trainee.optimizer_state, "count") == 2
    views = state.coach.replay.items[1].views
    assert (views.last_chosen != views.last_executed).any() == (method in ACTION_METHODS)
    # The team stores what it saw: on the bridge, a clean observation is all zeros and ones.
    assert (views.observations % 1 != 0).any() == (METHODS[method].kind == "observations")
    if method in ("rarl", "rap", "romance"):
        assert (optax.tree.get(state.method.trainees.optimizer_state, "count") == 2).all()


@pytest.mark.slow
def test_a_team_can_be_kept_from_the_attackers_turns():
    given = {"env": "games:Bridge", "method": "one-agent", "preset": "smoke"}
    plan = plan_training(given | {"obs_attacker.shares_turns": False})
    program = CompiledStage([plan], -1)
    program.compile()
    state, _ = program.generation(program.init(plan.first_params()), 0)
    assert state.coach.replay.size == 2 * 8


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
