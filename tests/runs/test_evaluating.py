import json
import shutil

import numpy as np
import pytest

from games import Bridge
from helpers import rewrite_result
from jromance.api import InputError, Run, evaluate
from jromance.loading.saved import Saved


def edited_copy(run, folder, edit):
    copy = shutil.copytree(run, folder / "copy")
    manifest = json.loads((copy / "run.json").read_text())
    edit(manifest)
    (copy / "run.json").write_text(json.dumps(manifest))
    return copy


def test_a_moved_run_gives_its_closing_table_again(tiny_run, tmp_path):
    moved = shutil.copytree(tiny_run, tmp_path / "moved")
    rows = evaluate(moved, ["none", "RANDOM", moved], episodes=16)
    assert [row["attack"] for row in rows[::2]] == ["none", "random", str(moved)]
    after = [row for row in tiny_run.results[8:] if row["attack"] != "planner"]
    for row, saved in zip(rows, after, strict=True):
        assert row.items() - saved.items() <= {("attack", str(moved))}


def test_any_budget_and_number_of_episodes(tiny_run):
    rows = evaluate(tiny_run, "random", budget=2, episodes="1.31e2")
    assert [(row["budget"], row["max_spent"], row["episodes"]) for row in rows] == [(2, 2, 131)] * 2


def test_pooling_puts_every_seeds_attackers_in_one_row(tiny_run):
    own, pooled = (
        Saved.load(tiny_run).opponent(Bridge(), team).attacker_set
        for team in (Saved.load(tiny_run).team_digest, "another")
    )
    biases = own.params["head"]["bias"]
    np.testing.assert_array_equal(pooled.params["head"]["bias"][0, :2], biases[:, 0])
    assert pooled.present.shape == (1, own.present.size)
    assert pooled.present.sum() == own.present.sum()


def test_attackers_are_pooled_unless_they_were_made_for_these_weights(tiny_run, tmp_path):
    other = edited_copy(tiny_run, tmp_path, lambda manifest: manifest.update(id="another"))
    assert evaluate(tiny_run, {"a": other}, episodes=200) == evaluate(
        tiny_run, {"a": tiny_run}, episodes=200
    )
    rewrite_result(
        other, lambda arrays: arrays | {"team.agent.gru_bias": 0 * arrays["team.agent.gru_bias"]}
    )
    rows = evaluate(tiny_run, [tiny_run, other], episodes=200)
    assert [row["mean_return"] for row in rows[:2]] != [row["mean_return"] for row in rows[2:]]


def test_another_games_attackers_play_only_on_request(tiny_run, tmp_path):
    other = edited_copy(
        tiny_run, tmp_path, lambda manifest: manifest["settings"].update(env="a:Twin")
    )
    with pytest.raises(InputError, match="env is 'a:Twin' there and 'games:Bridge' here"):
        evaluate(tiny_run, other)
    assert len(evaluate(tiny_run, other, env="games:Bridge", episodes=2)) == 2


def test_an_evaluation_can_be_kept(tiny_run, tmp_path):
    attacks = {"none": "none", "NA": tiny_run}
    rows = evaluate(tiny_run, attacks, out=tmp_path, episodes=16)
    assert rows == evaluate(tiny_run, attacks, out=tmp_path, episodes=16)
    assert [row["attack"] for row in rows[::2]] == ["none", "NA"]
    episodes = Run(tmp_path, "").episodes
    means = episodes.groupby(["attack", "seed"], sort=False)["return"].mean()
    assert means.tolist() == pytest.approx([row["mean_return"] for row in rows], abs=1e-4)
    assert (episodes.attacked_steps.str.split().str.len() == episodes.forced).all()
    with pytest.raises(InputError, match="episodes is 16 there and 8 here"):
        evaluate(tiny_run, attacks, out=tmp_path, episodes=8)
    with pytest.raises(InputError, match="neither a team nor attackers"):
        evaluate(tmp_path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(format_version=4), "format version 4.*upgrade"),
        (lambda manifest: manifest.pop("seeds"), "damaged"),
        (lambda manifest: manifest["settings"].update({"team.hidden_size": 8}), "has shape"),
    ],
)
def test_a_run_that_cannot_be_read_is_refused(tiny_run, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        evaluate(edited_copy(tiny_run, tmp_path, edit))


def test_a_damaged_checkpoint_is_refused(tiny_run, tmp_path):
    copy = shutil.copytree(tiny_run, tmp_path / "copy")
    for path in copy.glob("result/**/d/*"):
        path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match="damaged"):
        evaluate(copy)


def test_code_inside_a_run_folder_is_not_imported(tiny_run, tmp_path, monkeypatch):
    copy = edited_copy(
        tiny_run, tmp_path, lambda manifest: manifest["settings"].update(env="copy.trap:Game")
    )
    (copy / "trap.py").write_text("raise SystemError")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="code lies in that folder"):
        evaluate(copy)


def test_wrong_arguments_are_refused(tiny_run, tmp_path):
    for arguments, options, message in [
        ((tmp_path,), {}, "not a run folder"),
        ((tiny_run.path / "result",), {}, "did you mean .*tiny"),
        ((tmp_path / "absent",), {}, "does not exist"),
        (({tiny_run},), {}, "one team goes here, not a set"),
        (([],), {}, "1 to 4096 teams, not 0"),
        ((tiny_run, "randon"), {}, "did you mean 'random'"),
        ((tiny_run,), {"episodes": 0}, "episodes cannot be 0"),
        ((tiny_run,), {"env": "games:Scramble"}, "num_agents is 2 there and 3 here"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(*arguments, **options)


def test_the_wrong_limit_for_an_attack_is_refused(tiny_run):
    with pytest.raises(InputError, match=r"budget has no effect.*did you mean radius"):
        evaluate(tiny_run, "obs-mode3", budget=2)
