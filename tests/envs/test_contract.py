import dataclasses

import jax.numpy as jnp
import pytest

from games import Bridge, Scramble
from jromance_envs import EnvError, check_env, make
from jromance_envs.predator_prey import PredatorPrey
from jromance_envs.smax import Smax


def bridge_with(change):
    class Broken(Bridge):
        def step(self, time, actions, key):
            time, timestep = super().step(time, actions, key)
            return time, timestep._replace(**change(timestep))

    return Broken()


@pytest.mark.parametrize("env", [Bridge(), Scramble()])
def test_the_tiny_games_pass(env):
    check_env(env)


@pytest.mark.parametrize(
    ("change", "breach"),
    [
        (lambda step: {"observations": step.observations[:1]}, r"observations as float32\[1, 6\]"),
        (lambda step: {"alive": step.alive.astype(int)}, "alive as int32"),
        (lambda step: {"action_mask": step.action_mask & False}, "no available action"),
        (lambda step: {"state": step.state / 0}, "state is not finite"),
        (lambda step: {"terminated": jnp.bool_(False)}, "outlasts"),
        (lambda step: {"truncated": step.terminated}, "terminated and truncated"),
        (lambda step: {"won": jnp.bool_(True)}, "won but not terminated"),
        (lambda step: {"agent_details": step.observations}, "differ in shapes"),
    ],
)
def test_the_checker_names_each_breach(change, breach):
    with pytest.raises(EnvError, match=breach):
        check_env(bridge_with(change))


def test_names():
    assert make("SMAX/2S3Z") == Smax("2s3z")
    assert make("Predator_Prey", prey=3) == dataclasses.replace(PredatorPrey(), prey=3)
    assert make("games:Bridge", prize=1.0) == Bridge(prize=1.0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("smax/2s3x", "did you mean 'smax/2s3z'"),
        ("smax/MMM", "smac-sim/MMM"),
        ("smax/1c3s5z", "smac-sim/1c3s5z"),
        ("games:Brigde", "cannot load"),
        ("os:abort", "is no environment"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(EnvError, match=message):
        make(name)
