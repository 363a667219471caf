"""Agents that PyTorch saved under other projects' names compute what PyTorch computes."""

import dataclasses
import json

import jax
import numpy as np
import pytest

from games import TINY, Bridge
from jromance.api import InputError, evaluate, export, train
from jromance.loading.fitting import fit
from jromance.loading.team import LoadedTeam
from jromance.networks.policy import View
from jromance.storage.foreign.finding import read_checkpoint
from jromance.training.team_plan import plan_training
from jromance_envs import make

torch = pytest.importorskip("torch")
nn = torch.nn
KEY, STEPS, SIZE = jax.random.key(0), 4, 5
BRIDGE = {"env": "games:Bridge"}


def scrambled(module):
    """No norm keeps its starting values, under which a wrong reading could pass."""
    generator = torch.Generator().manual_seed(0)
    for weights in module.parameters():
        weights.data = torch.randn(weights.shape, generator=generator) / 2
    return module


def views(spec):
    generator = np.random.default_rng(0)
    shape = STEPS, spec.num_agents
    last = generator.integers(spec.num_actions, size=shape)
    last[0] = -1
    observations = generator.random((*shape, spec.observation_size), np.float32)
    return View(observations, np.ones((*shape, spec.num_actions), bool), last, last)


def outputs(one, seen):
    """Step by step, which must agree with the unroll that training uses."""
    policy, params = one.team.policy, jax.tree.map(lambda leaf: leaf[0], one.params)
    steps = jax.lax.scan(
        lambda memory, view: policy.act(params, memory, view, KEY), policy.init(), seen
    )
    memory, windows = (
        jax.tree.map(lambda leaf: leaf[None], policy.init()),
        jax.tree.map(lambda leaf: leaf[:, None], seen),
    )
    unrolled = jax.jit(policy.unroll)(params, memory, windows, np.zeros((STEPS, 1), bool))
    np.testing.assert_allclose(unrolled[:, 0], steps[1].preferences, atol=1e-5)
    return steps[1].preferences


def one_hot(actions, count):
    return torch.tensor(actions[..., None] == np.arange(count)).float()


class Agent(nn.Module):
    """Each of the agents of PyMARL and its descendants, by the layers that it has."""

    def __init__(self, inputs, kind):
        super().__init__()
        self.kind, self.fc1 = kind, nn.Linear(inputs, SIZE)
        if kind == "feed-forward":
            self.fc2, self.fc3 = nn.Linear(SIZE, SIZE), nn.Linear(SIZE, 3)
            return
        self.rnn = nn.Linear(SIZE, SIZE) if kind == "no GRU" else nn.GRUCell(SIZE, SIZE)
        self.fc2 = nn.Linear(SIZE, 3)
        self.layer_norm = nn.LayerNorm(SIZE) if kind == "norm" else nn.Identity()
        self.fc3 = nn.Linear(SIZE, 1) if kind == "value head" else nn.Identity()

    def forward(self, steps):
        found, hidden = [], None
        for inputs in self.fc1(steps).relu():
            if self.kind == "feed-forward":
                found.append(self.fc3(self.fc2(inputs).relu()))
                continue
            hidden = self.rnn(inputs).relu() if self.kind == "no GRU" else self.rnn(inputs, hidden)
            found.append(self.fc2(self.layer_norm(hidden)))
        return torch.stack(found).detach()


def fed(seen, action, agent):
    parts = [torch.tensor(seen.observations)] + [one_hot(seen.last_executed, 3)] * action
    return torch.cat(parts + [torch.eye(2).expand(STEPS, 2, 2)] * agent, -1)


@pytest.mark.parametrize(
    ("kind", "action", "agent", "network"),
    [
        ("GRU", False, True, "gru"),
        ("GRU", True, False, "gru"),
        ("value head", True, True, "gru"),
        ("norm", True, True, "imported"),
        ("no GRU", False, True, "imported"),
        ("feed-forward", False, False, "imported"),
    ],
)
def test_the_agents_of_pymarl2_and_epymarl(tmp_path, kind, action, agent, network):
    seen = views(Bridge().spec)
    inputs = fed(seen, action, agent)
    module = scrambled(Agent(inputs.shape[-1], kind))
    torch.save(module.state_dict(), tmp_path / "agent.th")
    one = LoadedTeam.load(tmp_path, BRIDGE)
    assert one.team.setup.settings.network == network
    np.testing.assert_allclose(outputs(one, seen), module(inputs), atol=1e-5)


def test_a_noisy_layer_plays_its_means_and_a_wrappers_prefix_is_dropped(tmp_path):
    seen, module = views(Bridge().spec), scrambled(Agent(11, "GRU"))
    state = module.state_dict()
    noisy = {"fc2.u_w": state.pop("fc2.weight"), "fc2.u_b": state.pop("fc2.bias")}
    state |= noisy | {name.replace("u_", "s_"): one + 1 for name, one in noisy.items()}
    torch.save({f"module.{name}": one for name, one in state.items()}, tmp_path / "best.pt")
    found = outputs(LoadedTeam.load(tmp_path / "best.pt", BRIDGE), seen)
    np.testing.assert_allclose(found, module(fed(seen, True, True)), atol=1e-5)


@pytest.fixture
def unshared(tmp_path):
    """One of EPyMARL's policies, with a network for each agent."""
    module = scrambled(nn.ModuleDict({"agents": nn.ModuleList(Agent(6, "GRU") for _ in range(2))}))
    (tmp_path / "team").mkdir()
    for name in ("agent.th", "critic.th"):
        torch.save(module.state_dict(), tmp_path / "team" / name)
    return tmp_path / "team", module.agents


def test_agents_with_a_network_each_that_draw_their_actions(unshared, caplog):
    (folder, agents), seen = unshared, views(Bridge().spec)
    inputs, one = fed(seen, False, False), LoadedTeam.load(folder, BRIDGE)
    expected = torch.cat([agent(inputs[:, [row]]) for row, agent in enumerate(agents)], 1)
    np.testing.assert_allclose(outputs(one, seen), expected, atol=1e-5)
    assert "look like EPyMARL's, whose policies draw actions" in caplog.text

    policy, (params, view) = one.team.policy, jax.tree.map(lambda leaf: leaf[0], (one.params, seen))
    draw = jax.vmap(lambda key: policy.act(params, policy.init(), view, key)[1].actions)
    shares = one_hot(np.array(jax.jit(draw)(jax.random.split(KEY, 4096))), 3).mean(0)
    np.testing.assert_allclose(shares, expected[0].softmax(-1), atol=0.03)
    with pytest.raises(InputError, match="a network of its own"):
        export(folder, **BRIDGE)


def test_hardening_starts_from_such_a_team(unshared):
    plan = plan_training(BRIDGE | {"init": str(unshared[0])})
    assert (plan.settings.learner, plan.settings.network) == ("mappo", "imported")
    kernels = plan.first_params()["agent"]["layer_0"]["kernel"][0]
    np.testing.assert_array_equal(kernels[1], unshared[1][1].fc1.weight.detach().T)


@pytest.mark.slow
def test_such_a_team_is_hardened_saved_and_played_again(unshared, tmp_path):
    given = {name: TINY[name] for name in ("env", "preset", "budget")}
    run = train(init=unshared[0], out=tmp_path / "run", quiet=True, **given)
    (saved,) = (row for row in run.results if (row["team"], row["attack"]) == ("after", "random"))
    (again,) = evaluate(run, "random", episodes=saved["episodes"])
    assert again["mean_return"] == pytest.approx(saved["mean_return"])
    assert train(config=run.path / "config.toml", out=run, quiet=True).results == run.results


def test_inputs_of_equal_length_are_told_apart_by_a_config(tmp_path):
    torch.save(
        Agent(6 + 2, "GRU").state_dict() | nn.ModuleDict({"fc2": nn.Linear(SIZE, 2)}).state_dict(),
        tmp_path / "agent.th",
    )
    spec = dataclasses.replace(Bridge().spec, num_actions=2)
    with pytest.raises(InputError, match="equally long here"):
        fit(read_checkpoint(tmp_path), spec)
    (tmp_path / "config.json").write_text(json.dumps({"obs_last_action": False}))
    kernel = fit(read_checkpoint(tmp_path), spec).params["agent"]["encoder"]["kernel"]
    assert kernel.any(1).tolist() == [True] * 6 + [False] * 2 + [True] * 2


class Actor(nn.Module):
    """With the names that on-policy's layers have."""

    def __init__(self, inputs, activation, grus):
        super().__init__()

        def block(size):
            return nn.Sequential(nn.Linear(size, SIZE), activation(), nn.LayerNorm(SIZE))

        mlp = {
            "fc1": block(inputs),
            "fc_h": block(SIZE),
            "fc2": nn.Sequential(block(SIZE), block(SIZE)),
        }
        self.base = nn.ModuleDict({"feature_norm": nn.LayerNorm(inputs), "mlp": nn.ModuleDict(mlp)})
        self.rnn = nn.ModuleDict(
            {"rnn": nn.GRU(SIZE, SIZE, grus), "norm": nn.LayerNorm(SIZE)} if grus else {}
        )
        self.act = nn.ModuleDict({"action_out": nn.ModuleDict({"linear": nn.Linear(SIZE, 9)})})

    def forward(self, steps):
        values = self.base.mlp.fc2(self.base.mlp.fc1(self.base.feature_norm(steps)))
        values = self.rnn.norm(self.rnn.rnn(values)[0]) if self.rnn else values
        return self.act.action_out.linear(values).detach()


def as_on_policy_sees(observation, agent, last_actions):
    """One agent's inputs on 3m, entry by entry."""
    moves, enemies, health = observation[:4], observation[4:19], observation[29]
    told = np.eye(10)[last_actions, :9]
    if not health:
        return [0] * 61 + np.eye(3)[agent].tolist()
    allies = []
    for block, other in zip(
        (observation[19:24], observation[24:29]), sorted({0, 1, 2} - {agent}), strict=True
    ):
        allies += [*block, *told[other] * block[0]]
    return [*allies, *enemies, *moves, 1, 0, 0, 0, health, *told[agent], *np.eye(3)[agent]]


@pytest.mark.parametrize(
    ("grus", "frames", "is_tanh"), [(1, 1, False), (2, 1, True), (0, 3, False)]
)
def test_on_policys_actor_gets_its_own_layout(tmp_path, grus, frames, is_tanh):
    seen = views(make("smac-sim/3m").spec)
    seen.observations[..., [19, 24]], seen.action_mask[..., 0] = 1, False
    seen.observations[2, 0, 24:29] = 0  # One loses sight of a teammate, which then dies.
    seen.observations[3, 2], seen.action_mask[3, 2] = 0, np.arange(9) == 0
    rows = [
        [as_on_policy_sees(step[agent], agent, last) for agent in range(3)]
        for step, last in zip(seen.observations, seen.last_executed, strict=True)
    ]
    padded = torch.cat([torch.zeros(frames - 1, 3, 64), torch.tensor(rows).float()])
    inputs = torch.cat([padded[first : first + STEPS] for first in range(frames)], -1)

    module = scrambled(Actor(64 * frames, nn.Tanh if is_tanh else nn.ReLU, grus))
    run = tmp_path / "results/StarCraft2/3m/rmappo/check/run1"
    (run / "models").mkdir(parents=True)
    torch.save(module.state_dict(), run / "models/actor.pt")
    if is_tanh:
        (run / "models/config.yaml").write_text("use_ReLU:\r\n  value: false\r\n", "utf-8-sig")
    one = LoadedTeam.load(run, {})
    assert (one.env_name, one.subject.name) == ("smac-sim/3m", "run1/models")
    np.testing.assert_allclose(outputs(one, seen), module(inputs), atol=2e-5)
    with pytest.raises(InputError, match="made for another map"):
        LoadedTeam.load(run, {"env": "smac-sim/8m"})


def test_one_agents_actor_is_never_played_as_the_teams(tmp_path):
    torch.save(Actor(64, nn.ReLU, 1).state_dict(), tmp_path / "actor_agent0.pt")
    with pytest.raises(InputError, match="some of the others are missing"):
        LoadedTeam.load(tmp_path, {"env": "smac-sim/3m"})
    for agent in (1, 2):
        torch.save(Actor(64, nn.ReLU, 1).state_dict(), tmp_path / f"actor_agent{agent}.pt")
    kernels = LoadedTeam.load(tmp_path, {"env": "smac-sim/3m"}).params["agent"]["layer_1"]["kernel"]
    assert kernels.shape == (1, 3, 64, SIZE)


def test_pymarl2s_qplex_weighs_advantages_as_pytorch_does(tmp_path):
    def network(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, SIZE), nn.ReLU(), nn.Linear(SIZE, outputs))

    sizes = {"key_extractors": (6, 1), "agents_extractors": (6, 2), "action_extractors": (12, 2)}
    heads = nn.ModuleDict(
        {name: nn.ModuleList(network(*size) for _ in range(3)) for name, size in sizes.items()}
    )
    mixer = scrambled(
        nn.ModuleDict({"hyper_w_final": network(6, 2), "V": network(6, 2), "si_weight": heads})
    )
    torch.save(Agent(11, "GRU").state_dict(), tmp_path / "agent.th")
    torch.save(mixer.state_dict(), tmp_path / "mixer.th")
    one, step = LoadedTeam.load(tmp_path, BRIDGE), Bridge().reset(KEY)[1]
    state, values, actions = (
        torch.linspace(-1, 1, 6),
        torch.tensor([[1.0, 3, 2], [0, 1, 5]]),
        [2, 1],
    )
    step = step._replace(state=state.numpy(), action_mask=np.ones((2, 3), bool))

    weights, joint = mixer.hyper_w_final(state).abs(), torch.eye(3)[actions].ravel()
    importance = sum(
        key(state).abs() * agents(state).sigmoid() * action(torch.cat([state, joint])).sigmoid()
        for key, agents, action in zip(*heads.values(), strict=True)
    )
    chosen = values[[0, 1], actions]
    total = (
        weights * chosen + mixer.V(state) + (importance - 1) * weights * (chosen - values.amax(1))
    )
    params = jax.tree.map(lambda leaf: leaf[0], one.params)
    found = one.team.team_value(params, values.numpy(), np.array(actions), step)
    assert found == pytest.approx(total.sum().item(), abs=1e-4)
