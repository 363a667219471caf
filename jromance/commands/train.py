"""Pre-training and hardening a team."""

from collections.abc import Sequence

from jromance.settings.resolution import read_given
from jromance.settings.schema import TrainSettings
from jromance.storage.results import Run
from jromance.training.launch import Options, launch
from jromance.training.team_plan import plan_training
from jromance.utils.paths import PathLike
from jromance.utils.types import Setting


def train(
    *,
    out: PathLike | None = None,
    label: str | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    memory: float | None = None,
    quiet: bool = False,
    **given: Setting,
) -> Run:
    """Pre-train a team and harden it, or resume doing so in `out`.

    `given` are settings, such as `env="smax/3m", seeds=3, harden={"steps": 2e6}`. They
    override those in the TOML file `config`. `label` is what tables call the team, and `memory`
    the GB that a device may use.
    """
    plan = plan_training(read_given(TrainSettings, config, given), out, label)
    return launch({out: plan}, Options(track, checkpoint_seconds, memory, quiet))[0]
