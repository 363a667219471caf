"""Networks with the layers and names of JaxMARL's baselines compute what Flax computes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file

from jromance.api import InputError
from jromance.loading.team import LoadedTeam
from jromance.networks.policy import View

KEY, SIZE, AGENTS, ACTIONS, OBSERVED = jax.random.key(0), 6, 3, 8, 75
RUN = "qmix_rnn_HeuristicEnemySMAX_3m_seed0"


class ScannedRNN(nn.Module):
    cell: str = "GRUCell_0"

    @nn.compact
    def __call__(self, hidden, inputs):
        return nn.GRUCell(SIZE, name=self.cell)(hidden, inputs)[0]


class Baseline(nn.Module):
    kind: str

    @nn.compact
    def __call__(self, hidden, inputs):
        if self.kind == "pqn":
            nn.BatchNorm(use_running_average=True)(inputs)
            for _ in range(2):
                inputs = nn.relu(nn.LayerNorm()(nn.Dense(SIZE)(inputs)))
            hidden = ScannedRNN()(hidden, inputs)
            advantages = nn.Dense(ACTIONS)(hidden)
            return hidden, nn.Dense(1)(hidden) + advantages - advantages.mean(-1, keepdims=True)
        inputs = nn.relu(nn.Dense(SIZE)(inputs))
        hidden = ScannedRNN(f"GRUCell_{int('ppo' in self.kind)}")(hidden, inputs)
        top = nn.relu(nn.Dense(SIZE)(hidden)) if "ppo" in self.kind else hidden
        outputs = nn.Dense(ACTIONS)(top)
        if self.kind == "ippo":
            critic = nn.Dense(SIZE)(hidden)
            nn.Dense(1)(critic)
        return hidden, outputs


def saved(folder, kind, seed=0, **changes):
    """The file, and the function of its network."""
    inputs = jnp.zeros((AGENTS, OBSERVED + AGENTS * ("ppo" not in kind)))
    variables = Baseline(kind).init(KEY, jnp.zeros((AGENTS, SIZE)), inputs)
    generator = np.random.default_rng(0)
    own = jax.tree.map(
        lambda leaf: generator.normal(0, 0.3, leaf.shape).astype("f"), variables["params"]
    )
    own |= {"BatchNorm_0": variables["params"]["BatchNorm_0"]} if kind == "pqn" else {}
    mixed = {"agent": {"params": own}, "mixer": {"params": {"Dense_0": {"bias": np.ones(1, "f")}}}}
    tree = {"pqn": own, "qmix": mixed}.get(kind, {"params": own})
    file = folder / f"{RUN}_vmap{seed}.safetensors"
    save_file(jax.device_get(flatten_dict(tree, sep=",")) | changes, file)
    return file, lambda *inputs: Baseline(kind).apply(variables | {"params": own}, *inputs)


@pytest.mark.parametrize("kind", ["qmix", "iql", "pqn", "ippo", "mappo"])
def test_each_recurrent_baseline(tmp_path, kind, caplog):
    file, network = saved(tmp_path, kind)
    one = LoadedTeam.load(file, {})
    assert one.env_name == "smax/3m"
    assert ("the mixer is left out" in caplog.text) == (kind == "qmix")
    policy, params = one.team.policy, jax.tree.map(lambda leaf: leaf[0], one.params)
    memory, hidden, last = policy.init(), jnp.zeros((AGENTS, SIZE)), np.arange(AGENTS)
    for observations in np.random.default_rng(0).random((3, AGENTS, OBSERVED), np.float32):
        view = View(observations, np.ones((AGENTS, ACTIONS), bool), last, last)
        memory, decision = policy.act(params, memory, view, KEY)
        inputs = observations if "ppo" in kind else np.hstack([observations, np.eye(AGENTS)])
        hidden, expected = network(hidden, inputs)
        np.testing.assert_allclose(decision.preferences, expected, atol=1e-5)


def test_what_cannot_be_played_is_refused_by_name(tmp_path):
    file, _ = saved(tmp_path, "pqn", **{"BatchNorm_0,bias": np.ones(78, "f")})
    with pytest.raises(InputError, match="PQN's with batch norm"):
        LoadedTeam.load(file, {})
    save_file({"params,Conv_0,kernel": np.ones((3, 3), "f")}, file)
    with pytest.raises(InputError, match="it has no ScannedRNN_0"):
        LoadedTeam.load(file, {})
    file.write_bytes(file.read_bytes()[:-4])
    with pytest.raises(InputError, match="no readable safetensors file"):
        LoadedTeam.load(file, {})


def test_its_config_is_honoured_and_nothing_in_it_is_run(tmp_path):
    saved(tmp_path, "iql")
    config, trap = tmp_path / f"{RUN}_config.yaml", tmp_path / "ran"
    usual = f"ENV_NAME: HeuristicEnemySMAX\nX: !!python/object/apply:open ['{trap}', w]\n"
    config.write_text(
        f"{usual}MAP_NAME: 3m\nENV_KWARGS:\n  walls_cause_death: true\n  scenario: {{}}"
    )
    assert LoadedTeam.load(tmp_path, {}).env_name == "smax/3m"
    assert not trap.exists()
    config.write_text(f"{usual}MAP_NAME: 3m\nENV_KWARGS:\n  walls_cause_death: false")
    with pytest.raises(InputError, match="walls_cause_death is 'false'"):
        LoadedTeam.load(tmp_path, {})
    config.write_text("MAP_NAME: [3m")
    with pytest.raises(InputError, match=r"config\.yaml is damaged"):
        LoadedTeam.load(tmp_path, {})
    saved(tmp_path, "iql", seed=1)
    with pytest.raises(InputError, match="holds 2 checkpoints; name one"):
        LoadedTeam.load(tmp_path, {})
