import itertools

import jax
import jax.numpy as jnp
import pytest

from jromance.learners.mixers import MIXERS
from jromance.methods.catalog import METHODS
from jromance.runs.program import Program
from jromance.runs.training import plan_training

ENVS = ("smax/3m", "predator-prey")
COMBINATIONS = [
    *itertools.product(["games:Scramble"], METHODS, MIXERS),
    *itertools.product(ENVS, METHODS, ["qmix"]),
    *itertools.product(ENVS, ["romance"], ["vdn", "qplex"]),
]


def layout(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


@pytest.mark.parametrize(("env", "method", "learner"), COMBINATIONS)
def test_every_method_fits_every_learner_and_environment(env, method, learner):
    stage = plan_training({"env": env, "method": method, "learner": learner}).stages[-1]
    state = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), Program(stage, [0]).shapes
    )
    after, metrics = jax.eval_shape(stage.generation, state, jax.random.key(0), jnp.int32(0))
    assert layout(after) == layout(state)
    assert ("attacker_loss" in metrics) == (method in ("rarl", "rap", "romance"))
    assert ("archive_size" in metrics) == (method == "romance")


@pytest.mark.parametrize("preset", ["default", "paper", "smoke"])
def test_all_methods_give_the_team_equal_steps_and_updates(preset):
    def work(method):
        stages = plan_training({"env": "games:Bridge", "method": method, "preset": preset}).stages
        return [
            (stage.generations, stage.generation_steps, stage.team_turns, stage.coach.settings)
            for stage in stages
        ]

    assert all(work(method) == work("vanilla") for method in METHODS)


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
