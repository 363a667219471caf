import json
import shutil
import signal
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Gauges, Jumpy
from helpers import contents
from jromance.api import InputError, audit, defend, evaluate, export
from jromance.attacks.base import Attack
from jromance.attacks.noise import Spike
from jromance.defense.module import Defended, Defense
from jromance.defense.trainer import Fitter
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.loading.saved import Saved
from jromance.settings.schema import DefendSettings
from jromance.storage import checkpoints
from jromance.training.progress import Progress
from jromance.utils.errors import Stopped
from jromance.utils.jit import jit

KEY = jax.random.key(0)
DEFENSE = Defense(Gauges().spec, 32)
QUICK = {"steps": 2048, "envs": 4, "hidden_size": 16, "batch_size": 32}


@pytest.fixture(scope="module")
def fitted():
    settings = DefendSettings(radius=2, steps=16_384, envs=8, batch_size=64)
    fitter = Fitter(Gauges(), Jumpy(), DEFENSE, settings)

    def fit():
        def turn(index, state):
            return fitter.turn(state, None, KEY, index)

        state = jax.lax.fori_loop(0, fitter.turns, turn, fitter.start(None, KEY))
        return state.trainee.params, state.counts

    return jit(fit)()


def test_the_detector_finds_the_victim(fitted):
    right, flagged, perturbed = np.array(fitted[1]).T
    assert (perturbed == 16 * 8 * 32).all()
    assert (right / flagged > 0.98).all()
    assert (right / perturbed > 0.98).all()


def test_the_team_gets_back_what_the_attack_took(fitted):
    params = (None, jax.tree.map(lambda leaf: leaf[None], fitted[0]))

    def mean_return(policy, team, attack):
        evaluator = Evaluator(Gauges(), policy, [0])
        return evaluator.play(team, Opponent(attack), Limits(radius=2), 512, "test").returns.mean()

    assert mean_return(Jumpy(), None, Spike()) == pytest.approx(4 * 17 / 18, abs=0.1)
    assert mean_return(Defended(Jumpy(), DEFENSE), params, Spike()) == 4
    assert mean_return(Defended(Jumpy(), DEFENSE), params, Attack()) == 4


def test_clipping_alone_keeps_each_entry_in_its_clean_range(tiny_run, tmp_path):
    defense = Defense(Gauges().spec, 8, clip_only=True)
    params = defense.init_params(KEY) | {"bounds": jnp.array([[-1.0] * 6, [2.0] * 6])}
    verdict = defense.judge(params, jnp.array([[0.5], [3], [-4]]).repeat(6, 1), jnp.eye(3))
    assert verdict.rebuilt[:, 0].tolist() == [0.5, 2, -1]
    assert (verdict.logits > 0).tolist() == [False, True, True]

    with pytest.raises(InputError, match="batch_size has no effect with clip_only"):
        defend(tiny_run, tmp_path, clip_only=True, **QUICK)
    rows = defend(tiny_run, tmp_path, clip_only=True, steps=2048, envs=4)
    assert {(row["precision"], row["recall"]) for row in rows} == {(1, 1)}
    assert evaluate(tiny_run, "obs-mode3", defense=tmp_path, episodes=4)[0]["defense"]


def test_an_agent_hears_only_the_teammates_in_view(fitted):
    seen = jax.random.uniform(KEY, (3, 6), minval=-0.1, maxval=0.1)
    visible = jnp.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)
    before, after = (DEFENSE.judge(fitted[0], one, visible) for one in (seen, seen.at[2].mul(-1)))
    assert (before.rebuilt != after.rebuilt).any(-1).tolist() == [False, True, True]
    assert (before.logits != after.logits).tolist() == [False, True, True]


def test_it_is_saved_with_the_run_and_switched_on_in_evaluate(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    with pytest.raises(InputError, match="holds no defense; fit one with"):
        evaluate(run, defense=True)
    before, rows = contents(run), defend(run, **QUICK)
    assert [(row["attack"], row["seed"]) for row in rows[-2:]] == [
        ("obs-mode3", 0),
        ("obs-mode3", 1),
    ]
    assert before.items() < contents(run).items()
    assert defend(run, **QUICK) == rows
    with pytest.raises(InputError, match="holds another defense"):
        defend(run, radius=3, **QUICK)

    moved = run.rename(tmp_path / "moved")
    row = evaluate(moved, "obs-mode3", defense=True, radius=0.1, episodes=16)[0]
    assert (row["defense"], row["budget"], row["radius"]) == (True, None, 0.1)
    assert 0.0999 < row["max_spent"] <= 0.1
    with pytest.raises(InputError, match="fitted for another team"):
        evaluate(export(moved)[0], env="games:Bridge", defense=moved / "defense")


def test_it_shows_progress_and_resumes_after_a_signal(tiny_run, tmp_path, monkeypatch, capsys):
    whole, advance = defend(tiny_run, tmp_path / "whole", **QUICK), Progress.advance
    assert "steps/s" in capsys.readouterr().err

    def stop_in_the_fifth_turn(progress, done, score):
        advance(progress, done, score)
        if done == 5 * 2 * 4 * 32:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Progress, "advance", stop_in_the_fifth_turn)
        defend(tiny_run, tmp_path / "cut", **QUICK)
    assert (tmp_path / "cut/checkpoints/5").is_dir()
    with pytest.raises(InputError, match="is unfinished"):
        evaluate(tiny_run, defense=tmp_path / "cut")
    assert defend(tiny_run, tmp_path / "cut", **QUICK) == whole
    np.testing.assert_equal(
        *(checkpoints.load(tmp_path / name / "weights") for name in ("whole", "cut"))
    )
    assert {path.name for path in (tmp_path / "cut").iterdir()} - {".lock"} == {
        "defense.json",
        "weights",
    }


@pytest.mark.slow
def test_an_audit_attacks_through_the_defense(tmp_path):
    game, defended = {"env": Gauges(), "radius": 2}, tmp_path / "shield"
    defend(Jumpy(), defended, steps=16_384, envs=8, batch_size=64, hidden_size=32, **game)
    found = audit(
        Jumpy(),
        defense=defended,
        kind="observations",
        preset="smoke",
        out=tmp_path / "audit",
        **game,
    )
    assert all(row["defense"] for row in found.results)
    returns = {row["attack"]: row["mean_return"] for row in found.results}
    assert returns["obs-mode3"] == 4
    assert {"pgd", "planner-obs", "fresh-obs"} <= returns.keys()
    with pytest.raises(InputError, match="played behind another defense"):
        audit(Jumpy(), kind="observations", preset="smoke", out=found, **game)


@pytest.mark.slow
def test_it_wraps_an_imported_team(tiny_run, tmp_path):
    team, where = export(tiny_run, tmp_path / "th")[0], tmp_path / "shield"
    assert len(defend(team, where, env="games:Bridge", **QUICK)) == 3
    assert evaluate(team, "obs-mode1", where, env="games:Bridge", episodes=4)[0]["defense"]


def test_a_romao_run_of_format_1_opens_with_its_attackers_and_its_defense():
    run = Path(__file__).parents[1] / "data" / "format-1-romao"
    saved = json.loads((run / "results.json").read_text())[-1]
    (row,) = evaluate(run, run, episodes=saved["episodes"])
    assert (row["mean_return"], row["radius"]) == (pytest.approx(saved["mean_return"]), 10)
    assert evaluate(run, "none", defense=True, episodes=2)[0]["defense"]
    with pytest.raises(InputError, match="made for games:Bridge, cannot play"):
        Saved.load(run).opponent(Gauges(), team_digest=None, kind="observations")
