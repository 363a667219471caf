"""Writing a team as checkpoints of PyMARL, pymarl2 or EPyMARL."""

import shutil
import tempfile
from pathlib import Path

from jromance.learners.base import Learner
from jromance.learners.q_learning import QLearning
from jromance.loading.external import OwnPolicy
from jromance.loading.imported import Imported
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.networks.gru import GruNetwork
from jromance.settings.schema import ExportSettings
from jromance.settings.values import flatten, validate
from jromance.storage.foreign.pymarl_export import MIXERS, write_team
from jromance.utils.devices import take_rows
from jromance.utils.errors import InputError, notify
from jromance.utils.paths import PathLike, writing
from jromance.utils.types import Setting


def export(team: PathLike, out: PathLike | None = None, **given: Setting) -> list[Path]:
    """Write `out/seed-N` for each seed, and return those folders.

    `given` may set `format`, which is pymarl, pymarl2 or epymarl, and `env`, `env_options`,
    `last_action` and `temperature`. `out` defaults to a folder of the format's name inside the
    team's.
    """
    values = named(flatten(given))
    project = validate(ExportSettings, values).format
    one = LoadedTeam.load(team, {name: values[name] for name in values if name != "format"})
    if isinstance(one.source, OwnPolicy) or not isinstance(networks := one.team, Learner):
        raise InputError(f"{team} is a policy, which has no networks of PyMARL's form")
    if not isinstance(networks.setup.network, GruNetwork):
        raise InputError(f"{team} has a network of its own, and PyMARL's agent is a GRU")
    params, settings = one.params, networks.setup.settings
    if "learner" not in one.source.values_in(one.env):
        del params["mixer"]  # It came with none, and an empty one would mean VDN.
    out = one.output_folder(project, out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder; choose another --out")
    if params.get("mixer") and settings.learner not in MIXERS[project]:
        notify(f"{project} has no mixer for {settings.learner}, so only the agents are written")
    family, _, map_name = one.made.game.name.partition("/")
    smacs_map = map_name if family in ("smac", "smac-sim") and map_name != "custom" else None
    is_imported_policy = isinstance(one.source, Imported) and one.source.checkpoint.is_policy
    is_policy = is_imported_policy or not isinstance(networks, QLearning)
    if temperature := settings.team.temperature:
        _tell_of_draws(temperature, project, 1 if is_policy and project == "epymarl" else 0)
    folders = [out / f"seed-{seed}" for seed in one.seeds]
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        # A failure leaves the folder empty, so that the same command can be given again.
        with tempfile.TemporaryDirectory(dir=out) as aside:
            for row, folder in enumerate(folders):
                own = Path(aside, folder.name)
                write_team(own, settings, take_rows(params, row), project, smacs_map, is_policy)
                # Their `checkpoint_path` looks one level down, for a folder named by its steps.
                shutil.copytree(own, own / "0")
            for folder in folders:
                Path(aside, folder.name).rename(folder)
    return folders


def _tell_of_draws(temperature: float, project: str, theirs: float) -> None:
    """`theirs` is the temperature at which that project will play the team."""
    if temperature == theirs:
        return
    how = f"at {theirs:g}" if theirs else "greedily, so that an attacker can foresee its actions"
    notify(
        f"this team draws its actions at temperature {temperature:g}, and {project} will play it "
        f"{how}; `audit --temperature {theirs:g}` measures what that loses"
    )
