"""Each of JaxMARL's games and wrappers is played as JaxMARL plays it, or refused in one line."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance_envs import EnvError, FromJaxMarl, check_env, make
from jromance_envs.from_jaxmarl import import_jaxmarl
from jromance_envs.jaxmarl_games import GAMES

KEY = jax.random.key(0)
SPREAD = "MPE_simple_spread_v3"
PLAYED = [
    *(f"MPE_simple{name}_v3" for name in ("", "_tag", "_spread", "_crypto", "_push")),
    *("MPE_simple_adversary_v3", "MPE_simple_reference_v3", "MPE_simple_speaker_listener_v4"),
    *("switch_riddle", "SMAX", "HeuristicEnemySMAX", "hanabi", "overcooked", "overcooked_v2"),
    "coin_game",
]
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def promotion():
    """jaxmarl's own code relies on it."""
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture
def jaxmarl():
    return import_jaxmarl()


@pytest.fixture
def wrappers(jaxmarl):
    from jaxmarl.wrappers import baselines

    return baselines


def adapt(game, **options):
    return FromJaxMarl(game, **{"max_steps": 30, "return_scale": 1.0} | options)


def refusal(game, **options):
    with pytest.raises(EnvError) as caught:
        adapt(game, **options)
    (line,) = str(caught.value).splitlines()
    return line


def assert_first_step_is_the_games(env, game):
    state, first = jax.jit(env.reset)(KEY)
    actions = first.action_mask.shape[1] - 1 - first.action_mask[:, ::-1].argmax(1)
    _, step = jax.jit(env.step)(state, actions, jax.random.split(KEY)[0])  # As `game.step` splits.
    by_name = dict(zip(game.agents, actions, strict=True))
    seen, _, rewards, dones, _ = game.step(KEY, game.reset(KEY)[1], by_name)
    assert step.done == dones["__all__"]
    assert step.reward == pytest.approx(np.mean([rewards[agent] for agent in game.agents]))
    if not step.done:  # Otherwise the game has already reset.
        for row, agent in zip(step.observations, game.agents, strict=True):
            np.testing.assert_allclose(row[: seen[agent].size], seen[agent].ravel(), atol=1e-5)


def test_storm_is_refused():
    assert refusal("storm") == "InTheGrid does not give observations by agent's name"


@pytest.mark.parametrize(
    ("wrapper", "name"),
    [
        ("MPELogWrapper", SPREAD),
        pytest.param("LogWrapper", "overcooked", marks=slow),
        pytest.param("SMAXLogWrapper", "HeuristicEnemySMAX", marks=slow),
        pytest.param("OvercookedV2LogWrapper", "overcooked_v2", marks=slow),
    ],
)
def test_a_game_in_a_log_wrapper_is_played(wrapper, name, jaxmarl, wrappers):
    game = getattr(wrappers, wrapper)(jaxmarl.make(name))
    assert_first_step_is_the_games(adapt(game), game)


@slow
@pytest.mark.parametrize("name", PLAYED)
def test_a_registered_game_is_played(name):
    env = adapt(name)
    check_env(env, episodes=2)
    assert_first_step_is_the_games(env, env.game)


@slow
def test_every_other_registered_game_is_refused_with_its_cause(jaxmarl):
    causes = ("one discrete action", "by agent's name", "not installed", "'policy' and 'params'")
    for name in sorted(set(jaxmarl.registered_envs) - set(PLAYED)):
        line = refusal(name)
        assert any(cause in line for cause in causes), line


@slow
def test_a_wrapper_that_would_be_left_out_is_refused(jaxmarl, wrappers):
    from jaxmarl.wrappers.gymnax import GymnaxToJaxMARL
    from jaxmarl.wrappers.transformers import TransformersCTRolloutManager

    game = jaxmarl.make(SPREAD)

    class Wrapper(wrappers.JaxMARLWrapper):
        def step(self, key, state, actions): ...

    class Subclass(type(game)):
        def step(self, key, state, actions): ...

    for wrapped in (
        Wrapper(game),
        Subclass(),
        wrappers.LogWrapper(Wrapper(game)),
        wrappers.JaxMARLWrapper(Wrapper(game)),
        wrappers.CTRolloutManager(game, batch_size=2),
        TransformersCTRolloutManager(game, batch_size=2),
        GymnaxToJaxMARL("CartPole-v1"),
    ):
        assert "give it a step_env" in refusal(wrapped)


@slow
def test_a_wrapper_with_a_step_env_is_heard(jaxmarl, wrappers):
    class Generous(wrappers.JaxMARLWrapper):
        def step_env(self, key, state, actions):
            seen, state, rewards, dones, info = self._env.step_env(key, state, actions)
            return seen, state, dict.fromkeys(rewards, 7.0), dones, info

    env = adapt(wrappers.LogWrapper(Generous(jaxmarl.make(SPREAD))))
    assert env.step(env.reset(KEY)[0], jnp.zeros(3, jnp.int32), KEY)[1].reward == 7


@slow
@pytest.mark.parametrize(
    ("game", "options", "cause"),
    [
        ("MPE_simple_spread", {}, f"did you mean {SPREAD}?"),
        ("?", {}, "see jaxmarl.registered_envs"),
        (None, {}, "expected a JaxMARL game or its name"),
        (SPREAD, {"num_agent": 5}, "has no option num_agent"),
        (SPREAD, {"num_agents": "five"}, f"cannot make {SPREAD} with num_agents"),
        (SPREAD, {"max_steps": 0}, "max_steps must be"),
        (SPREAD, {"won": lambda state: state.score}, "no attribute 'score'"),
        ("hanabi", {"colours": 2}, "unexpected keyword argument 'colours'"),
        ("jaxnav", {"num_agents": 2, "act_type": "Discrete"}, "one entry for each action"),
    ],
)
def test_a_wrong_name_or_option_is_refused(game, options, cause):
    assert cause in refusal(game, **options)


@slow
def test_options_reach_a_game_that_is_named_and_no_other(jaxmarl):
    env = adapt(SPREAD, num_agents=2, damping=0.5)
    assert (env.spec.num_agents, env.game.damping) == (2, 0.5)
    assert "takes no options: num_agents" in refusal(jaxmarl.make(SPREAD), num_agents=2)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if "spread" in name else slow) for name in GAMES]
)
def test_a_game_by_its_name_keeps_the_contract(name):
    env = make(f"JaxMARL/{name.lower()}")
    check_env(env)
    assert_first_step_is_the_games(env, env.game)


def test_its_options_are_checked():
    assert make("jaxmarl/MPE_simple_spread_v3", num_agents=4).spec.num_agents == 4
    with pytest.raises(EnvError, match="num_agents must be between 2 and 5"):
        make("jaxmarl/hanabi", num_agents=9)
