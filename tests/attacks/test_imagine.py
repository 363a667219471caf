"""Looking ahead, as a user's attack does."""

import jax
import jax.numpy as jnp
import pytest

from games import Bridge, Ordered
from jromance.api import Attack, InputError, evaluate, force_worst_action
from jromance.rollout import Rollout, RolloutParams

KEY = jax.random.key(0)


class Diary(Attack):
    """Trips agent 0 at every step, and counts moments, rewards, and shares of the budget."""

    def init(self, params, key):
        return jnp.zeros(3)

    def perturb_actions(self, params, carry, scene, decision, key):
        entry = jnp.array([1, scene.timestep.reward, scene.budget_share])
        return carry + entry, force_worst_action(0, scene, decision)


class Seer(Diary):
    def perturb_actions(self, params, carry, scene, decision, key):
        return scene.insight.imagine(Diary(), None, 20, key), decision.actions


def test_an_imagined_game_has_the_real_budget_and_ends_with_the_episode():
    rollout, sides = Rollout(Bridge(), Ordered(), Seer()), RolloutParams(None, None, jnp.int32(2))
    moments, rewards, shares = jax.jit(
        lambda: rollout.step(sides, rollout.start(sides, KEY), KEY)
    )().frame.attack_carry
    # Five steps and the last moment; the prize less two stumbles; shares of 1, then 1/2, then 0.
    assert [moments, rewards, shares] == pytest.approx([6, 20 - 2 * 0.04, 1.5])


def test_the_real_game_cannot_be_imagined():
    with pytest.raises(InputError, match=r"Seer cannot be played.*real game cannot be branched"):
        evaluate(Ordered(), Seer(), env="smac/3m")
