"""Writing a team as PyMARL checkpoints."""

import operator
import tempfile
from pathlib import Path

import jax

from jromance.learners.base import Learner
from jromance.loading.external import OwnPolicy
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.networks.gru import GruNetwork
from jromance.settings.schema import EnvSettings
from jromance.settings.values import flatten, validate
from jromance.storage.pymarl.checkpoints import write_team
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike, writing
from jromance.utils.types import Setting


def export(team: PathLike, out: PathLike | None = None, **given: Setting) -> list[Path]:
    """Write `out/seed-N` for each seed, and return those folders.

    `out` defaults to `pymarl` inside the team's folder. `given` may set `env`, `env_options`
    and `last_action`.
    """
    values = named(flatten(given))
    validate(EnvSettings, values)
    one = LoadedTeam.load(team, values)
    if isinstance(one.source, OwnPolicy) or not isinstance(networks := one.team, Learner):
        raise InputError(f"{team} is a policy, which has no networks of PyMARL's form")
    if not isinstance(networks.setup.network, GruNetwork):
        raise InputError(f"{team} has a network of its own, and PyMARL's agent is a GRU")
    params = one.params
    if (
        "learner" not in one.source.values
    ):  # It came with no mixer, and an empty one would mean VDN.
        del params["mixer"]
    out = one.output_folder("pymarl", out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder; choose another --out")
    family, _, map_name = one.made.game.name.partition("/")
    is_smacs = family in ("smac", "smac-sim") and map_name != "custom"
    folders = [out / f"seed-{seed}" for seed in one.seeds]
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        # A failure leaves the folder empty, so that the same command can be given again.
        with tempfile.TemporaryDirectory(dir=out) as aside:
            for row, folder in enumerate(folders):
                own = jax.tree.map(operator.itemgetter(row), params)
                write_team(Path(aside, folder.name), networks, own, map_name if is_smacs else None)
            for folder in folders:
                Path(aside, folder.name).rename(folder)
    return folders
