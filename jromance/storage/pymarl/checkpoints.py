"""Whole teams and attackers, between PyMARL's files and our networks."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jromance.attacks.imported import ImportedAttack
from jromance.learners.base import Learner
from jromance.storage.pymarl import config
from jromance.storage.pymarl.layout import AGENT, ATTACKER, from_pymarl, mixer_layout, to_pymarl
from jromance.storage.pymarl.reader import Tensors, read_tensors
from jromance.storage.pymarl.writer import write_plain, write_tensors
from jromance.utils.errors import InputError
from jromance.utils.types import Params, Values
from jromance_envs import EnvSpec

AGENT_FILE, MIXER_FILE = "agent.th", "mixer.th"
MIXED_LEARNERS = ("qmix", "vdn", "qplex")
RMSPROP = {
    "lr": 5e-4,
    "momentum": 0,
    "alpha": 0.99,
    "eps": 1e-5,
    "centered": False,
    "weight_decay": 0,
}


def network_settings(agent: Tensors, mixer: Tensors | None) -> Values:
    """The settings that the tensors' shapes give away."""
    settings: Values = {"team.hidden_size": _rows(agent, "fc1.weight")}
    if mixer is not None:
        heads = sum(
            bool(re.fullmatch(r"si_weight\.key_extractors\.\d+\.weight", name)) for name in mixer
        )
        settings |= {
            "learner": "vdn" if not mixer else "qplex" if heads else "qmix",
            "team.mixer_size": _rows(mixer, "hyper_b_1.weight"),
            "team.hypernet_size": _rows(mixer, "hyper_w_final.0.weight"),
            "team.qplex_heads": heads,
        }
    return {name: value for name, value in settings.items() if value}


def team_params(team: Learner, agent: Tensors, mixer: Tensors | None, folder: Path) -> Params:
    """The params of `team`. With no mixer in the checkpoint, its params are empty, as VDN's."""
    shapes = jax.eval_shape(team.init_params, jax.random.key(0))
    params = {
        "agent": from_pymarl(agent, AGENT, shapes["agent"], str(folder / AGENT_FILE)),
        "mixer": {},
    }
    if mixer is not None:
        layout = _mixer_layout(team)
        params["mixer"] = from_pymarl(mixer, layout, shapes["mixer"], str(folder / MIXER_FILE))
    return params


def write_team(folder: Path, team: Learner, params: Params, map_name: str | None = None) -> None:
    """Write one seed's team as a PyMARL checkpoint, in a new folder."""
    files = {AGENT_FILE: to_pymarl(params["agent"], AGENT)}
    if "mixer" in params and team.setup.settings.learner in MIXED_LEARNERS:
        files[MIXER_FILE] = to_pymarl(params["mixer"], _mixer_layout(team))
    folder.mkdir()
    for name, tensors in files.items():
        write_tensors(folder / name, tensors)
    # PyMARL's learners load an optimiser's state even to evaluate. This one is fresh.
    group = RMSPROP | {"params": list(range(sum(map(len, files.values()))))}
    write_plain(folder / "opt.th", {"state": {}, "param_groups": [group]})
    (folder / config.FILE).write_text(
        config.config_text(team.setup.settings.team.last_action, map_name)
    )


def read_attackers(path: Path, spec: EnvSpec) -> tuple[ImportedAttack, Any]:
    """The ROMANCE authors' attackers in a file or a folder, with a row of params for each."""
    if path.name == AGENT_FILE or (path / AGENT_FILE).exists():
        raise InputError(f"{path} holds a team, not attackers")
    files = {
        file: read_tensors(file)
        for file in (sorted(path.glob("*.th")) if path.is_dir() else [path])
    }
    attack = ImportedAttack(spec.num_agents, _rows(next(iter(files.values())), "fc1.weight") or 64)
    shapes = jax.eval_shape(lambda: attack.init_params(jax.random.key(0), spec.state_size + 1))
    rows = [from_pymarl(tensors, ATTACKER, shapes, str(file)) for file, tensors in files.items()]
    return attack, jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


def _mixer_layout(team: Learner) -> Any:
    return mixer_layout(team.setup.settings.learner, team.setup.settings.team.qplex_heads)


def _rows(tensors: Tensors, name: str) -> int | None:
    return len(np.atleast_1d(tensors[name])) if name in tensors else None
