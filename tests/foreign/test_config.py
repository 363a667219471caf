"""What a checkpoint's own settings say is honoured, or refused by name."""

import json
import shutil

import pytest

from helpers import DATA, copy_of, edit_json
from jromance.api import InputError, evaluate, export
from jromance.loading.team import LoadedTeam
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
    return shutil.copytree(exported, folder, ignore=shutil.ignore_patterns("*.json"))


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
        ({"env_args": {"state_last_action": False}}, "state_last_action is False"),
        ({"env_args": {"map_name": "3z"}}, "map_name is '3z'"),
        ({"obs_agent_id": False}, "obs_agent_id is False"),
        ({"test_greedy": False}, "test_greedy is False"),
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


def test_another_games_settings_must_agree_with_its_options(tmp_path):
    team = export(DATA / "format-2", tmp_path / "out")[0]
    (team / "config.json").write_text('{"env_args": {"prize": 5}}')
    with pytest.raises(InputError, match=r"env_args\.prize is 5"):
        LoadedTeam.load(team, {"env": "games:Bridge"})
    assert LoadedTeam.load(team, {"env": "games:Bridge", "env_options.prize": 5}).env.prize == 5


def test_usual_settings_play_and_name_the_map(checkpoint):
    configure(checkpoint, {"state_last_action": False})
    (checkpoint / "mixer.th").unlink()  # Nothing else sees the state.
    assert LoadedTeam.load(checkpoint, {}).env_name == "smac-sim/3m"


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
