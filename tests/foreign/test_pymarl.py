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
from jromance.loading.imported import Imported
from jromance.loading.saved import Saved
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


def new_team(folder, learner):
    team = team_of(Bridge().spec, learner, hidden_size=8, mixer_size=4, hypernet_size=5)
    params = jax.jit(team.init_params)(KEY)
    write_team(folder, team, params)
    return team, params


@pytest.mark.parametrize("learner", MIXED_LEARNERS)
def test_a_team_survives_the_round_trip(tmp_path, learner):
    _, params = new_team(tmp_path / "team", learner)
    team, loaded = Imported.load(tmp_path / "team").team(Bridge())
    assert (team.setup.settings.learner, team.setup.settings.team.hidden_size) == (learner, 8)
    jax.tree.map(lambda one, rows: np.testing.assert_array_equal(one, rows[0]), params, loaded)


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
        (lambda file: file.unlink(), "folder with agent.th"),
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
    with pytest.raises(InputError, match=r"has shape \(64, 11\), .* needs \(64, 42\)"):
        evaluate(exported, env="smac-sim/3m")
    with pytest.raises(InputError, match="name it with --env"):
        evaluate(exported)
    with pytest.raises(InputError, match=r"name one, such as .*seed-0"):
        evaluate(exported.parent, env=ENV)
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
        assert Imported.load(teams / name).values["learner"] == learner
        plan_training({"init": str(teams / name), "env": "smac-sim/2s3z"})
    rows = evaluate(teams / "vanilla", ["none", attackers], env="smac-sim/2s3z", episodes=128)
    assert rows[0]["win_rate"] > 0.85 > 0.6 > rows[1]["win_rate"]


@pytest.mark.parametrize("zipped", [True, False])
def test_both_of_pytorchs_formats_are_read(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    state = torch.nn.GRUCell(3, 2).state_dict() | {"view": torch.rand(4, 5).double().T[1:]}
    torch.save(state, tmp_path / "a.th", _use_new_zipfile_serialization=zipped)
    expected = {name: values.float().numpy() for name, values in state.items()}
    np.testing.assert_equal(read_tensors(tmp_path / "a.th"), expected)


def test_pytorch_computes_the_same_from_an_export(tmp_path):
    torch = pytest.importorskip("torch")
    nn, folder = torch.nn, tmp_path / "team"
    team, params = new_team(folder, "qmix")

    def hypernet(hidden, outputs):
        return nn.Sequential(nn.Linear(6, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

    agent = nn.ModuleDict(
        {"fc1": nn.Linear(11, 8), "rnn": nn.GRUCell(8, 8), "fc2": nn.Linear(8, 3)}
    )
    mixer = nn.ModuleDict({"hyper_w_1": hypernet(5, 8), "hyper_w_final": hypernet(5, 4)})
    mixer.update({"hyper_b_1": nn.Linear(6, 4), "V": hypernet(4, 1)})
    optimiser = torch.optim.RMSprop([*agent.parameters(), *mixer.parameters()])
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
    mixed = values[[0, 1], last] @ mixer.hyper_w_1(state).abs().view(2, 4) + mixer.hyper_b_1(state)
    total = nn.functional.elu(mixed) @ mixer.hyper_w_final(state).abs() + mixer.V(state)
    inputs = MixerInput(decision.preferences, last, view.action_mask, state.numpy(), jnp.float32(0))
    assert apply(
        team.mixer_class(team.setup.settings.team), params["mixer"], inputs
    ) == pytest.approx(total.item(), abs=1e-5)
    total.backward()
    optimiser.step()
