"""Writing a team as PyMARL checkpoints."""

import operator
import tempfile
from pathlib import Path
from typing import Any

import jax

from jromance.errors import InputError
from jromance.learners.team import Team
from jromance.paths import PathLike
from jromance.pymarl.checkpoints import write_team
from jromance.runs.contestant import Contestant
from jromance.runs.own import OwnPolicy, named
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import EnvSettings


def export(team: PathLike, out: PathLike | None = None, **given: Any) -> list[Path]:
    """Write `out/seed-N` for each seed, and return those folders.

    `out` defaults to `pymarl` inside the team's folder. `given` may set `env` and `env_options`.
    """
    values = named(flatten(given))
    validate(EnvSettings, values)
    one = Contestant.load(team, values)
    if isinstance(one.source, OwnPolicy) or not isinstance(networks := one.team, Team):
        raise InputError(f"{team} is a policy, which has no networks of PyMARL's form")
    params = one.params
    if (
        "learner" not in one.source.values
    ):  # It came with no mixer, and an empty one would mean VDN.
        del params["mixer"]
    out = one.output_folder("pymarl", out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    folders = [out / f"seed-{seed}" for seed in one.seeds]
    with tempfile.TemporaryDirectory(dir=out) as aside:  # A seed's folder is whole or absent.
        for row, folder in enumerate(folders):
            partial = Path(aside, folder.name)
            write_team(partial, networks, jax.tree.map(operator.itemgetter(row), params))
            partial.rename(folder)
    return folders
