"""Reading the `.safetensors` of JaxMARL's recurrent baselines: IQL, VDN, QMIX, PQN, IPPO, MAPPO."""

import re
from pathlib import Path

import numpy as np
import safetensors.numpy

from jromance.storage.foreign.checkpoint import RELU, Checkpoint, Layer, Unread
from jromance.storage.foreign.config import Config, read_yaml
from jromance.storage.foreign.pymarl import left_out
from jromance.storage.foreign.torch_reader import MAX_BYTES, TOO_LARGE, Tensors
from jromance.utils.arrays import require_finite
from jromance.utils.errors import InputError

SUFFIX, CELL = ".safetensors", "ScannedRNN_0,GRUCell_0"
RUN = re.compile(r"(.+)_vmap\d+.*")
MAP = re.compile(r"SMAX_(\w+?)_seed\d")


def read(file: Path) -> Checkpoint:
    """The team in that file, with the config that was saved beside it."""
    tensors = _tensors(file)
    unread = Unread(file, {_plain(name): values for name, values in tensors.items()})
    unread.drop("mixer,", "critic,")
    cell = _gru(unread)
    if "BatchNorm_0,scale" in unread:
        layers, is_policy = _pqn(unread, cell), False
    else:
        layers = [_dense(unread, 0), RELU, cell, _dense(unread, 1)]
        if is_policy := "Dense_2,kernel" in unread:
            layers += [RELU, _dense(unread, 2)]
            unread.drop("Dense_3,", "Dense_4,")  # IPPO's critic.
    unread.require_none_left()
    config, in_name = _config(file), MAP.search(file.name)
    map_name = (config and config.env_args.get("map_name")) or (in_name and in_name[1])
    has_mixer = any(name.startswith("mixer,") for name in tensors)
    return Checkpoint(
        *(file, tensors, [layers], ("observation agent", "observation"), config),
        usual_env=f"smax/{map_name}" if map_name else None,
        is_policy=is_policy,
        notes=(left_out("JaxMARL's reads another state than ours"),) * has_mixer,
    )


def _plain(name: str) -> str:
    """PPO's scripts make a spare cell first, so their real one has another number."""
    return re.sub(r"^((agent|actor),)?(params,)?", "", name).replace("GRUCell_1,", "GRUCell_0,")


def _tensors(file: Path) -> Tensors:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is {TOO_LARGE}")
    try:
        found = safetensors.numpy.load(file.read_bytes())
        tensors = {name: values.astype(np.float32) for name, values in found.items()}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is no readable safetensors file: {error}") from None
    require_finite(tensors, file)
    return tensors


def _dense(unread: Unread, number: int) -> Layer:
    kernel = unread.take(f"Dense_{number},kernel", 2)
    return Layer("dense", {"kernel": kernel, "bias": unread.take(f"Dense_{number},bias", 1)})


def _gru(unread: Unread) -> Layer:
    """Flax's cell is PyTorch's with a layer for each gate, and one recurrent bias."""

    def joined(side: str, part: str, axes: int) -> np.ndarray:
        gates = [unread.take(f"{CELL},{side}{gate},{part}", axes) for gate in "rzn"]
        if len({gate.shape for gate in gates}) > 1:
            raise unread.refusal("its GRU's gates differ in size")
        return np.concatenate(gates, -1)

    weights = {"kernel": joined("i", "kernel", 2), "bias": joined("i", "bias", 1)}
    last = unread.take(f"{CELL},hn,bias", 1)
    weights["recurrent_bias"] = np.pad(last, (2 * len(last), 0))
    return Layer("gru", weights | {"recurrent_kernel": joined("h", "kernel", 2)})


def _pqn(unread: Unread, cell: Layer) -> list[Layer]:
    """It always makes a first batch norm, which keeps its starting values if it is not used."""
    scale, bias = (unread.take(f"BatchNorm_0,{part}", 1) for part in ("scale", "bias"))
    if (scale != 1).any() or bias.any() or "BatchNorm_1,scale" in unread:
        raise unread.refusal("it is PQN's with batch norm, whose statistics JaxMARL does not save")
    denses: list[Layer] = []
    while f"Dense_{len(denses)},kernel" in unread:
        denses.append(_dense(unread, len(denses)))
    if len(denses) < 2:
        raise unread.refusal("it has no Dense_1")
    head = denses.pop()
    if head.text == "dense 1" and len(denses) > 1:  # A dueling head is linear all the same.
        value, advantages = head.weights, denses.pop().weights
        centred = {name: one - one.mean(-1, keepdims=True) for name, one in advantages.items()}
        if len(value["kernel"]) != len(centred["kernel"]):
            raise unread.refusal("its two heads differ in size")
        head = Layer("dense", {name: centred[name] + value[name] for name in value})
    layers = []
    for number, dense in enumerate(denses):
        layers.append(dense)
        if f"LayerNorm_{number},scale" in unread:
            parts = {one: unread.take(f"LayerNorm_{number},{one}", 1) for one in ("scale", "bias")}
            layers.append(Layer("flax-norm", parts))
        layers.append(RELU)
    return [*layers, cell, head]


def _config(file: Path) -> Config | None:
    run = RUN.fullmatch(file.stem)
    if not run or not (path := file.with_name(f"{run[1]}_config.yaml")).is_file():
        return None
    settings = read_yaml(path)
    given = settings.get("env_kwargs")
    env_args = dict(given) if isinstance(given, dict) else {}
    env_args.pop("scenario", None)  # The Q-learners put the map there too.
    if "smax" in str(name := settings.get("env_name", "")).lower():
        if name != "HeuristicEnemySMAX":
            env_args["env_name"] = name  # It has another enemy.
        env_args["map_name"] = settings.get("map_name")
    return Config(path, {"env_args": env_args}, "smax")
