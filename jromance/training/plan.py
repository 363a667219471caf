"""Everything that decides what a run or an audit will do."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jromance.evaluation.evaluator import Limits, Opponent
from jromance.loading.attacks import attack_facts
from jromance.methods.stage import Stage
from jromance.networks.team import Team
from jromance.settings.resolution import in_effect
from jromance.settings.schema import RunSettings
from jromance.storage.folder import Manifest, Subject
from jromance.storage.identity import provenance
from jromance.utils.devices import take_rows
from jromance.utils.types import Params, Values
from jromance_envs import Env
from jromance_envs.catalog import is_built_in

if TYPE_CHECKING:
    from jromance.training.callback import Callback


@dataclasses.dataclass(frozen=True)
class Plan:
    kind: Literal["train", "audit"]
    title: str
    settings: RunSettings
    seeds: list[int]
    env: Env
    team: Team
    build: Callable[[Values], list[Stage]]
    """The stages, given the traced values of what differs by row: swept settings, the scale."""
    params_for: Callable[[list[int]], Any]
    """The team that those seeds start from."""
    callback: "type[Callback]"
    opponents: dict[str, Opponent]
    """Those that the closing table meets, beside the run's own."""
    label: str | None = None
    """What the user calls its row."""
    first_steps: int = 0
    first_extra_steps: dict[int, int] = dataclasses.field(default_factory=dict)
    team_digest: str | None = None
    subject: Subject | None = None
    log_attack: Opponent | None = None
    """An attack that log points test too."""
    further_attacks: str = ""
    """Identifies those that the user added."""
    attack_ids: dict[str, str] = dataclasses.field(default_factory=dict)
    part_ids: dict[str, str] = dataclasses.field(default_factory=dict)
    lineage: Values = dataclasses.field(default_factory=dict)
    defense_digest: str = ""
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    """Attacks that cannot be played, and why."""

    began: float = dataclasses.field(default_factory=time.monotonic)

    @functools.cached_property
    def stages(self) -> list[Stage]:
        """The stages, with the settings as they are."""
        return self.build({})

    @property
    def limits(self) -> Limits:
        """The limits of its attacks."""
        return Limits(*(getattr(self.settings, name) for name in Limits._fields))

    @property
    def name(self) -> str:
        """What messages and new folders call it."""
        return f"{self.title} {self.settings.env}"

    def measures_scale(self, index: int) -> bool:
        """Whether that stage's attackers go by measured returns, and not by a user's word alone."""
        return self.stages[index].method.uses_return_scale and not is_built_in(self.env)

    @property
    def is_brief(self) -> bool:
        """Whether it takes longer to compile than to run."""
        return self.settings.preset == "smoke"

    def first_params(self) -> Params:
        """The team that its seeds start from."""
        return self.params_for(self.seeds)

    def for_seeds(self, seeds: list[int]) -> "Plan":
        """The same for some of its seeds."""

        def theirs(opponent: Opponent) -> Opponent:
            if opponent.attacker_set is None or len(opponent.attacker_set.present) == 1:
                return opponent
            return opponent._replace(
                attacker_set=take_rows(opponent.attacker_set, np.searchsorted(self.seeds, seeds))
            )

        opponents = {name: theirs(opponent) for name, opponent in self.opponents.items()}
        return dataclasses.replace(self.begun_now(), seeds=seeds, opponents=opponents)

    def begun_now(self) -> "Plan":
        """The same, with an audit's clock starting now."""
        return dataclasses.replace(self, began=time.monotonic())

    def manifest(self) -> Manifest:
        """What its folder records."""
        return Manifest(
            kind=self.kind,
            label=self.label,
            settings=in_effect(self.settings),
            seeds=self.seeds,
            team_digest=self.team_digest,
            first_steps=self.first_steps,
            subject=self.subject,
            further_attacks=self.further_attacks,
            attack_ids=self.attack_ids,
            part_ids=self.part_ids,
            lineage=self.lineage,
            defense_digest=self.defense_digest,
            **attack_facts(self.opponents),
            **provenance(self.settings.env, self.env),
        )
