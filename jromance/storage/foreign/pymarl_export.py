"""Writing a team as a checkpoint of PyMARL, pymarl2 or EPyMARL."""

import json
from pathlib import Path
from typing import Any

from jromance.settings.kinds import Project
from jromance.settings.schema import TrainSettings
from jromance.storage.foreign import pymarl_config
from jromance.storage.foreign.pymarl import AGENT_FILE, MIXER_FILE
from jromance.storage.foreign.pymarl_layout import AGENT, mixer_layout, to_pymarl
from jromance.storage.foreign.torch_writer import write_plain, write_tensors
from jromance.utils.types import Params

MIXERS: dict[Project, dict[str, str]] = {
    "pymarl": {"qmix": "qmix", "vdn": "vdn", "qplex": "dmaq"},  # As in QPLEX's fork of it.
    "pymarl2": {"qmix": "qmix", "vdn": "vdn", "qplex": "dmaq"},
    "epymarl": {"qmix": "qmix", "vdn": "vdn"},
}
"""By learner, the mixers that each project has, and its names for them."""
EITHER_OPTIMIZER = {
    **{"weight_decay": 0, "momentum": 0, "alpha": 0.99, "centered": False},
    **{"betas": (0.9, 0.999), "amsgrad": False},
}
"""PyTorch takes the settings of a saved optimiser, so these have both RMSprop's and Adam's."""
RATES: dict[Project, dict[str, float]] = {
    "pymarl": {"lr": 5e-4, "eps": 1e-5},
    "pymarl2": {"lr": 1e-3, "eps": 1e-8},
    "epymarl": {"lr": 5e-4, "eps": 1e-8},
}


def write_team(
    folder: Path,
    settings: TrainSettings,
    params: Params,
    project: Project = "pymarl",
    map_name: str | None = None,
    is_policy: bool = False,
) -> None:
    """Write one seed's team in a new folder. Its mixer goes too, if that project has the like."""
    files = {AGENT_FILE: to_pymarl(params["agent"], AGENT)}
    if mixer := MIXERS[project].get(settings.learner) if "mixer" in params else None:
        files[MIXER_FILE] = to_pymarl(params["mixer"], mixer_layout(settings, project == "pymarl2"))
    folder.mkdir()
    for name, tensors in files.items():
        write_tensors(folder / name, tensors)
    # Their learners load an optimiser's state even to evaluate. This one is fresh.
    count = sum(map(len, files.values()))
    group = EITHER_OPTIMIZER | RATES[project] | {"params": list(range(count))}
    write_plain(folder / "opt.th", {"state": {}, "param_groups": [group]})
    config = _config(settings, project, mixer) | ({"is_policy": True} if is_policy else {})
    if map_name:
        config["env_args"] = {"map_name": map_name, "state_last_action": True}
    (folder / pymarl_config.FILE).write_text(json.dumps(config, indent=2) + "\n")


def _config(settings: TrainSettings, project: Project, mixer: str | None) -> dict[str, Any]:
    """What that project must be told, in its own words, and what only we read back."""
    team = settings.team
    config: dict[str, Any] = {"obs_last_action": True, "obs_agent_id": True, "mixer": mixer}
    if project == "epymarl":
        config |= {"use_rnn": True, "hidden_dim": team.hidden_size}
    else:
        config |= {"rnn_hidden_dim": team.hidden_size}
    if mixer in ("qmix", "dmaq"):
        config |= {"mixing_embed_dim": team.mixer_size, "hypernet_embed": team.hypernet_size}
        config |= {"hypernet_layers": 2}
    if mixer == "dmaq":
        config |= {"num_kernel": team.qplex_heads, "adv_hypernet_embed": team.qplex_hidden_size}
        config |= {"adv_hypernet_layers": 1 + bool(team.qplex_hidden_size)}
    drawn = {"test_temperature": team.temperature} if team.temperature else {}
    return config | {"last_action": team.last_action} | drawn
