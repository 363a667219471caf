"""Games, teams and attackers are known by what they are."""

import functools
import importlib
import linecache
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from examples.echo import Echo
from games import Renewed
from helpers import DATA, copy_of, edit_json, rewrite_result
from jromance.api import InputError, defend, evaluate, report
from jromance.loading.environments import make_env
from jromance.utils.code_digest import code_digest
from jromance_envs import make

TEAM, AUDIT = DATA / "format-2", DATA / "format-2-audit"
FEW = {"episodes": 16}


@pytest.fixture(autouse=True)
def tables_only(monkeypatch):
    monkeypatch.setattr("jromance.analysis.figures.FIGURES", {})


def game(name, **options):
    return make_env(
        {"env": name} | {f"env_options.{key}": options[key] for key in options}, {"env": None}
    ).game


def cells(folders, tmp_path):
    return pd.read_csv(report(*folders, out=tmp_path / "report").parent / "seeds.csv")


def shifted(arrays):
    return {name: one + 1 if name.endswith("head.bias") else one for name, one in arrays.items()}


@pytest.mark.parametrize(
    ("name", "allies", "enemies"),
    [
        ("2s3z", "2 stalkers, 3 zealots", "3 Zealots,2 Stalkers"),
        ("3s_vs_3z", "3 stalkers", "3 zealots"),
        ("MMM", "1 medivac, 2 marauders, 7 marines", "2 marauders, 7 marines, 1 medivac"),
    ],
)
def test_the_same_armies_are_the_same_game(name, allies, enemies):
    assert make("smac-sim/custom", allies=allies, enemies=enemies) == make(f"smac-sim/{name}")
    assert game("smac-sim/custom", allies=allies, enemies=enemies) == game(f"smac-sim/{name}")


def test_stalkers_and_zealots_have_smacs_type_bits_on_any_map():
    env = make("smac-sim/custom", allies="1 stalker, 1 zealot", enemies="1 stalker")
    # After two allies of seven entries, the enemy has health, x, y, a shield and its type.
    state = jax.jit(env.reset)(jax.random.key(0))[1].state
    assert (state[5:7].tolist(), state[18:20].tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize("name", ["smac-sim/3m", "smax/3m", "smac/3m"])
def test_a_named_map_takes_a_step_limit(name):
    usual = game(name).spec["max_steps"]
    assert game(name, max_steps="1e1").differences(game(name)) == [
        f"max_steps is 10 there and {usual} here"
    ]
    assert game(name, max_steps=usual) == game(name)
    with pytest.raises(InputError, match="max_steps must be between"):
        game(name, max_steps=0)


def test_an_environment_that_is_an_object_is_known_by_its_attributes(monkeypatch):
    def named(prize):
        monkeypatch.setattr("games.mine", Renewed(prize), raising=False)
        return game("games:mine")

    assert not named(5.0).differences(named(5.0))
    assert "attributes is" in named(5.0).differences(named(20.0))[0]


def test_how_the_real_game_is_hosted_is_no_rule():
    assert game("smac/3m", processes=2, retries=0) == game("smac/3m")


def test_a_team_of_another_version_plays_only_on_request_and_never_gets_stale_rows(
    tmp_path, monkeypatch
):
    team, kept = copy_of("format-2", tmp_path), {"out": tmp_path / "kept", **FEW}
    edit_json(team / "run.json", lambda manifest: manifest["settings"].update(env="games:Renewed"))
    evaluate(team, "none", **kept)
    monkeypatch.setattr(Renewed, "changes", {"version": "2"})
    for given in ({}, {"env_options": {"prize": 5}}, {"env": "games:Renewed", **kept}):
        with pytest.raises(InputError, match="version is '1' there and '2' here"):
            evaluate(team, "none", **given)
    assert len(evaluate(team, "none", env="games:Renewed", **FEW)) == 2


@pytest.mark.parametrize("given", [{"attacks": AUDIT}, {"attacks": "none", "defense": True}])
def test_what_was_made_under_other_options_plays_only_on_request(given, caplog):
    other = given | {"env_options": {"prize": 5}, **FEW}
    with pytest.raises(InputError, match=r"prize is 20\.0 there and 5\.0 here.*--env games:Bridge"):
        evaluate(TEAM, **other)
    assert len(evaluate(TEAM, env="games:Bridge", **other)) == 2
    assert "made for another game" in caplog.text


def test_runs_under_other_versions_of_the_real_game_are_not_pooled(tmp_path):
    runs = [copy_of("format-2", tmp_path, version) for version in ("4.6", "4.10")]
    for run in runs:
        edit_json(
            run / "run.json",
            lambda manifest, run=run: manifest.update(hosts={"StarCraft II": run.name}),
        )
    assert set(cells(runs, tmp_path).env) == {
        f"games:Bridge (StarCraft II {run.name})" for run in runs
    }


@pytest.mark.parametrize("part", ["team", "attackers"])
def test_weights_with_a_nan_are_refused(tmp_path, part):
    def spoil(arrays):
        name = next(name for name in arrays if name.startswith(part) and name.endswith("kernel"))
        return arrays | {name: arrays[name] * np.nan}

    rewrite_result(run := copy_of("format-2", tmp_path), spoil)
    for call in (
        evaluate,
        functools.partial(evaluate, TEAM),
        functools.partial(report, out=tmp_path / "a"),
    ):
        with pytest.raises(InputError, match=f"result is damaged: {part}.* holds a NaN"):
            call(run)


def test_a_policy_with_a_nan_is_refused():
    policy = Echo()
    policy.params = Echo.params * np.nan
    with pytest.raises(InputError, match="hold a NaN"):
        evaluate(policy, env="examples.relay:Relay")


def test_a_report_knows_attackers_by_their_weights(tmp_path, monkeypatch):
    for place in "ab":
        copy_of("format-2-romao", tmp_path / place, "X")
    rewrite_result(tmp_path / "b/X", shifted)
    for out, place, typed in (("1", "a", "X"), ("2", "a", "X/"), ("3", "b", "X")):
        monkeypatch.chdir(tmp_path / place)
        evaluate(TEAM, typed, out=tmp_path / out, **FEW)
    assert set(cells([tmp_path / "2", tmp_path / "1"], tmp_path).attack) == {"X"}
    assert cells([tmp_path / "1", tmp_path / "3"], tmp_path).attack.nunique() == 2


def test_a_report_keeps_two_defenses_of_a_team_apart(tmp_path):
    defend(
        TEAM,
        tmp_path / "wide",
        radius=20,
        steps=256,
        envs=4,
        hidden_size=4,
        batch_size=8,
        quiet=True,
    )
    for out, defense in (("1", True), ("2", tmp_path / "wide")):
        evaluate(TEAM, "none", defense, tmp_path / out, **FEW)
    assert set(cells([tmp_path / "1", tmp_path / "2"], tmp_path).method) == {
        "romance, defended (defense.radius 10.0)",
        "romance, defended (defense.radius 20.0)",
    }


def test_a_team_meets_the_attackers_made_for_each_seed_and_the_strongest_alone(tmp_path):
    found = evaluate(TEAM, AUDIT, out=tmp_path / "kept", **FEW)
    audited = [
        row
        for row in pd.read_json(AUDIT / "results.json").to_dict("records")
        if row["attack"] == "fresh"
    ]
    for row, theirs in zip(found, audited, strict=True):
        assert row["mean_return"] == pytest.approx(theirs["saved_return"])
        assert row["strongest_return"] == pytest.approx(theirs["mean_return"])
    assert f"{AUDIT}, strongest" in set(cells([tmp_path / "kept"], tmp_path).attack)


POLICY = """
import argparse
import functools
import flax.linen as nn
from flax import nnx
import jax
import jax.numpy as jnp

BIAS, OPTIONS = jnp.zeros(3), argparse.Namespace(gain=7)
HEAD = nn.Dense(1).bind({"params": {"kernel": jnp.full((3, 1), 0.5)}})
TAIL = nnx.Sequential(nnx.Linear(3, 3, rngs=nnx.Rngs(0)), nnx.tanh)
TURNS = lambda values: +values, lambda values: -values
TURN = TURNS[0]

@jax.jit
def lean(values):
    for _ in range(2):
        values = TURN(TAIL(values))
        values *= OPTIONS.gain
    return HEAD(values + BIAS)

class Net(nn.Module):
    size: int = 3

    @nn.compact
    def __call__(self, inputs):
        return nn.relu(nn.Dense(self.size)(inputs))

class Policy:
    def __init__(self):
        self.net, self.scale = Net(), functools.partial(jnp.multiply, 2.0)

    def act(self, params, memory, view, key):
        return lean(self.scale(self.net.apply(params, view.observations)))
"""


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    def digest(source):
        name = f"policy_{len(list(tmp_path.glob('*.py')))}"
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, name, raising=False)
        linecache.clearcache()
        return code_digest(importlib.import_module(name).Policy())

    return digest


@pytest.mark.parametrize(
    "change",
    [
        ("zeros(3)", "ones(3)"),
        ("values + BIAS", "values - BIAS"),
        ("nn.relu", "nn.elu"),
        ("Net(),", "Net(4),"),
        ("2.0", "3.0"),
        ("gain=7", "gain=8"),
        ("0.5", "-0.5"),
        ("nnx.tanh", "nnx.relu"),
        ("Rngs(0)", "Rngs(1)"),
        ("TURNS[0]", "TURNS[1]"),
        ("    values *=", "values *="),
    ],
)
def test_a_policy_changes_with_anything_that_it_uses(digest_of, change):
    assert digest_of(POLICY) != digest_of(POLICY.replace(*change))


def test_a_policy_stays_the_same_when_its_libraries_change(digest_of, monkeypatch):
    before = digest_of(POLICY)
    monkeypatch.setattr(nn, "relu", lambda inputs: jnp.maximum(inputs, 0))
    monkeypatch.setattr(jax, "__version__", "99")
    assert digest_of(f"observations = 'no attribute of the view'\n{POLICY}") == before
