import pickle
import shutil
import zipfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import TINY, Bridge, Ordered
from helpers import team_of
from jromance.api import InputError, audit, evaluate, export, train
from jromance.attacks.imported import ImportedAttack
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.loading.imported import Imported, load_team
from jromance.loading.saved import Saved
from jromance.loading.team import LoadedTeam
from jromance.methods.base import AttackerSet
from jromance.networks.layers import apply
from jromance.networks.mixers import MixerInput
from jromance.networks.policy import View
from jromance.storage.foreign.pymarl_export import write_team
from jromance.storage.foreign.pymarl_layout import ATTACKER, to_pymarl
from jromance.storage.foreign.torch_reader import read_tensors
from jromance.storage.foreign.torch_writer import write_tensors
from jromance.training.team_plan import plan_training

KEY, ENV = jax.random.key(0), "games:Bridge"


@pytest.fixture
def exported(tiny_run, tmp_path):
    return export(tiny_run, tmp_path / "out")[0]


def new_team(folder, learner, project="pymarl", **sizes):
    team = team_of(Bridge().spec, learner, hidden_size=8, mixer_size=4, hypernet_size=5, **sizes)
    params = jax.jit(team.init_params)(KEY)
    write_team(folder, team.setup.settings, params, project)
    return team, params


@pytest.mark.parametrize(
    ("learner", "project", "sizes"),
    [
        *((learner, "pymarl", {}) for learner in ("qmix", "vdn", "qplex")),
        ("qmix", "pymarl2", {"temperature": 0.5}),
        ("qplex", "pymarl2", {"qplex_hidden_size": 3}),
        ("qmix", "epymarl", {}),
    ],
)
def test_a_team_survives_the_round_trip(tmp_path, learner, project, sizes):
    before, params = new_team(tmp_path / "team", learner, project, **sizes)
    team, loaded = Imported.load(tmp_path / "team").team(Bridge())
    assert (team.setup.settings.learner, team.setup.settings.team.hidden_size) == (learner, 8)
    assert team.policy.temperature == before.policy.temperature
    jax.tree.map(lambda one, rows: np.testing.assert_array_equal(one, rows[0]), params, loaded)


def test_a_foreign_or_damaged_mixer_is_left_out_with_its_cause(tmp_path, caplog):
    _, params = new_team(tmp_path / "team", "qmix")
    spoils = {
        "it also has attention.weight": rewrite(lambda found: found | {"attention.weight": [1.0]}),
        "truncated or damaged": lambda file: file.write_bytes(file.read_bytes()[:500]),
    }
    for cause, spoil in spoils.items():
        spoil(tmp_path / "team/mixer.th")
        caplog.clear()
        _, loaded = Imported.load(tmp_path / "team").team(Bridge())
        assert "the mixer is left out" in caplog.text and cause in caplog.text
        assert not loaded["mixer"]
        np.testing.assert_array_equal(loaded["agent"]["gru_bias"][0], params["agent"]["gru_bias"])


def test_the_last_step_of_a_run_is_taken_and_said(exported, tmp_path, caplog):
    for step in ("9000", "10000", "200"):
        shutil.copytree(exported / "0", tmp_path / "run" / step)
    assert load_team(tmp_path / "run").path.name == "10000"
    for step in (9, 10):
        shutil.copy(exported / "agent.th", tmp_path / f"{step}_rnn_net_params.pkl")
    assert load_team(tmp_path).path.name == "10_rnn_net_params.pkl"
    load_team(tmp_path / "run").team(Bridge())
    assert "3 steps of a run; taking the last, 10000" in caplog.text


def test_a_bare_file_under_any_name_plays_and_has_a_folder_of_its_own(exported, tmp_path):
    file = shutil.copy(exported / "agent.th", tmp_path / "9_rnn_net_params.pkl")
    given = {"env": ENV, "budget": 1, "episodes": 16}
    assert evaluate(file, "random", **given) == evaluate(exported, "random", **given)
    assert export(file, env=ENV)[0] == tmp_path / "9_rnn_net_params.pkl.d/pymarl/seed-0"


def test_an_exported_seed_plays_as_it_did(tiny_run, exported):
    assert sorted(path.name for path in exported.parent.iterdir()) == ["seed-0", "seed-1"]
    rows = evaluate(exported, "random", env=ENV, budget=1, episodes=16)
    assert rows == evaluate(tiny_run, "random", episodes=16)[:1]
    with pytest.raises(InputError, match="not an empty folder"):
        export(tiny_run, exported.parent)


def test_training_starts_from_a_checkpoint_with_or_without_its_mixer(tiny_run, exported):
    _, saved = Saved.load(tiny_run).team(Bridge())
    first = plan_training(TINY | {"init": str(exported)}).first_params()
    np.testing.assert_array_equal(first["agent"]["gru_bias"][1], saved["agent"]["gru_bias"][0])
    np.testing.assert_array_equal(
        first["mixer"]["value"]["bias"][1], saved["mixer"]["value"]["bias"][0]
    )
    with pytest.raises(InputError, match="has learner qmix, not qplex"):
        plan_training(TINY | {"init": str(exported), "learner": "qplex"})
    (exported / "mixer.th").unlink()
    first = plan_training(TINY | {"init": str(exported), "learner": "qplex"}).first_params()
    np.testing.assert_array_equal(first["agent"]["gru_bias"][1], saved["agent"]["gru_bias"][0])
    assert "keys" in first["mixer"]
    assert not (export(exported, env=ENV)[0] / "mixer.th").exists()
    assert "mixer.th" in {file.name for file in (exported / "0").iterdir()}


@pytest.mark.slow
def test_train_and_audit_run_from_a_checkpoint(exported, tmp_path):
    (exported / "mixer.th").unlink()
    hardened = train(init=exported, out=tmp_path / "run", quiet=True, **TINY)
    assert set(hardened.metrics.stage) == {"harden"}
    found = audit(
        exported, env=ENV, kind="actions", preset="smoke", out=tmp_path / "audit", quiet=True
    )
    assert {"planner", "wolfpack", "fresh"} < {row["attack"] for row in found.results}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def write_trap(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"a": Trap(file.with_name("ran"))}))


def rewrite(change):
    def edit(file):
        tensors = change(read_tensors(file))
        file.unlink()
        write_tensors(file, tensors)

    return edit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:2000]), "truncated or damaged"),
        (lambda file: file.write_bytes(b""), "not a PyTorch checkpoint"),
        (lambda file: file.write_text("version https://git-lfs"), "not a PyTorch checkpoint"),
        (lambda file: shutil.copy(file.with_name("opt.th"), file), "does not map names to tensors"),
        (lambda file: shutil.copy(file.with_name("mixer.th"), file), "another kind of network"),
        (lambda file: (file.unlink(), shutil.rmtree(file.with_name("0"))), "folder with agent.th"),
        (rewrite(lambda found: found | {"att.tokeys.weight": [1.0]}), "also has att.tokeys.weight"),
        (rewrite(lambda found: found | {"rnn.bias_hh": [1.0]}), "do not fit together"),
        (write_trap, r"holds a \w+\.open"),
        (rewrite(lambda found: found | {"fc2.bias": np.full(3, np.nan)}), "fc2.bias holds a NaN"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(exported, spoil, message):
    spoil(exported / "agent.th")
    with pytest.raises(InputError, match=message):
        evaluate(exported, env=ENV)
    assert not (exported / "ran").exists()


def test_a_wrong_map_path_or_role_is_refused(exported):
    with pytest.raises(InputError, match=r"it has 11 inputs and 3 actions, .* has 42 inputs"):
        evaluate(exported, env="smac-sim/3m")
    with pytest.raises(InputError, match="name it with --env"):
        evaluate(exported)
    with pytest.raises(InputError, match=r"name one, such as .*seed-0"):
        LoadedTeam.load(exported.parent, {"env": ENV})
    with pytest.raises(InputError, match="holds a team, not attackers"):
        evaluate(exported, exported, env=ENV)


def attacker(values):
    """One whose Q-values are `values` in every state."""
    params = jax.tree.map(np.zeros_like, ImportedAttack(2).init_params(KEY, 7))
    params["head"]["bias"] = np.float32(values)
    return params


@pytest.mark.parametrize(
    ("values", "policy"),
    [
        ([0, 0, 0], np.exp([0.025, 0.025, 0.95]) / np.exp([0.025, 0.025, 0.95]).sum()),
        ([-9, -5, -1], np.ones(3) / 3),
        ([5, 9, 0], np.array([0.5, 0.5, 0])),  # Both overflow, and so tie.
    ],
)
def test_the_authors_rule_by_hand(values, policy):
    found = jnp.exp(ImportedAttack(2).log_policy(jnp.float32(values)))
    np.testing.assert_allclose(found, policy * 0.94 + 0.02, rtol=1e-5)


def test_a_pick_that_changes_nothing_uses_up_an_imported_attackers_budget():
    class Stuck(Bridge):
        """Nobody has a choice before step 3."""

        def _timestep(self, time, reward, fell):
            step = super()._timestep(time, reward, fell)
            return step._replace(action_mask=step.action_mask.at[:, 1].set(time >= 3))

    params = jax.tree.map(lambda leaf: leaf[None, None], attacker([0, 9, 0]))
    opponent = Opponent(ImportedAttack(2, smoothing=0), AttackerSet(params, np.ones((1, 1), bool)))
    evaluator = Evaluator(Stuck(), Ordered(), [0])
    assert evaluator.play(None, opponent, Limits(3), 8, "test").won.all()
    assert not evaluator.play(None, opponent, Limits(4), 8, "test").won.any()


def test_attackers_come_as_a_file_or_a_folder(tiny_run, tmp_path):
    for name, values in (("eager.th", [9, 0, 0]), ("idle.th", [0, 0, 9])):
        write_tensors(tmp_path / name, to_pymarl(attacker(values), ATTACKER))
    attacks = [tmp_path / "eager.th", tmp_path, tmp_path / "idle.th"]
    eager, both, idle = evaluate(tiny_run, attacks, budget=5, episodes=128)[::2]
    assert eager["max_spent"] > idle["max_spent"]
    assert eager["mean_return"] != both["mean_return"] != idle["mean_return"]


def test_the_authors_files_load(reference):
    teams, attackers = reference / "teams" / "2s3z", reference / "attackers" / "2s3z"
    for name, learner in (("vanilla-vdn", "vdn"), ("vanilla-qplex", "qplex"), ("vanilla", "qmix")):
        plan = plan_training({"init": str(teams / name), "env": "smac-sim/2s3z"})
        assert plan.settings.learner == learner
    rows = evaluate(teams / "vanilla", ["none", attackers], env="smac-sim/2s3z", episodes=128)
    assert rows[0]["win_rate"] > 0.85 > 0.6 > rows[1]["win_rate"]


@pytest.mark.parametrize("zipped", [True, False])
def test_both_of_pytorchs_formats_are_read(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    state = torch.nn.GRUCell(3, 2).state_dict() | {"view": torch.rand(4, 5).double().T[1:]}
    torch.save(state, tmp_path / "a.th", _use_new_zipfile_serialization=zipped)
    expected = {name: values.float().numpy() for name, values in state.items()}
    np.testing.assert_equal(read_tensors(tmp_path / "a.th"), expected)


@pytest.mark.parametrize(
    ("project", "names", "optimizer"),
    [
        ("pymarl", ("hyper_w_1", "hyper_b_1", "hyper_w_final", "V"), "RMSprop"),
        ("pymarl2", ("hyper_w1", "hyper_b1", "hyper_w2", "hyper_b2"), "Adam"),
        ("epymarl", ("hyper_w_1", "hyper_b_1", "hyper_w_final", "V"), "Adam"),
    ],
)
def test_pytorch_computes_the_same_from_an_export(tmp_path, project, names, optimizer):
    torch = pytest.importorskip("torch")
    nn, folder = torch.nn, tmp_path / "team"
    team, params = new_team(folder, "qmix", project)

    def hypernet(hidden, outputs):
        return nn.Sequential(nn.Linear(6, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

    agent = nn.ModuleDict(
        {"fc1": nn.Linear(11, 8), "rnn": nn.GRUCell(8, 8), "fc2": nn.Linear(8, 3)}
    )
    bias = nn.Sequential(nn.Linear(6, 4)) if project == "pymarl2" else nn.Linear(6, 4)
    first, _, second, value = parts = hypernet(5, 8), bias, hypernet(5, 4), hypernet(4, 1)
    mixer = nn.ModuleDict(zip(names, parts, strict=True))
    optimiser = getattr(torch.optim, optimizer)([*agent.parameters(), *mixer.parameters()])
    for name, part in (("agent.th", agent), ("mixer.th", mixer), ("opt.th", optimiser)):
        part.load_state_dict(torch.load(folder / name, weights_only=True))

    memory, hidden, last = team.policy.init(), torch.zeros(2, 8), np.array([2, 0])
    for observations in torch.randn(5, 2, 6, generator=torch.Generator().manual_seed(0)):
        view = View(observations.numpy(), np.ones((2, 3), bool), last, last)
        memory, decision = team.policy.act(params, memory, view, KEY)
        inputs = torch.cat([observations, torch.eye(3)[last], torch.eye(2)], 1)
        hidden = agent.rnn(agent.fc1(inputs).relu(), hidden)
        values = agent.fc2(hidden)
        np.testing.assert_allclose(decision.preferences, values.detach(), atol=1e-5)

    state = observations[0]
    mixed = values[[0, 1], last] @ first(state).abs().view(2, 4) + bias(state)
    total = nn.functional.elu(mixed) @ second(state).abs() + value(state)
    inputs = MixerInput(decision.preferences, last, view.action_mask, state.numpy(), jnp.float32(0))
    assert apply(
        team.mixer_class(team.setup.settings.team), params["mixer"], inputs
    ) == pytest.approx(total.item(), abs=1e-5)
    total.backward()
    optimiser.step()
