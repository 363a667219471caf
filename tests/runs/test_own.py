"""Users' own environments, attacks and policies."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from examples.ambush import Ambush
from examples.echo import Echo
from examples.relay import Relay
from examples.spread import Spread
from jromance.api import (
    Attack,
    Decision,
    InputError,
    Perturbation,
    audit,
    evaluate,
    export,
    report,
    train,
)
from jromance.commands.audit import plan_audit
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance_envs import EnvError, FromJaxMarl, check_env


class Script:
    def init(self):
        return None

    def act(self, params, memory, view, key):
        return memory, Decision(view.observations.argmax(-1))


class Rounded(Echo):
    def act(self, params, memory, view, key):
        return super().act(
            jnp.eye(3), memory, view._replace(observations=view.observations.round()), key
        )


class Striker(Attack):
    def __init__(self, strike):
        self.strike = strike

    def perturb_actions(self, params, carry, scene, decision, key):
        return self.strike(carry, decision)


class Blinder(Attack):
    def perturb_observations(self, params, carry, scene, key):
        return carry, Perturbation(0, scene.timestep.observations)


@pytest.fixture
def promotion():
    """jaxmarl's own code relies on it."""
    with jax.numpy_rank_promotion("allow"):
        yield


def test_the_example_environments_keep_the_contract(promotion):
    check_env(Relay())
    check_env(Spread())


def test_objects_serve_as_well_as_names():
    (row,) = evaluate(Echo(), Ambush(), env=Relay(rounds=4), episodes=4)
    assert (row["attack"], row["mean_return"], row["max_spent"]) == ("Ambush", 2, 2)


def test_an_attack_with_both_hooks_reports_what_it_spent_of_each():
    class Both(Ambush):
        def perturb_observations(self, params, carry, scene, key):
            return carry, Perturbation(0, jnp.ones(3))

    (row,) = evaluate(Echo, Both(), env=Relay, budget=3, radius=0.5, episodes=4)
    assert (row["max_forced"], row["max_norm"]) == (3, pytest.approx(0.5, abs=1e-5))


def test_two_instances_of_an_attack_are_told_apart():
    attacks = {
        "idle": Striker(lambda carry, one: (carry, one.actions)),
        "busy": Striker(lambda carry, one: (carry, (one.actions + 1) % 3)),
    }
    assert [row["mean_return"] for row in evaluate(Script, attacks, env=Relay, episodes=4)] == [
        6,
        2,
    ]
    with pytest.raises(InputError, match="two attacks would be called Striker"):
        evaluate(Script, list(attacks.values()), env=Relay)


def test_a_changed_policy_or_attack_is_not_taken_for_the_old_one(tmp_path):
    def shift(by):
        return Striker(lambda carry, one: (carry, (one.actions + by) % 3))

    same = {"env": Relay, "episodes": 4, "out": tmp_path}
    assert evaluate(Echo(), shift(1), **same) == evaluate(Echo(), shift(1), **same)
    with pytest.raises(InputError, match="its attacks are Striker"):
        evaluate(Echo(), shift(2), **same)
    other = Echo()
    other.params = 2 * Echo.params
    with pytest.raises(InputError, match="the same team"):
        evaluate(other, shift(1), **same)


@pytest.mark.parametrize("name", ["fresh", "own", "random"])
def test_an_attack_cannot_take_anothers_name(name):
    with pytest.raises(InputError, match="name of another attack"):
        evaluate(Echo, {name: Ambush}, env=Relay)


def test_a_run_records_an_object_by_a_name_that_finds_it_again(monkeypatch):
    assert named({"env": Relay(rounds=4)}) == {
        "env": "examples.relay:Relay",
        "env_options.rounds": 4,
    }
    assert named({"attack": Ambush()}) == {"attack": "examples.ambush:Ambush"}
    striker = Striker(None)
    with pytest.raises(InputError, match="assign it to a variable"):
        named({"attack": striker})
    monkeypatch.setattr(sys.modules["__main__"], "mine", striker, raising=False)
    assert named({"attack": striker}) == {"attack": "__main__:mine"}


@pytest.mark.parametrize(
    ("policy", "attack", "message"),
    [
        (Script, "random", "random cannot be played: it needs Q-values"),
        (Script, "wolfpack", "needs Q-values"),
        (Script, "pgd", "needs Q-values"),
        (Rounded, "pgd", "needs observation gradients, and the policy has none"),
        (Rounded, "wolfpack", "needs weight gradients, and the policy has none"),
        (Ambush, "none", "is no policy: it needs init and act"),
        ("examples.echo:Eco", "none", "cannot load the policy"),
        ("os:getcwd", "none", "is no policy"),
        (Echo, Attack(), "would do nothing"),
        (Echo, Striker, "cannot make the attack Striker.*strike"),
        (Echo, Striker(lambda carry, one: one.actions), r"must return \(carry, actions\)"),
        (Echo, Striker(lambda carry, one: (carry, one.values)), r"must give int\[2\] actions"),
        (Echo, Striker(lambda carry, one: (0.0, one.actions)), "carry changes shape"),
        (Echo, Blinder, r"float\[3\] offset"),
    ],
)
def test_what_cannot_be_played_says_why(policy, attack, message):
    with pytest.raises(InputError, match=message):
        evaluate(policy, attack, env=Relay)


def test_a_policy_needs_an_environment_and_cannot_be_exported():
    with pytest.raises(InputError, match="name it with --env"):
        evaluate(Echo)
    with pytest.raises(InputError, match="is a policy"):
        export("examples.echo:Echo", env=Relay)


def test_an_audit_of_a_script_keeps_to_what_can_be_played():
    given = named({"env": Relay})
    plan = plan_audit(LoadedTeam.load(Script, given), (), given)
    modes = ["obs-mode1", "obs-mode2", "obs-mode3"]
    assert list(plan.opponents) == ["none", "planner-any", *modes, "black-box"]
    assert {"planner", "planner-obs", "weakened", "fresh"} < plan.skipped.keys()
    assert [stage.name for stage in plan.stages] == ["search-obs"]


def test_a_team_trains_in_ones_own_game_against_ones_own_attack(tmp_path):
    run = train(
        env=Relay(), attack=Ambush(), budget=1, preset="smoke", out=tmp_path / "run", quiet=True
    )
    assert (run.results[-1]["attack"], run.results[-1]["max_spent"]) == (
        "examples.ambush:Ambush",
        1,
    )
    assert "against examples.ambush:Ambush" in report(run, out=tmp_path / "report").read_text(
        encoding="utf-8"
    )


def test_the_adapter_gives_jaxmarls_own_transitions(promotion):
    env, key = Spread(), jax.random.key(0)
    state, _ = env.reset(key)
    _, step = env.step(state, jnp.array([1, 2, 3]), key)
    actions = dict(zip(env.game.agents, jnp.array([1, 2, 3]), strict=True))
    seen, _, rewards, _, _ = env.game.step_env(key, env.game.reset(key)[1], actions)
    np.testing.assert_allclose(step.observations[2], seen["agent_2"], atol=1e-6)
    assert step.reward == pytest.approx(np.mean(list(rewards.values())))


def test_continuous_actions_are_refused():
    with pytest.raises(EnvError, match="one discrete action"):
        FromJaxMarl("MPE_simple_spread_v3", max_steps=25, return_scale=1, action_type="Continuous")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("MPE_simple_speaker_listener_v4", 25),
        ("overcooked", 400),
        ("hanabi", 100),
        ("switch_riddle", 6),
        ("HeuristicEnemySMAX", 100),
    ],
)
def test_other_jaxmarl_games_keep_the_contract(name, steps, promotion):
    check_env(FromJaxMarl(name, max_steps=steps, return_scale=1), episodes=4)


@pytest.mark.slow
def test_a_jaxmarl_game_is_trained_audited_and_reported(tmp_path, promotion):
    quick = {"preset": "smoke", "quiet": True}
    run = train(env="examples.spread:Spread", method="vanilla", out=tmp_path / "run", **quick)
    found = audit(run, kind="actions", out=tmp_path / "audit", **quick)
    assert "Worst case, return" in report(run, found, out=tmp_path / "report").read_text(
        encoding="utf-8"
    )
