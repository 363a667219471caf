"""What a checkpoint's own settings say is honoured, or refused by name."""

import json
import shutil

import numpy as np
import pytest

from helpers import DATA, copy_of, edit_json
from jromance.api import InputError, evaluate, export
from jromance.loading.team import LoadedTeam
from jromance.storage.foreign.torch_reader import read_tensors
from jromance.storage.foreign.torch_writer import write_tensors
from jromance.training.team_plan import plan_training

ENV = {"env": "smac-sim/3m"}
USUAL = {"map_name": "3m", "step_mul": 8, "difficulty": 7, "seed": 5, "game_version": None}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    team = DATA / "format-2-simulator-unfinished/checkpoints/64"
    return export(team, tmp_path_factory.mktemp("export"))[0]


@pytest.fixture
def checkpoint(exported, tmp_path):
    """Where PyMARL would have saved it."""
    folder = tmp_path / "results/models/qmix__2024-01-01_10-00-00/2000"
    return shutil.copytree(exported, folder, ignore=shutil.ignore_patterns("*.json", "0"))


def configure(folder, env_args=None, **others):
    folder.mkdir(parents=True, exist_ok=True)
    content = {"name": "qmix", "env_args": USUAL | (env_args or {})} | others
    (folder / "config.json").write_text(json.dumps(content), encoding="utf-8-sig")


def told(team, **given):
    return LoadedTeam.load(team, ENV | given).team.policy.last_action


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"env_args": {"step_mul": 4}}, "step_mul is 4"),
        ({"env_args": {"Difficulty": "A"}}, "difficulty is 'A'"),
        ({"env_args": {"reward_sparse": True}}, "reward_sparse is True"),
        ({"env_args": {"conic_fov": True}}, "conic_fov is True"),
        ({"env_args": {"map_name": "3z"}}, "map_name is '3z'"),
        ({"evaluation_epsilon": 0.05}, "evaluation_epsilon is 0.05"),
        ({"test_noise": 0.2}, "test_noise is 0.2"),
    ],
)
@pytest.mark.parametrize("place", [".", "..", "../../../sacred/1"])
def test_a_setting_that_changes_the_game_is_refused_by_name(checkpoint, place, settings, named):
    configure((checkpoint / place).resolve(), **settings)
    with pytest.raises(InputError, match=f"{named} in .*config.json"):
        evaluate(checkpoint, **ENV)


def test_a_config_is_found_for_a_deeper_folder_and_not_taken_from_a_namesake(checkpoint):
    models = checkpoint.parents[1]
    configure(models.with_name("sacred") / "1", {"step_mul": 4})
    with pytest.raises(InputError, match="step_mul is 4"):
        told(shutil.copytree(checkpoint, models / "3m/qmix__T/100"))
    assert told(shutil.copytree(checkpoint, models / "qmix_atten__T/100")) == "executed"


@pytest.mark.parametrize("place", ["best", "7", "qmix/100"])
def test_another_runs_log_lends_no_config(checkpoint, place):
    models = checkpoint.parents[1]
    configure(sacred := models.with_name("sacred") / "1", {"step_mul": 4})
    (sacred / "cout.txt").write_text("Saving models to results/models/qmix__T/7")
    assert told(shutil.copytree(checkpoint, models / place)) == "executed"


def test_a_config_above_counts_in_any_encoding_and_another_programs_does_not(checkpoint):
    (checkpoint.parent / "config.json").write_text("not: json")
    assert told(checkpoint) == "executed"
    (checkpoint.parent / "config.json").write_text('{"evaluation_epsilon": 1}', encoding="utf-16")
    with pytest.raises(InputError, match="evaluation_epsilon is 1"):
        told(checkpoint)


def test_numbered_teams_are_not_steps_of_one_run(checkpoint, tmp_path):
    for name in ("1_qmix", "2_vdn"):
        shutil.copytree(checkpoint, tmp_path / "teams" / name)
    with pytest.raises(InputError, match="holds 2 checkpoints"):
        told(tmp_path / "teams")


def test_a_policy_is_hardened_as_one_despite_a_mixer_and_after_export(checkpoint, tmp_path, caplog):
    configure(checkpoint, action_selector="gumbel")
    for team in (checkpoint, export(checkpoint, tmp_path / "out")[0]):
        assert plan_training({"init": str(team)}).settings.learner == "mappo"
    assert "the mixer is left out: the agents are a policy" in caplog.text


def test_a_config_that_is_silent_leaves_epymarls_policy_drawing(checkpoint):
    agent = read_tensors(checkpoint / "agent.th")
    (checkpoint / "agent.th").rename(checkpoint / "critic.th")
    write_tensors(checkpoint / "agent.th", agent | {"fc1.weight": agent["fc1.weight"][:, :33]})
    configure(checkpoint)
    assert LoadedTeam.load(checkpoint, {}).team.policy.temperature == 1


def test_another_games_settings_must_agree_with_its_options(tmp_path):
    team = export(DATA / "format-2", tmp_path / "out")[0]
    (team / "config.json").write_text('{"env_args": {"prize": 5}}')
    with pytest.raises(InputError, match=r"env_args\.prize is 5"):
        LoadedTeam.load(team, {"env": "games:Bridge"})
    assert LoadedTeam.load(team, {"env": "games:Bridge", "env_options.prize": 5}).env.prize == 5


def test_usual_settings_play_and_name_the_map(checkpoint):
    configure(checkpoint)
    assert LoadedTeam.load(checkpoint, {}).env_name == "smac-sim/3m"


@pytest.mark.parametrize(
    "settings", [{"env_args": {"state_timestep_number": True}}, {"qmix_pos_func": "softplus"}]
)
def test_a_mixer_that_computes_otherwise_is_left_out(checkpoint, settings, caplog):
    configure(checkpoint, **settings)
    assert not LoadedTeam.load(checkpoint, {}).params["mixer"]
    assert "the mixer is left out: its config's" in caplog.text


def test_a_mixer_without_the_last_actions_gets_weights_of_zero_for_them(checkpoint):
    whole = LoadedTeam.load(checkpoint, ENV).params["mixer"]["first_bias"]["kernel"][0]
    mixer = read_tensors(checkpoint / "mixer.th")
    (checkpoint / "mixer.th").unlink()
    shorter = {name: one[:, :21] if one.shape[1:] == (48,) else one for name, one in mixer.items()}
    write_tensors(checkpoint / "mixer.th", shorter)
    found = LoadedTeam.load(checkpoint, ENV).params["mixer"]["first_bias"]["kernel"][0]
    np.testing.assert_array_equal(found, whole * (np.arange(48) < 21)[:, None])


@pytest.mark.parametrize(
    ("settings", "temperature", "learner"),
    [
        ({"action_selector": "soft_policies"}, 1, "mappo"),
        ({"action_selector": "multinomial", "test_greedy": False}, 1, "mappo"),
        ({"action_selector": "multinomial", "test_greedy": True}, 0, "mappo"),
        ({"mac": "maddpg_mac", "agent_output_type": "pi_logits"}, 1, "mappo"),
        ({"action_selector": "epsilon_greedy", "test_greedy": False}, 0, "qmix"),
    ],
)
def test_a_policy_plays_as_its_project_tests_it(checkpoint, settings, temperature, learner):
    (checkpoint / "mixer.th").unlink()
    greedy = LoadedTeam.load(checkpoint, ENV).digest
    configure(checkpoint, **settings)
    one, plan = LoadedTeam.load(checkpoint, {}), plan_training({"init": str(checkpoint)})
    assert one.team.policy.temperature == plan.settings.team.temperature == temperature
    assert (plan.settings.learner, one.digest == greedy) == (learner, not temperature)


def test_a_config_must_agree_with_the_inputs_that_the_weights_take(checkpoint):
    configure(checkpoint, obs_last_action=False)
    with pytest.raises(InputError, match=r"it has 42 inputs .* has 33 or 30 inputs"):
        told(checkpoint)


def test_epymarls_folder_names_its_map_and_its_seed(checkpoint):
    run = checkpoint.parents[1] / "qmix_seed7_3m_2024-01-01 10:00:00.123456"
    shutil.copytree(checkpoint, run / "100")
    assert LoadedTeam.load(run, {}).env_name == "smac-sim/3m"
    sacred = checkpoint.parents[2] / "sacred/qmix"
    configure(sacred / "3m/1", {"step_mul": 4}, seed=7)
    configure(sacred / "3m/2", seed=8)
    configure(sacred / "8m/1", {"map_name": "8m"}, seed=7)
    with pytest.raises(InputError, match="step_mul is 4"):
        told(run)


def test_sacreds_log_says_which_of_several_configs_is_the_runs(checkpoint):
    sacred = checkpoint.parents[2] / "sacred"
    configure(sacred / "1", {"step_mul": 4})
    configure(sacred / "2")
    with pytest.raises(InputError, match="copy the right one"):
        told(checkpoint)
    (sacred / "2/cout.txt").write_text(
        f"Saving models to results/models/{checkpoint.parent.name}/2000"
    )
    assert told(checkpoint) == "executed"


def test_the_last_action_follows_the_flag_then_the_config_and_survives_export(checkpoint, tmp_path):
    assert (told(checkpoint), told(checkpoint, last_action="Chosen")) == ("executed", "chosen")
    configure(checkpoint, name="qmix_wall_2s3z")
    assert told(checkpoint) == "chosen"
    configure(checkpoint, runner="wolfpack_episode")
    assert (told(checkpoint), told(checkpoint, last_action="executed")) == ("chosen", "executed")
    assert plan_training({"init": str(checkpoint)}).settings.team.last_action == "chosen"
    assert told(export(checkpoint, tmp_path / "out")[0]) == "chosen"


def test_the_last_action_changes_play_and_makes_another_team(tmp_path):
    run = copy_of("format-2", tmp_path)
    edit_json(
        run / "run.json",
        lambda manifest: manifest["settings"].update({"team.last_action": "chosen"}),
    )
    team, given = export(run)[0], {"env": "games:Bridge", "budget": 1, "episodes": 16}
    assert (
        evaluate(team, "random", out=tmp_path / "kept", **given)
        == evaluate(run, "random", **given)[:1]
    )
    with pytest.raises(InputError, match="the same team"):
        evaluate(team, "random", out=tmp_path / "kept", last_action="executed", **given)
