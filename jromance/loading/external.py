"""What teams that were not trained here have in common."""

from pathlib import Path
from typing import ClassVar

from jromance.evaluation.evaluator import Limits
from jromance.loading.environments import MadeEnv, make_env
from jromance.loading.saved import usual_limits
from jromance.settings.presets import Values
from jromance.utils.errors import InputError


class ExternalTeam:
    """One team, which counts as seed 0. It says neither its environment nor its steps."""

    what: ClassVar[str]
    seeds: ClassVar[list[int]] = [0]
    steps: ClassVar[int] = 0
    extra_steps: ClassVar[dict[int, int]] = {0: 0}
    on_observations: ClassVar[bool] = False

    @property
    def path(self) -> Path:
        raise NotImplementedError

    def limits(self, env_name: str) -> Limits:
        return usual_limits(env_name)

    def make_env(self, given: Values) -> MadeEnv:
        if "env" not in given:
            raise InputError(
                f"{self.path} is {self.what}, which does not record its map; "
                "name it with --env, such as smac-sim/2s3z"
            )
        return make_env(given, {"env": None})
