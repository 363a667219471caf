"""Users' networks, regularizers, learners, methods and attacks that learn."""

import contextlib
import importlib
import shutil
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from examples.attention import Attention
from examples.ernie import Ernie
from examples.relay import Relay
from examples.saboteur import Saboteur
from games import Bridge, Ordered
from helpers import DATA, assert_same_run, copy_of, edit_json, stop_after, team_of
from jromance import cli
from jromance.__main__ import dispatch
from jromance.api import InputError, audit, defend, evaluate, export, replay, report, sweep, train
from jromance.commands.sweep_points import points_of
from jromance.learners.batch import Batch
from jromance.loading.labels import team_labels
from jromance.loading.saved import Saved
from jromance.loading.team import LoadedTeam
from jromance.networks.agents import Agents
from jromance.networks.base import Network
from jromance.networks.policy import View
from jromance.rollout import Outcomes
from jromance.settings.parts import LEARNERS, PARTS
from jromance.settings.resolution import read_given
from jromance.settings.schema import TrainSettings
from jromance.settings.values import flatten
from jromance.storage.folder import RunFolder, claim_folder, open_folder, require_same
from jromance.training.compiled_stage import CompiledStage
from jromance.training.team_plan import plan_training
from jromance.utils.arrays import tree_digest
from jromance.utils.code_digest import code_digest
from jromance.utils.devices import take_rows

RELAY = {"env": "examples.relay:Relay", "preset": "smoke", "budget": 3}
EXAMPLES = RELAY | {
    "seeds": 2,
    "network": "examples.attention:Attention",
    "network_options": {"unit_size": 3},
    "regularizer": "examples.ernie:Ernie",
    "regularizer_weight": 0.1,
    "learner": "examples.reinforce:Reinforce",
    "method": "examples.curriculum:Curriculum",
    "method_options": {"base": "rarl", "threshold": 0.0},
    "team": {"hidden_size": 32},
    "pretrain": {"steps": 131_072, "envs": 32},
}
TRAINS = {"method": "vanilla", "harden": {"steps": 0}, "quiet": True}


@pytest.fixture(scope="module", autouse=True)
def promotion():
    """The examples are written as users write."""
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Four of the examples at once."""
    return train(out=tmp_path_factory.mktemp("parts") / "run", quiet=True, **EXAMPLES)


def wins(rows, attack):
    return [row["win_rate"] for row in rows if row["attack"] == attack]


def test_the_examples_learn_together_and_are_recorded(run):
    assert wins(run.results, "none") == [1] * 4
    manifest = open_folder(run).manifest
    assert manifest.part_ids.keys() == set(PARTS)
    assert manifest.settings["regularizer_options.radius"] == 0.05
    # It starts at 1, and rises in each of four generations until it meets the run's.
    assert run.metrics.query("stage == 'harden' and seed == 0").train_budget.tolist() == [3, 3]


@pytest.mark.slow
def test_they_resume_exactly(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 131_072 + 1024)
        train(out=tmp_path, checkpoint_seconds=0, quiet=True, **EXAMPLES)
    assert_same_run(train(out=tmp_path, config=run.path / "config.toml", quiet=True), run)


def test_the_saved_team_and_its_attackers_play_again(run):
    rows = evaluate(run, ["none", run], episodes=16)
    assert wins(rows, "none") == [1, 1]
    assert wins(rows, str(run.path)) == wins(run.results, "own")[2:]
    with pytest.raises(InputError, match="PyMARL's agent is a GRU"):
        export(run)


def test_they_get_a_row_of_their_own(run, tmp_path, monkeypatch):
    monkeypatch.setattr("jromance.analysis.figures.FIGURES", {})
    page = report(run, out=tmp_path).read_text()
    parts = (EXAMPLES[part] for part in ("method", "learner", "network", "regularizer"))
    assert " + ".join(parts) in page


def test_a_part_is_never_pooled_with_the_baseline():
    folder = open_folder(DATA / "format-2")
    base = Saved.load(folder.path).subject

    def labels(*changes):
        subjects = [
            base.model_copy(update={"settings": base.settings | one, "facts": facts})
            for one, facts in changes
        ]
        manifests = [folder.manifest.model_copy(update={"seeds": [seed]}) for seed in (0, 1)]
        teams = list(zip("ee", subjects, "ab", manifests, strict=True))
        return [label for label, _ in team_labels(teams)]

    own = {"regularizer": "mine:Term"}
    assert labels(({}, {}), (own, {})) == ["romance", "romance + mine:Term"]
    assert len(set(labels((own, {}), (own | {"regularizer_options.clip": 5}, {})))) == 2
    assert len(set(labels(({}, {}), ({}, {"start's regularizer": "mine:Term"})))) == 2
    assert len(set(labels((own, {"regularizer": "code-1"}), (own, {"regularizer": "code-2"})))) == 2


def test_a_curriculum_holds_the_budget_down():
    plan = plan_training(
        RELAY | {"method": "examples.curriculum:Curriculum", "method_options.base": "random"}
    )
    state = jax.jit(plan.stages[-1].init)(take_rows(plan.first_params(), 0), jax.random.key(0))
    assert set(state.games.frame.budget.ravel().tolist()) == {1}


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_built_in_learners_keep_the_contract_and_heed_a_regularizer(learner):
    plan = plan_training(
        RELAY | {"learner": learner, "regularizer": Ernie(steps=1), "method": "random"}
    )
    assert plan.settings.regularizer_options == {"radius": 0.05, "steps": 1}


def test_the_default_unroll_agrees_with_the_fast_one():
    network = team_of(Bridge().spec, hidden_size=4).setup.network
    inputs = jax.random.normal(key := jax.random.key(0), (5, 3, 11))
    given = network.init_params(key, inputs[0, 0]), jnp.ones((3, 4)), inputs, inputs[..., 0] > 0.5
    np.testing.assert_allclose(network.unroll(*given), Network.unroll(network, *given), atol=1e-6)


def test_ernie_by_hand():
    """Outputs that are 3 times an observation's first entry move by 3 times the radius."""
    spec = Relay().spec
    policy = Agents(spec, importlib.import_module("parts").Linear(spec))
    params = {"agent": jnp.zeros((8, 3)).at[0, 0].set(3)}
    actions, never = jnp.zeros((2, 4, 2), int), jnp.zeros((2, 4), bool)
    views = View(jnp.zeros((2, 4, 2, 3)), jnp.ones((2, 4, 2, 3), bool), actions, actions)
    batch = Batch(None, views, Outcomes(1.0 * never, never, never), None, None)
    assert Ernie(0.1).loss(policy, params, batch, jax.random.key(0)) == pytest.approx(0.3**2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"network": "parts:Narrow"}, r"step must give float\[3\] outputs, not float32\[1\]"),
        ({"network": "parts:Growing"}, r"one layout, but give float32\[1\] and float32\[8\]"),
        ({"network": "parts:Stepless"}, r"it needs step\(params, state, inputs\)"),
        ({"network": "os:getcwd"}, "must be a subclass of jromance.api.Network"),
        ({"network": "parts:Absent"}, "cannot load the network"),
        ({"network": Attention, "network_options.unit_sise": 3}, "did you mean 'unit_size'"),
        ({"network_options.unit_size": 3}, "no effect with network gru"),
        ({"regularizer_weight": 3}, "no effect with regularizer none"),
        ({"regularizer": "parts:Keyless"}, r"loss\(policy, params, batch, key\)"),
        ({"regularizer": "parts:Unsummed"}, "loss must give a float scalar"),
        ({"learner": "parts:Idle"}, "neither loss nor update"),
        ({"learner": "parts:Terse"}, r"update must return \(state, metrics\)"),
        ({"learner": "parts:Deaf", "regularizer": Ernie}, "must add self.penalty"),
        ({"learner": "mapo"}, "did you mean 'mappo'"),
        ({"learner": "mappo", "harden.replay_windows": 64}, "no effect with learner mappo"),
        ({"learner": "ippo", "ppo.minibatches": 3}, "must divide pretrain.envs"),
        ({"method": "parts:Unarmed"}, "`attack` must be an instance of Attack"),
        ({"method": "parts:Counting"}, r"init and conclude .* int32\[\] and float32\[\]"),
        ({"method": "parts:Crowd"}, "3 attackers cannot share 8 games"),
        ({"method": "parts:Shadowing"}, "its attribute limits hides a hook"),
        ({"method": "parts:Untested"}, "needs saved_attackers or tested_attackers"),
        ({"method": "parts:Short"}, "must share out all 8 games"),
        ({"method": "parts:Swapping"}, "keeps its base's attack"),
        ({"learner": "parts:Untrimmed"}, "drop the last frame"),
        ({"learner": "parts:Undecorated"}, "make it a frozen dataclass"),
        ({"learner": "parts:Boastful"}, "a metric cannot be called 'win_rate'"),
        ({"learner": "parts:Heir", "ppo.minibatches": 3}, "must divide pretrain.envs"),
        ({"regularizer": Ernie, "regularizer_options.steps": [1]}, "a finite number, a word"),
        ({"attack": "parts:Wordy"}, "loss must give a float scalar"),
    ],
)
def test_the_first_breach_is_named(given, message):
    with pytest.raises(InputError, match=message):
        plan_training(RELAY | {"method": "fixed" if "attack" in given else "random"} | given)


def test_a_run_is_not_resumed_with_other_code_nor_opened_with_code_of_its_own(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(Ernie, "loss", lambda self, policy, params, batch, key: 0.0)
    with pytest.raises(InputError, match=r"the code of its regularizer.* has changed"):
        train(out=run.path, quiet=True, **EXAMPLES)
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "examples").mkdir()
    monkeypatch.setattr(sys, "path", [str(copy), *sys.path])
    with pytest.raises(InputError, match=r"names a network.* lies in that folder"):
        evaluate(copy, "none", env=RELAY["env"])


def test_a_mixture_heeds_its_own_limits():
    plan = plan_training(RELAY | {"method": "parts:Gentle"})
    state = jax.jit(plan.stages[-1].init)(take_rows(plan.first_params(), 0), jax.random.key(0))
    assert [games.frame.budget.max() for games in state.games] == [1, 1]


def test_an_heir_of_mappo_has_its_defaults():
    ours, theirs = (
        plan_training({"env": RELAY["env"], "learner": one}) for one in ("mappo", "parts:Heir")
    )
    assert ours.settings.pretrain == theirs.settings.pretrain != TrainSettings().pretrain


@pytest.mark.parametrize(
    "given",
    [
        {"regularizer": "parts:Clipped", "learner": "parts:Heir"},
        {"method": "fixed", "attack": DATA / "format-2-audit"},
    ],
)
def test_a_runs_own_config_describes_that_run(given, tmp_path):
    plan = plan_training(flatten({"env": "games:Bridge", "preset": "smoke"} | given))
    with claim_folder(tmp_path, "", plan.manifest()) as folder:
        again = plan_training(read_given(TrainSettings, tmp_path / "config.toml", {}))
        require_same(folder, again.manifest())


def test_an_option_whose_default_is_none_tells_runs_apart(tmp_path):
    given = RELAY | {"regularizer": "parts:Clipped", "method": "random"}
    plain, clipped = (
        plan_training(given | one).manifest() for one in ({}, {"regularizer_options.clip": "5"})
    )
    for found, wanted in ((plain, clipped), (clipped, plain)):
        with pytest.raises(InputError, match=r"regularizer_options\.clip is"):
            require_same(RunFolder(tmp_path, found), wanted)


def test_a_sweep_over_objects_keeps_them_apart(tmp_path):
    points = points_of({"regularizer": [Ernie(0.1), Ernie(0.2)]}, None, RELAY, tmp_path)
    assert [one["regularizer_options.radius"] for one in points.values()] == [0.1, 0.2]


def test_a_class_is_known_by_the_constructors_that_it_inherits(monkeypatch):
    parts = importlib.import_module("parts")
    before = code_digest(parts.Narrow)
    monkeypatch.setattr(parts.Linear, "__init__", lambda self, spec: None)
    assert code_digest(parts.Narrow) != before


@pytest.mark.parametrize("name", ["theirs.marker", "theirs.marker:Mark"])
def test_no_name_in_a_run_folder_runs_code_from_it(name, tmp_path, monkeypatch):
    folder = copy_of("format-2", tmp_path, "theirs")
    (folder / "marker.py").write_text("raise SystemError")
    monkeypatch.syspath_prepend(tmp_path)
    edit_json(folder / "run.json", lambda manifest: manifest["settings"].update(attack=name))
    with contextlib.suppress(InputError):
        LoadedTeam.load(folder, {}).own_attackers(["actions"])
    (folder / "config.toml").write_text(f"regularizer = '{name}'")
    with pytest.raises(InputError, match=r"lies in that folder|package\.module:name"):
        train(config=folder / "config.toml")


def test_the_attack_that_learns_finds_the_step_that_matters():
    (row,) = evaluate(Ordered(), Saboteur, env=Bridge(), budget=1, episodes=64, effort=1)
    assert (row["win_rate"] < 0.1, row["max_spent"]) == (True, 1)


def test_several_attacks_of_both_kinds_share_the_games():
    attacks = [DATA / "format-2", "obs-mode1", "examples.saboteur:Saboteur"]
    plan = plan_training(
        {"env": "games:Bridge", "preset": "smoke", "method": "fixed", "attack": attacks}
    )
    assert list(plan.settings.methods) == ["actions", "observations"]
    assert {"planner", "pgd", *map(str, attacks)} <= plan.opponents.keys()
    program = CompiledStage([plan], -1)
    program.compile()
    first = jax.device_get(program.init(plan.first_params()).method[2].params)
    state, _ = program.generation(program.init(plan.first_params()), 0)
    # The replay holds four turns of 3, 3 and 2 games.
    views = jax.tree.map(lambda leaf: leaf[0].reshape(4, 8, -1), state.coach.replay.items[1].views)
    is_forced = (views.last_chosen != views.last_executed).any((0, 2))
    is_perturbed = (views.observations % 1 != 0).any((0, 2))
    assert is_perturbed.tolist() == [False] * 3 + [True] * 3 + [False] * 2
    assert (is_forced == ~is_perturbed).all()
    assert tree_digest(first) != tree_digest(state.method[2].params)
    assert program.snapshot(state).saved_attackers.present.shape == (1, 1)


@pytest.mark.slow
def test_an_attack_that_learns_is_trained_against_saved_and_audited(tmp_path):
    words = ["--env", "games:Bridge", "--preset", "smoke", "--budget", "1", "--learner", "iql"]
    attack = "examples.saboteur:Saboteur"
    assert (
        cli.run(dispatch, ["train", *words, "--attack", attack, "--out", str(tmp_path / "run")])
        == 0
    )
    found = audit(
        tmp_path / "run", attacks=attack, kind="actions", preset="smoke", out=tmp_path / "audit"
    )
    rows = {row["attack"]: row for row in found.results}
    assert rows[attack]["threat"] == rows["own"]["threat"] == "any actions"
    # A smoke audit gives it too few steps to learn in.
    assert evaluate(tmp_path / "run", attack, effort=1, episodes=64)[0]["win_rate"] < 0.2


@pytest.mark.slow
def test_the_examples_are_audited(run, tmp_path):
    found = audit(run, preset="smoke", out=tmp_path, quiet=True)
    assert {row["attack"] for row in found.table("skipped")} == {"disabled", "weakened"}
    assert wins(found.results, "planner") == [0, 0]


@pytest.mark.slow
def test_a_sweep_varies_the_regularizers_weight_in_one_program(tmp_path):
    given = TRAINS | {"env": RELAY["env"], "preset": "smoke", "regularizer": Ernie}
    runs = sweep({"regularizer_weight": [0, 1000]}, audit=False, out=tmp_path / "sweep", **given)
    plain = train(out=tmp_path / "plain", **given | {"regularizer": None})
    losses = [one.metrics.team_loss.iloc[-1] for one in (plain, *runs)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert losses[2] > 1.05 * losses[0]


@pytest.mark.parametrize(
    "learner", ["mappo", *(pytest.param(one, marks=pytest.mark.slow) for one in ("ippo", "iql"))]
)
def test_a_new_learner_solves_the_relay(learner, tmp_path):
    sizes = {"pretrain": {"steps": 98_304}, "log": {"final_episodes": 64, "planner_episodes": 2}}
    run = train(env=RELAY["env"], learner=learner, out=tmp_path, **TRAINS, **sizes)
    assert wins(run.results, "none") == [1]


@pytest.mark.slow
def test_every_command_takes_a_mappo_team(tmp_path):
    run = train(
        env="smac-sim/3m", preset="smoke", learner="mappo", method="wall", out=tmp_path / "run"
    )
    rows = evaluate(run, ["wolfpack", "pgd", "traitor"], episodes=4)
    assert all(row["max_spent"] > 0 for row in rows)
    assert len(defend(run, steps=256, envs=4, hidden_size=4, batch_size=8, quiet=True)) == 3
    assert replay(run, attack="random", out=tmp_path / "clip.gif").stat().st_size
    clean = evaluate(run, "none", episodes=4)
    assert evaluate(export(run)[0], "none", episodes=4)[0]["mean_return"] == clean[0]["mean_return"]
