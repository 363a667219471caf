"""The bridge, against a stand-in for SMAC. Only the last test meets the real game."""

import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

from jromance.api import InputError, audit, defend, evaluate, train
from jromance.attacks.base import Attack
from jromance.commands.audit import plan_audit
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.loading.team import LoadedTeam
from jromance.networks.policy import Decision, best_actions
from jromance.rollout import Rollout, RolloutParams
from jromance.storage.folder import open_folder
from jromance_envs import EnvError, check_env, make, running
from jromance_envs.smac.layout import own_size

STAND_IN = Path(__file__).parents[1] / "stand_in"
KEY = jax.random.key(0)
SMALL = {"preset": "smoke", "env_options": {"processes": 4}, "quiet": True}


@dataclasses.dataclass(frozen=True)
class Charge:
    """Walks east, and fires at the last enemy in range."""

    def init(self):
        return None

    def act(self, params, memory, view, key):
        preferences = jnp.tile(jnp.array([0.0, 1, 0, 0, 2, 0, 3, 4, 5]), (3, 1))
        return None, Decision(best_actions(preferences, view.action_mask), preferences)


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        command = [sys.executable, STAND_IN / "server.py", f"{folder}/socket"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            yield f"{folder}/socket"
            process.kill()


@pytest.fixture
def faults(server, tmp_path, monkeypatch):
    """The folder through which faults are injected. No process may outlive the test."""
    folder = tmp_path / "faults"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(STAND_IN))
    monkeypatch.setenv("STAND_IN", str(folder))
    monkeypatch.setenv("STAND_IN_SERVER", server)
    monkeypatch.delenv("JROMANCE_SMAC_PYTHON", raising=False)
    yield folder
    assert eventually(lambda: not survivors(folder))


def survivors(folder):
    numbers = {int(n) for file in folder.glob("game-*") for n in (file.name[5:], file.read_text())}
    found = psutil.process_iter(["status"])
    return [one for one in found if one.pid in numbers and one.info["status"] != "zombie"]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def play(env, episodes):
    with running(env):
        return Evaluator(env, Charge(), [0]).play(
            None, Opponent(Attack()), Limits(0), episodes, "test"
        )


@pytest.fixture(scope="module")
def simulated():
    """The time steps of the one episode that `Charge` plays on the stand-in."""
    env = make("smac-sim/3m")
    rollout, sides = Rollout(env, Charge(), Attack()), RolloutParams(None, None, 0)

    def step(carry, _):
        view = rollout.start(sides, KEY).frame._replace(timestep=carry[1]).view
        return env.step(carry[0], Charge().act(None, None, view, KEY)[1].actions, KEY), carry[1]

    steps = jax.device_get(jax.lax.scan(step, env.reset(KEY), length=40)[1])
    return jax.tree.map(lambda leaf: leaf[: steps.done.argmax() + 1], steps)


def test_the_contract_holds(faults):
    check_env(make("smac/3m", processes=2))
    assert (faults / "closed").exists()


def test_streams_show_what_the_game_does_even_after_a_test_took_their_games(faults, simulated):
    env, length = make("smac/3m", processes=2), len(simulated.reward)
    rollout, sides = Rollout(env, Charge(), Attack()), RolloutParams(None, np.zeros(1), 0)
    collect = jax.jit(lambda games: rollout.collect(sides, games, KEY, length + 3))
    with running(env):
        games, first = jax.block_until_ready(collect(rollout.start_many(sides, KEY, (1, 2))))
        scores = Evaluator(env, Charge(), [0]).play(None, Opponent(Attack()), Limits(0), 3, "test")
        _, second = jax.block_until_ready(collect(games))
    np.testing.assert_allclose(scores.returns, simulated.reward.sum(), rtol=1e-5)
    for windows, start in ((first, 1), (second, 2)):
        steps = windows.frames.timestep
        assert np.argwhere(steps.dropped[:, 0, 1]).tolist() == [[start - 1]]
        for name in ("observations", "state", "action_mask", "alive", "visible", "reward", "won"):
            found = getattr(steps, name)[start : start + length, 0, 1]
            np.testing.assert_allclose(found, getattr(simulated, name), atol=1e-5)
    assert env.lost_episodes == 0
    assert len(list(faults.glob("game-*"))) == 2


def test_an_abandoned_first_episode_does_not_launch_a_second_game(faults, simulated):
    env = make("smac/3m", processes=1)
    with running(env):
        jax.block_until_ready(env.step(env.reset(KEY)[0], jnp.ones(3, int), KEY))
        scores = Evaluator(env, Charge(), [0]).play(None, Opponent(Attack()), Limits(0), 1, "test")
    np.testing.assert_allclose(scores.returns, simulated.reward.sum(), rtol=1e-5)
    assert len(list(faults.glob("game-*"))) == 1


def test_a_failing_game_costs_an_episode_and_is_never_a_defeat(faults, simulated, caplog):
    for fault in ("disconnect", "crash", "hang", "restart"):
        (faults / f"{fault}.1").touch()
    env = make("smac/3m", processes=2, timeout_seconds=8)
    scores = play(env, 7)
    np.testing.assert_allclose(scores.returns, np.full((1, 7), simulated.reward.sum()), rtol=1e-5)
    assert (scores.won == simulated.won[-1]).all()
    assert env.lost_episodes == 4 == caplog.text.count("Dropped an episode")


@pytest.mark.parametrize(
    ("fault", "message", "games"),
    [("disconnect", "failed 3 times", 3), ("illegal", "refused an action.*action 7", 1)],
)
def test_retries_are_bounded_and_an_illegal_action_gets_none(faults, fault, message, games):
    (faults / fault).touch()
    with pytest.raises(EnvError, match=message):
        play(make("smac/3m", processes=1, retries=2), 4)
    assert len(list(faults.glob("game-*"))) == games


def test_a_time_out_is_told_from_a_defeat(faults):
    (faults / "time-out").touch()
    env = make("smac/3m", processes=1)
    with running(env):
        state, _ = env.reset(KEY)
        for _ in range(3):
            state, step = jax.block_until_ready(env.step(state, jnp.ones(3, int), KEY))
    assert [step.truncated, step.terminated, step.dropped, step.won] == [True, False, False, False]


def test_ctrl_c_ends_a_long_test_early(faults):
    def interrupt():
        eventually(lambda: len(list(faults.glob("game-*"))) == 2)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores Ctrl-C.
    (faults / "crash.1").touch()  # The relaunch shows that the compiled program is running.
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        play(make("smac/3m", processes=1), 128)
    assert len((faults / "resets").read_text()) < 64


def test_no_game_outlives_a_killed_parent(faults):
    (faults / "hang").touch()
    script = (
        "from jromance_envs.smac.process import GameProcess\n"
        "game = GameProcess({'map_name': '3m'}, 600)\n"
        "for actions in [None, *[[1, 1, 1]] * 3]: game.send(actions); game.receive()"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        assert eventually((faults / "hanging").exists)
        assert len(survivors(faults)) == 2
        parent.kill()


@pytest.mark.parametrize(
    ("fault", "env", "cause"),
    [
        ("no-game", "smac/3m", "StarCraft II is missing"),
        ("no-map", "smac/3m", "the map is missing"),
        ("wrong-package", "smac/3m", "another package has its name"),
        ("wrong-shapes", "smac/8m", r"shape \(3, 30\), not \(8, 80\)"),
    ],
)
def test_a_faulty_set_up_gets_the_steps_to_fix_it(faults, tmp_path, monkeypatch, fault, env, cause):
    (faults / fault).touch()
    if fault == "wrong-package":
        (tmp_path / "smac.py").touch()
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(InputError, match=f"{cause}.*pip install git.*SC2PATH.*SMAC_Maps"):
        train(env=env, method="vanilla", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "own"),
    [
        *(("corridor", 2), ("6h_vs_8z", 1), ("so_many_baneling", 2), ("bane_vs_bane", 3)),
        *(("2c_vs_64zg", 2), ("2m_vs_1z", 1), ("2s_vs_1sc", 2), ("MMM2", 4), ("3s5z", 4)),
    ],
)
def test_an_agents_own_entries_are_found_from_a_maps_sizes(name, own):
    assert own_size(make(f"SMAC/{name.lower()}").spec) == own


def test_the_real_games_version_does_not_follow_the_simulators():
    env = make("smac/3m")
    assert (env.spec.version, env.simulator.spec.version) == ("1", "2")
    with pytest.raises(EnvError, match="the real game has it, as smac/corridor"):
        make("smac-sim/corridor")


def test_a_map_that_only_the_users_smac_knows_is_played_with_no_simulator(faults, simulated):
    env = make("smac/my_map", processes=1)
    assert (env.spec.max_steps, env.simulator) == (77, None)
    np.testing.assert_allclose(play(env, 1).returns, simulated.reward.sum(), rtol=1e-5)
    given = {"env": "smac/my_map", "kind": "actions"}
    plan = plan_audit(LoadedTeam.load(Charge(), given), (), given)
    assert "simulator" in plan.skipped["planner"]
    assert (plan.settings.in_simulator, plan.settings.search.envs) == (False, 8)
    with pytest.raises(EnvError, match="lacks it too; did you mean 'smac/corridor'"):
        make("smac/coridor")


def test_more_games_than_processes_are_refused():
    with pytest.raises(InputError, match="give --env-option processes=16"):
        train(env="smac/3m", method="vanilla", seeds=2)


@pytest.mark.slow
def test_romance_trains_through_faults_and_teams_cross_the_bridge(faults, tmp_path):
    stages = {"pretrain": {"envs": 4, "steps": 256}, "harden": {"envs": 4, "steps": 512}}
    for fault in ("disconnect.1", "disconnect.2", "crash.1"):
        (faults / fault).touch()
    run = train(env="smac/3m", out=tmp_path / "real", **stages, **SMALL)
    assert not list(faults.glob("*.?"))
    assert (run.metrics.team_loss > 0).all()
    assert run.metrics.lost_episodes.iloc[-1] == 3
    assert open_folder(run).manifest.hosts["StarCraft II"] == "4.10.0.75689"
    found = audit(
        run, kind="actions", out=tmp_path / "audit", search={"envs": 4, "steps": 128}, **SMALL
    )
    made = [row["attack"] for row in found.results if row.get("made_in_simulator")]
    assert made == ["planner", "planner-any", "wolfpack", "learned-traitor", "fresh"]
    assert len(evaluate(run, found, env="smac-sim/3m", episodes=4)) == 1

    team = train(env="smac-sim/3m", method="vanilla", preset="smoke", out=tmp_path / "sim")
    (faults / "crash.1").touch()
    (row,) = evaluate(team, "random", env="smac/3m", episodes=5)
    assert (row["episodes"], row["lost_episodes"]) == (5, 1)


@pytest.mark.slow
def test_romao_and_the_defense_run_on_the_bridge(faults, tmp_path):
    stages = {"pretrain": {"steps": 0}, "harden": {"envs": 4, "steps": 512}}
    (faults / "disconnect.1").touch()
    run = train(env="smac/3m", method="romao", out=tmp_path / "run", **stages, **SMALL)
    assert run.metrics.pool_size.tolist() == [1, 2]
    assert defend(run, steps=1024, batch_size=32, updates=8)[-1]["recall"] > 0.5


@pytest.mark.slow
def test_the_real_game():
    if not Path(os.environ.get("SC2PATH", "~/StarCraftII"), "Versions").expanduser().is_dir():
        pytest.skip("StarCraft II is not installed; see envs/starcraft.md")
    env = make("smac/3m", processes=2)
    check_env(env)
    with running(env):
        first = jax.device_get(env.reset(KEY)[1])
    simulated = make("smac-sim/3m").reset(KEY)[1]
    np.testing.assert_allclose(first.observations, simulated.observations, atol=0.05)
    assert play(env, 4).returns.min() > 0


def test_rows_from_another_version_of_the_game_are_not_returned(faults, tmp_path, monkeypatch):
    same = {"env": "smac/3m", "episodes": 1, "out": tmp_path / "kept"}
    rows = evaluate(Charge(), "none", env_options={"processes": 1}, **same)
    assert evaluate(Charge(), "none", env_options={"processes": 2}, **same) == rows
    monkeypatch.setenv("STAND_IN_VERSION", "4.6.2")
    with pytest.raises(InputError, match=r"StarCraft II is '4\.10\.0\.75689' there and '4\.6\.2'"):
        evaluate(Charge(), "none", **same)
