import jax
import pytest

from games import TINY
from jromance.benchmarks.cases import CASES
from jromance.commands.sweep_points import batched
from jromance.settings.parts import LEARNERS, METHODS
from jromance.settings.resolution import in_effect, read_given, resolve
from jromance.settings.schema import TrainSettings
from jromance.training.cost import flops_per_step, replayed_per_step
from jromance.training.team_plan import plan_training


def settings(**given):
    return resolve(TrainSettings, given, {})


@pytest.mark.parametrize("env", ["smax/2s3z", "smax/27m_vs_30m", "predator-prey"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_gpu_plays_the_same_generations_in_hundreds_of_games(env, learner):
    for method in METHODS.keys() - {"fixed"}:
        cpu, gpu = (
            settings(env=env, learner=learner, method=method, hardware=one)
            for one in ("cpu", "gpu")
        )
        for usual, wide in ((cpu.pretrain, gpu.pretrain), (cpu.harden, gpu.harden)):
            assert (wide.envs, wide.steps) == (256, usual.steps)
            for size in (
                lambda one: one.envs * one.window * one.team_turns,
                lambda one: one.updates * one.batch_windows * one.window * one.team_turns,
                lambda one: one.replay_windows * one.window,
                lambda one: one.team_turns / one.target_every,
            ):
                assert size(wide) == size(usual)


@pytest.mark.parametrize("given", [{"preset": "paper"}, {"preset": "smoke"}, {"env": "smac/3m"}])
def test_fixed_presets_and_the_real_game_ignore_the_hardware(given):
    cpu, gpu = (in_effect(settings(hardware=one, **given)) for one in ("cpu", "gpu"))
    assert cpu == gpu | {"hardware": "cpu"}


def test_the_device_at_hand_chooses_and_a_run_that_has_begun_keeps_its_own(tiny_run, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert plan_training({"env": "games:Bridge"}).manifest().settings["harden.envs"] == 256
    assert plan_training({"env": "games:Bridge", "hardware": "CPU"}).settings.harden.envs == 32
    assert plan_training(TINY, tiny_run).settings.hardware == "cpu"
    given = read_given(TrainSettings, tiny_run.path / "config.toml", {"preset": "default"})
    assert plan_training(given).settings.harden.envs == 32


def test_a_sweep_that_grows_on_a_gpu_keeps_the_defaults_that_it_began_with(tiny_run, tmp_path):
    points = {tmp_path / "new": TINY | {"budget": 2}, tiny_run.path: TINY}
    (batch,), _ = batched(points)
    assert batch[tmp_path / "new"]["hardware"] == "cpu"


@pytest.mark.parametrize("hardware", ["cpu", "gpu"])
def test_the_matched_work_is_the_peers_on_any_hardware(hardware):
    (stage,) = plan_training(CASES["matched-qmix"].settings | {"hardware": hardware}).stages
    assert replayed_per_step(stage) == 2
    agent = 142 * 64 + 2 * 64 * 192 + 64 * 10
    mixer = 102 * (64 + 64 + 32 + 32) + 64 * (160 + 32) + 32
    assert flops_per_step(stage) == 2 * (5 * agent + 2 * 4 * (5 * agent + mixer))
