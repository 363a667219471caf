"""Each command's settings. Defaults are tuned on `smax/2s3z`; `presets` adjusts them."""

from typing import Annotated, Literal

from pydantic import Field

from jromance.settings.attackers import (
    ArchiveSettings,
    AttackerSettings,
    HyarSettings,
    LeagueSettings,
    ObsAttackerSettings,
)
from jromance.settings.kinds import (
    ANY_CASE,
    Budget,
    Count,
    Effort,
    Episodes,
    Kind,
    LastAction,
    Norm,
    Number,
    Options,
    Pace,
    Project,
    Radius,
    Rate,
    Section,
    Share,
    Size,
    Temperature,
    Victims,
)
from jromance.settings.parts import method_spec, named_as, usual_learner
from jromance.settings.stages import (
    HardenSettings,
    LogSettings,
    ObsSearchSettings,
    PpoSettings,
    PretrainSettings,
    SearchSettings,
    TeamSettings,
)
from jromance.utils.types import Values

Preset = Annotated[Literal["default", "paper", "smoke"], ANY_CASE]
Generator = Annotated[Literal["ega", "ega-no-prior", "pba", "ata", "random"], ANY_CASE]
GENERATOR_METHODS = {
    "ega": "romance",
    "ega-no-prior": "romance",
    "pba": "rap",
    "ata": "rarl",
    "random": "random",
}


RECORDED = ("attack_kind", "learner_base")
"""Settings that follow from a run's parts, and are never given."""


def as_list(names: str | list[str] | None) -> list[str]:
    """A setting that takes one name or several, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


class RunSettings(Section):
    """What training and auditing share."""

    env: str = "smax/2s3z"
    """smax/MAP, smac-sim/MAP, smac/MAP, predator-prey, or package.module:name."""
    env_options: Options = Field(default_factory=dict)
    """The environment's own settings."""
    preset: Preset = "default"
    """Tuned values, the paper's, or every stage in seconds."""
    budget: Budget = 8
    """Forced actions per episode."""
    radius: Radius = 10.0
    """The bound on a step's perturbation of an observation."""
    norm: Norm = "l1"
    """How that is measured."""
    victims: Victims = 1
    """How many agents may be perturbed in a step, each within the radius: a number, or all."""
    discount: Share = 0.99
    """The discount of team and attackers."""
    bootstrap_time_outs: bool = True
    """Value a time-out as if the game went on."""
    attacker: AttackerSettings = AttackerSettings()
    archive: ArchiveSettings = ArchiveSettings()
    obs_attacker: ObsAttackerSettings = ObsAttackerSettings()
    hyar: HyarSettings = HyarSettings()
    log: LogSettings = LogSettings()

    @property
    def methods(self) -> dict[Kind, str]:
        """For each kind of attack in this run, the method behind it."""
        raise NotImplementedError

    def attacker_for(self, num_agents: int) -> AttackerSettings:
        """The settings of the attackers on actions, in a game with so many agents."""
        return self.attacker

    def keep(self, kind: Kind) -> int:
        """How many attackers of that kind are saved."""
        return (self.attacker if kind == "actions" else self.obs_attacker).keep


class TrainSettings(RunSettings):
    """Pre-train a team, then harden it."""

    method: Annotated[str, named_as("method")] = "romance"
    """Who attacks during hardening."""
    attack: str | list[str] | None = None
    """The attacks to train against, which share the games. They imply method fixed."""
    attack_kind: Literal["observations", "both"] | None = None
    """Recorded where those attacks, or a user's method, perturb observations. It is never given."""
    learner: Annotated[str, named_as("learner")] = "qmix"
    """How the team learns. With method league the default is mappo, except on predator-prey."""
    learner_base: str | None = None
    """Recorded where a user's learner extends a built-in one, whose defaults it then has."""
    network: Annotated[str, named_as("network")] = "gru"
    """The network that all agents share."""
    regularizer: Annotated[str, named_as("regularizer")] = "none"
    """A term that is added to the learner's loss."""
    regularizer_weight: Annotated[Number, Field(ge=0, le=10**9)] = 1.0
    """The coefficient of that term."""
    method_options: Options = Field(default_factory=dict)
    learner_options: Options = Field(default_factory=dict)
    network_options: Options = Field(default_factory=dict)
    regularizer_options: Options = Field(default_factory=dict)
    hardware: Annotated[Literal["auto", "cpu", "gpu"], ANY_CASE] = "auto"
    """Whose defaults apply; auto is the device at hand. A GPU's have more games and fewer turns."""
    seeds: Annotated[Count, Field(ge=1, le=1024)] = 1
    """Teams trained side by side."""
    first_seed: Annotated[Count, Field(ge=0, le=10**9)] = 0
    """The number of the first of them."""
    init: str | None = None
    """A run, or another project's checkpoint, whose team is hardened, in place of pre-training."""
    team: TeamSettings = TeamSettings()
    ppo: PpoSettings = PpoSettings()
    league: LeagueSettings = LeagueSettings()
    pretrain: PretrainSettings = PretrainSettings()
    harden: HardenSettings = HardenSettings()

    @classmethod
    def defaults_for(cls, values: Values) -> Values:
        method, env = (str(values.get(name)).strip().lower() for name in ("method", "env"))
        return {"learner": usual_learner(method, env)}

    @property
    def methods(self) -> dict[Kind, str]:
        if (kind := self.attack_kind or method_spec(self.method).kind) == "both":
            return {"actions": self.method, "observations": self.method}
        return {kind: self.method}

    @property
    def attacks(self) -> list[str]:
        """The names in `attack`."""
        return as_list(self.attack)


class AuditSettings(RunSettings):
    """Play the suite of attacks against a frozen team."""

    preset: Annotated[Literal["default", "quick", "paper", "smoke"], ANY_CASE] = "default"  # type: ignore[assignment]
    """The whole suite, its quick part, the paper's searches, or every stage in seconds."""
    minutes: Annotated[Number, Field(ge=0, le=10**6)] = 14
    """For each seed. The planners search harder until the audit has taken so long."""
    max_effort: Effort = 64
    """Where the planners stop, however much time is left."""
    in_simulator: bool = True
    """For the real game: whether the learned attackers train in the simulator."""
    kind: Annotated[Literal["both", Kind], ANY_CASE] = "both"
    """What is attacked."""
    last_action: LastAction | None = None
    """What an agent is told it did after an attack, if not as in the team's training."""
    temperature: Temperature | None = None
    """That at which the team draws its actions, if not its own; 0 is greedy."""
    generator: Generator = "ega"
    """How attackers on actions are made, as in the ROMANCE paper's Figure 4."""
    attacker: AttackerSettings = AttackerSettings(smoothing=0.0, exploration=0.2, batch_windows=16)
    log: LogSettings = LogSettings(points=128, planner_episodes=256)
    search: SearchSettings = SearchSettings()
    # Its attacker starts each generation with an empty replay, so generations are few and long.
    obs_search: ObsSearchSettings = ObsSearchSettings(
        steps=1_572_864, patience=524_288, envs=32, attacker_turns=128
    )

    @property
    def methods(self) -> dict[Kind, str]:
        both: dict[Kind, str] = {
            "actions": GENERATOR_METHODS[self.generator],
            "observations": "romao",
        }
        return {kind: method for kind, method in both.items() if self.kind in (kind, "both")}

    def attacker_for(self, num_agents: int) -> AttackerSettings:
        """Without the sparsity prior, passing is as likely as each victim."""
        uniform = {"attack_prior": num_agents / (num_agents + 1)}
        return self.attacker.model_copy(update=uniform if self.generator == "ega-no-prior" else {})

    def search_for(self, kind: Kind) -> SearchSettings:
        """The settings of the search of that kind."""
        return self.search if kind == "actions" else self.obs_search


class EnvSettings(Section):
    """Where a saved team plays."""

    env: str | None = None
    """The environment, if not the run's."""
    env_options: Options = Field(default_factory=dict)
    """The environment's own settings."""
    last_action: LastAction | None = None
    """What an agent is told it did after an attack, if not as in the team's training."""
    temperature: Temperature | None = None
    """That at which the team draws its actions, if not its own; 0 is greedy."""


class ExportSettings(EnvSettings):
    """Write a team for another project."""

    format: Annotated[Project, ANY_CASE] = "pymarl"
    """The project that is to load it."""


class AttackedSettings(EnvSettings):
    """Where a saved team plays, and within which limits it is attacked."""

    budget: Budget | None = None
    """Forced actions per episode, if not the run's."""
    radius: Radius | None = None
    """The bound for attacks on observations, if not the run's."""
    norm: Norm | None = None
    """How that is measured, l1 or linf, if not as in the run."""
    victims: Victims | None = None
    """How many agents may be perturbed in a step, or all, if not as in the run."""
    effort: Effort = 2
    """How hard a planner searches, and how long the traitor learns. Time grows in step with it."""


class EvaluateSettings(AttackedSettings):
    """Play a team under given attacks."""

    episodes: Episodes | None = None
    """Episodes for each attack and seed, if not 1,024, or under a planner 256 (64 without wins)."""


class ReplaySettings(AttackedSettings):
    """Draw an episode."""

    seed: Annotated[Count, Field(ge=0)] | None = None
    """The seed whose team plays, if not each run's first."""
    episode: Annotated[Count, Field(ge=0, le=10**7)] = 0
    """The number of the test episode."""
    frames: Annotated[Count, Field(ge=1, le=32)] = 5
    """Frames in a strip: steps of the attack, then the end. `steps` chooses them instead."""


class DefendSettings(EnvSettings):
    """Fit the defense module."""

    radius: Annotated[Radius, Field(gt=0)] = 10.0
    """The largest perturbation that it is shown; the run's, if that has one."""
    steps: Annotated[Count, Field(ge=1, le=10**9)] = 262_144
    """Steps of play per seed."""
    envs: Size = 32
    """Games played side by side."""
    hidden_size: Size = 128
    """Units in each hidden layer."""
    clip_only: bool = False
    """A control with no networks: each entry is clipped to the range seen in clean play."""
    updates: Pace = 8
    """Gradient steps for every 32 steps of the games. Unless it is given, it grows with `envs`."""
    batch_size: Size = 128
    """Steps in a gradient step, each with one perturbed agent."""
    learning_rate: Rate = 2e-3
    """The first learning rate; it falls linearly to 0."""
