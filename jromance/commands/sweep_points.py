"""The runs of a sweep: each one's folder and settings, and which can share a compiled program."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from jromance.loading.user_code import named
from jromance.settings.resolution import in_effect, read_given, usable
from jromance.settings.schema import TrainSettings
from jromance.settings.sweeps import SWEEPABLE
from jromance.settings.values import OPTIONS, flatten, validate
from jromance.storage.folder import MANIFEST, former_defaults, open_folder, require_same
from jromance.training.launch import Options, launch
from jromance.training.plan import Plan
from jromance.training.team_plan import plan_training
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike
from jromance.utils.types import Setting, Values

MOST_RUNS = 4096
Points = dict[Path, Values]


def batched(points: Points) -> tuple[list[Points], dict[Path, Plan]]:
    """The sets of runs that can share a program, and each run's plan. It refuses bad settings."""
    batches: dict[str, Points] = {}
    plans = {}
    # One grid has one set of defaults, even if it goes on elsewhere than it began.
    begun = (former_defaults(folder).get("hardware") for folder in points)
    hardware = next(filter(None, begun), "auto")
    for folder, given in points.items():
        values = given if former_defaults(folder) else {"hardware": hardware} | given
        plan = plans[folder] = plan_training(values, folder)
        if (folder / MANIFEST).exists():
            require_same(open_folder(folder), plan.manifest())
        shape = {
            name: one for name, one in in_effect(plan.settings).items() if name not in SWEEPABLE
        }
        batches.setdefault(repr(shape), {})[folder] = values
    return list(batches.values()), plans


def train_together(
    points: Mapping[Path, Values], options: Options, label: str | None = None
) -> None:
    """Train runs that can share a program, each in its folder."""
    launch({out: plan_training(values, out, label) for out, values in points.items()}, options)


def points_of(vary: Values, config: PathLike | None, given: Values, root: Path) -> Points:
    """Each run's folder and settings. A run leaves out what only other runs use."""
    for name, values in vary.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"{name} needs a list of values to vary over, not {values!r}")
        if name in given:
            raise InputError(f"{name} is both given and varied")
    combinations = list(itertools.islice(itertools.product(*vary.values()), MOST_RUNS + 1))
    if not vary or len(combinations) > MOST_RUNS:
        raise InputError(f"a sweep varies something, over at most {MOST_RUNS} runs; see --vary")
    wanted = [
        named(read_given(TrainSettings, config, given | dict(zip(vary, combination, strict=True))))
        for combination in combinations
    ]
    kept = [usable(TrainSettings, values) for values in wanted]
    unused = {name for values in wanted for name in values}.difference(*kept)
    # Objects of one class differ only in the options that they bring.
    options = sorted({name for values in wanted for name in values if name.startswith(OPTIONS)})
    brought = [name for name in options if len({repr(one.get(name)) for one in wanted}) > 1]
    points: dict[Path, Values] = {}
    names: dict[Path, Values] = {}
    for values, own in zip(wanted, kept, strict=True):
        own |= {name: values[name] for name in unused & values.keys()}  # So that it is refused.
        read = flatten(validate(TrainSettings, own).model_dump())
        varied = {name: read[name] for name in (*vary, *brought) if name in own}
        folder = root / (
            ",".join(f"{name}={spelt(one)}" for name, one in varied.items()) or "default"
        )
        if names.setdefault(folder, varied) != varied:
            raise InputError(f"two different runs would both be called {folder.name}")
        points[folder] = own
    return points


def spelt(value: Setting) -> str:
    """As part of a folder's name."""
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return re.sub(r"[^\w.+-]+", "-", text).strip("-")[-80:]
