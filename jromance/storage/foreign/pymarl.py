"""Reading the teams of PyMARL, pymarl2 and EPyMARL, and the ROMANCE authors' attackers."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any, get_args

import jax
import numpy as np

from jromance.attacks.imported import ImportedAttack
from jromance.networks.imported import Inputs
from jromance.storage.foreign.checkpoint import RELU, Checkpoint, Layer, Unread
from jromance.storage.foreign.config import Config, is_same
from jromance.storage.foreign.pymarl_config import EPYMARL_RUN, find_config, is_walls
from jromance.storage.foreign.pymarl_layout import ATTACKER, from_pymarl, rows_of
from jromance.storage.foreign.torch_reader import Tensors, read_tensors
from jromance.utils.errors import InputError
from jromance_envs import EnvSpec

AGENT_FILE, MIXER_FILE, CRITIC_FILE = "agent.th", "mixer.th", "critic.th"
MIXING = {
    **{"qmix_pos_func": "abs", "abs": True, "is_minus_one": True, "weighted_head": True},
    **{"obs_instead_of_state": False, "state_timestep_number": False},
}
"""With any other value, a mixer of a known shape would not compute what ours does."""


def read(file: Path, tensors: Tensors) -> Checkpoint:
    """The team whose agents are `tensors`, with the mixer and the config that belong to `file`."""
    config, unread = find_config(file.parent), Unread(file, tensors)
    apart = (f"agents.{number}." for number in itertools.count())
    prefixes = list(itertools.takewhile(lambda one: f"{one}fc1.weight" in unread, apart)) or [""]
    try:
        agents = [_agent(unread, prefix) for prefix in prefixes]
        unread.require_none_left()
    except InputError as error:
        named = config and config.values.get("agent")
        raise InputError(f"{error} (its config's agent is {named!r})" if named else error) from None
    checkpoint = Checkpoint(file, tensors, agents, _inputs(config), config)
    if config:
        checkpoint = _as_configured(checkpoint, config)
    elif run := EPYMARL_RUN.fullmatch(file.resolve().parent.parent.name):
        checkpoint = dataclasses.replace(checkpoint, usual_env=f"smac-sim/{run['map']}")
    if has_critic(file):
        checkpoint = dataclasses.replace(checkpoint, is_policy=True)
    if file.name == AGENT_FILE and file.with_name(MIXER_FILE).exists():
        return _with_mixer(checkpoint, file.with_name(MIXER_FILE))
    return checkpoint


def has_critic(file: Path) -> bool:
    """Whether the agents in `file` were saved with a critic, as only policies are."""
    return file.name == AGENT_FILE and file.with_name(CRITIC_FILE).exists()


def _agent(unread: Unread, prefix: str) -> list[Layer]:
    layers = [unread.dense(f"{prefix}fc1"), RELU]
    if f"{prefix}rnn.weight" in unread:  # EPyMARL's, without a GRU.
        return [*layers, unread.dense(f"{prefix}rnn"), RELU, unread.dense(f"{prefix}fc2")]
    if f"{prefix}rnn.weight_ih" not in unread and f"{prefix}fc3.weight" in unread:
        return [*layers, unread.dense(f"{prefix}fc2"), RELU, unread.dense(f"{prefix}fc3")]
    layers.append(unread.gru(f"{prefix}rnn"))
    if f"{prefix}layer_norm.weight" in unread:
        layers.append(unread.norm(f"{prefix}layer_norm"))
    if f"{prefix}fc3.weight" in unread and unread.dense(f"{prefix}fc3").text != "dense 1":
        raise unread.refusal("its fc3 is no head for a state's value")
    if f"{prefix}fc2.u_w" in unread:  # pymarl2's noisy layer plays its means in tests.
        unread.drop(f"{prefix}fc2.s_")
        return [*layers, unread.dense(f"{prefix}fc2", "u_w", "u_b")]
    return [*layers, unread.dense(f"{prefix}fc2")]


def _inputs(config: Config | None) -> tuple[Inputs, ...]:
    flags = {"obs_last_action": "action", "obs_agent_id": "agent"}
    return tuple(
        inputs
        for inputs in get_args(Inputs)
        if inputs != "on-policy"
        and not (config and any(config.says(flag, flags[flag] not in inputs) for flag in flags))
    )


def _as_configured(checkpoint: Checkpoint, config: Config) -> Checkpoint:
    notes: tuple[str, ...] = ()
    selector = config.values.get("action_selector")
    if config.path.parent not in checkpoint.file.resolve().parents:
        notes += (f"the settings of {checkpoint.file} are taken from {config.path}",)
    if is_walls(config):
        notes += (
            f"{config.path} looks like WALL's, so agents are told the action that they chose",
        )
        config = dataclasses.replace(config, values={**config.values, "last_action": "chosen"})
    always_draws = selector == "soft_policies" or config.says("mac", "maddpg_mac")
    may_draw = selector in ("multinomial", "gumbel")
    draws = always_draws or (may_draw and config.says("test_greedy", False))
    has_logits = config.says("agent_output_type", "pi_logits") or config.says("is_policy", True)
    map_name = config.env_args.get("map_name")
    return dataclasses.replace(
        checkpoint,
        config=config,
        usual_env=f"smac-sim/{map_name}" if map_name else None,
        is_policy=always_draws or may_draw or has_logits,
        temperature=config.values.get("test_temperature", float(draws)),
        notes=notes,
    )


def _with_mixer(checkpoint: Checkpoint, file: Path) -> Checkpoint:
    said = {**config.values, **config.env_args} if (config := checkpoint.config) else {}
    try:
        mixer = read_tensors(file)
        checkpoint = dataclasses.replace(checkpoint, tensors=checkpoint.tensors | mixer)
        if checkpoint.is_policy:
            raise InputError("the agents are a policy, so it mixes the values of a critic")
        for name, usual in MIXING.items():
            if not is_same(said.get(name, usual), usual):
                raise InputError(f"its config's {name} is {said[name]!r}")
    except InputError as error:
        return dataclasses.replace(checkpoint, notes=(*checkpoint.notes, left_out(error)))
    return dataclasses.replace(checkpoint, mixer=mixer)


def left_out(cause: object) -> str:
    """The note for a mixer that cannot be used. The agents play as well without it."""
    return f"the agents are loaded, but the mixer is left out: {cause}"


def read_attackers(path: Path, spec: EnvSpec) -> tuple[ImportedAttack, Any]:
    """The ROMANCE authors' attackers in a file or a folder, with a row of params for each."""
    if path.name == AGENT_FILE or (path / AGENT_FILE).exists():
        raise InputError(f"{path} holds a team, not attackers")
    files = {
        file: read_tensors(file)
        for file in (sorted(path.glob("*.th")) if path.is_dir() else [path])
    }
    size = rows_of(next(iter(files.values())), "fc1.weight") or 64
    attack = ImportedAttack(spec.num_agents, size)
    shapes = jax.eval_shape(lambda: attack.init_params(jax.random.key(0), spec.state_size + 1))
    rows = [from_pymarl(tensors, ATTACKER, shapes, str(file)) for file, tensors in files.items()]
    return attack, jax.tree.map(lambda *leaves: np.stack(leaves), *rows)
