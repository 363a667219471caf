"""Reading the `actor.pt` of MAPPO's authors, github.com/marlbenchmark/on-policy."""

import itertools
import re
from pathlib import Path

from jromance.storage.foreign.checkpoint import Checkpoint, Layer, Unread
from jromance.storage.foreign.config import Config, is_same, read_yaml
from jromance.storage.foreign.torch_reader import Tensors, read_tensors
from jromance.utils.errors import InputError

ACTOR_FILE, SEPARATE_FILE = "actor.pt", "actor_agent{}.pt"
RUN = re.compile(r"/StarCraft2/(\w+)/")  # Its runs lie in results/ENV/MAP/ALGORITHM/NAME.


def read(file: Path, tensors: Tensors) -> Checkpoint:
    """The team whose actor is `tensors`, or one of whose actors is."""
    config, files = _config(file.with_name("config.yaml")), {file: tensors}
    if re.fullmatch(SEPARATE_FILE.format(r"\d+"), file.name):
        siblings = (file.with_name(SEPARATE_FILE.format(one)) for one in itertools.count())
        files = {one: read_tensors(one) for one in itertools.takewhile(Path.is_file, siblings)}
        if file not in files or len(files) == 1:
            raise InputError(f"{file} is one agent's actor, and some of the others are missing")
        tensors = {f"{one.name}.{name}": own[name] for one, own in files.items() for name in own}
    # The file does not say which it was. Only a run that was logged to wandb has a config.
    activation = Layer("tanh" if config and config.says("use_relu", False) else "relu")
    agents = [_actor(Unread(one, own), activation) for one, own in files.items()]
    in_path = RUN.findall(file.resolve().as_posix())
    map_name = (config and config.env_args.get("map_name")) or next(reversed(in_path), None)
    usual_env = f"smac-sim/{map_name}" if map_name else None
    inputs = "on-policy", "observation"
    return Checkpoint(file, tensors, agents, inputs, config, usual_env, is_policy=True)  # type: ignore[arg-type]


def _actor(unread: Unread, activation: Layer) -> list[Layer]:
    if "base.mlp.fc1.0.weight" not in unread:
        raise unread.refusal("it has no base.mlp")
    layers = [unread.norm("base.feature_norm")] if "base.feature_norm.weight" in unread else []
    for block in itertools.chain(["fc1"], (f"fc2.{number}" for number in itertools.count())):
        if f"base.mlp.{block}.0.weight" not in unread:
            break
        layers += [unread.dense(f"base.mlp.{block}.0"), activation]
        layers.append(unread.norm(f"base.mlp.{block}.2"))
    unread.drop("base.mlp.fc_h.")  # Older releases keep the layer that they copied for the others.
    for number in itertools.count():
        if f"rnn.rnn.weight_ih_l{number}" not in unread:
            break
        layers.append(unread.gru("rnn.rnn", f"_l{number}"))
    layers += [unread.norm("rnn.norm")] if number else []
    layers.append(unread.dense("act.action_out.linear"))
    unread.require_none_left()
    return layers


def _config(path: Path) -> Config | None:
    if not path.is_file():
        return None
    # wandb keeps each setting under "value".
    settings = {
        name: one.get("value") if isinstance(one, dict) else one
        for name, one in read_yaml(path).items()
    }
    is_smac = is_same(settings.get("env_name"), "StarCraft2") and "map_name" in settings
    env_args = {"map_name": settings["map_name"]} if is_smac else {}
    return Config(path, {"use_relu": settings.get("use_relu", True), "env_args": env_args})
