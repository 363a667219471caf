"""The settings and their limits. Defaults are tuned on `smax/2s3z`; `presets` adjusts them."""

import contextlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _as_number(value: Any) -> Any:
    """Let `1e6` be a count, and keep `true` from being 1."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return float(value)
    return value


ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Count = Annotated[int, BeforeValidator(_as_number)]
Number = Annotated[float, BeforeValidator(_as_number)]
Share = Annotated[Number, Field(ge=0, le=1)]
Rate = Annotated[Number, Field(gt=0, le=1)]
Size = Annotated[Count, Field(ge=1, le=4096)]
Windows = Annotated[Count, Field(ge=1, le=10**6)]
Steps = Annotated[Count, Field(ge=0, le=10**10)]
Budget = Annotated[Count, Field(ge=0, le=10**6)]
Radius = Annotated[Number, Field(ge=0, le=10**6)]
Episodes = Annotated[Count, Field(ge=1, le=10**7)]
Optimizer = Annotated[Literal["adam", "rmsprop"], ANY_CASE]
Learner = Annotated[Literal["qmix", "vdn", "qplex"], ANY_CASE]
Method = Annotated[
    Literal["vanilla", "random", "rarl", "rap", "romance", "random-obs", "one-agent", "romao"],
    ANY_CASE,
]
OBSERVATION_METHODS = ("random-obs", "one-agent", "romao")
Preset = Annotated[Literal["default", "paper", "smoke"], ANY_CASE]
EnvOptions = dict[str, bool | int | float | str]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class TeamSettings(Section):
    """The team's networks."""

    hidden_size: Size = 64
    """Units in the agent's input layer and GRU."""
    mixer_size: Size = 32
    """Units in QMIX's mixing layer."""
    hypernet_size: Size = 64
    """Units in the networks that make the mixer's weights."""
    qplex_heads: Size = 2
    """Heads that weigh QPLEX's advantages."""
    last_action: Annotated[Literal["executed", "chosen"], ANY_CASE] = "executed"
    """What an agent is told it did after an attack."""


class StageSettings(Section):
    """How a stage collects experience."""

    steps: Steps
    """Steps per seed, rounded up to whole generations."""
    envs: Size = 32
    """Games played side by side."""
    window: Size = 32
    """Steps that each game advances in a turn, and the length of a replayed sequence."""


class PretrainSettings(StageSettings):
    """Training with no attacker."""

    steps: Steps = 1_474_560
    """Steps per seed, rounded up to whole generations."""
    team_turns: Size = 16
    """Turns of a generation that end with the team's updates."""
    updates: Size = 4
    """Gradient steps in such a turn."""
    batch_windows: Size = 16
    """Windows in a gradient step."""
    replay_windows: Windows = 4096
    """Windows that the replay holds."""
    optimizer: Optimizer = "adam"
    """The optimiser."""
    learning_rate: Rate = 2e-3
    """The learning rate at the stage's start."""
    final_rate_share: Share = 0.25
    """The share of that rate left at the stage's end; it falls linearly."""
    max_grad_norm: Annotated[Number, Field(gt=0)] = 10.0
    """Gradients are clipped to this norm."""
    td_lambda: Share = 0.7
    """0 gives one-step targets."""
    target_rate: Rate = 0.1
    """How far the target network moves; 1 is a hard copy."""
    target_every: Size = 1
    """Team turns between such moves."""
    epsilon_start: Share = 1.0
    """Exploration at the stage's start."""
    epsilon_end: Share = 0.05
    """Exploration after `epsilon_steps`."""
    epsilon_steps: Steps = 150_000
    """Steps over which exploration falls."""


class HardenSettings(PretrainSettings):
    """Training under the method's attackers."""

    steps: Steps = 4_194_304
    """Steps per seed, rounded up to whole generations."""
    attacker_turns: Size = 16
    """Turns at a generation's start in which the team is fixed and attackers learn."""
    updates: Size = 8
    """Gradient steps in a team turn."""
    learning_rate: Rate = 1e-3
    """The learning rate at the stage's start."""
    epsilon_start: Share = 0.05
    """Exploration at the stage's start."""
    epsilon_end: Share = 0.02
    """Exploration after `epsilon_steps`."""
    epsilon_steps: Steps = 1_000_000
    """Steps over which exploration falls."""
    mixer_sees_budget: bool = True
    """Give the mixer the share of the budget left (Eq. 9)."""


class SearchSettings(StageSettings):
    """Training attackers against a frozen team."""

    steps: Annotated[Steps, Field(ge=1)] = 2_097_152
    """Steps per seed, rounded up to whole generations."""
    envs: Size = 64
    """Games played side by side."""
    attacker_turns: Size = 32
    """Turns in a generation."""


class AttackerSettings(Section):
    """The learned attackers. Their rewards are rescaled so that a good episode is worth 20."""

    population: Annotated[Count, Field(ge=2, le=256)] = 4
    """Attackers trained together."""
    hidden_size: Size = 64
    """Units in a hidden layer."""
    layers: Annotated[Count, Field(ge=1, le=16)] = 2
    """Hidden layers."""
    attack_prior: Annotated[Number, Field(gt=0, lt=1)] = 0.05
    """The reference policy's chance of attacking (delta, Eq. 1)."""
    temperature: Annotated[Number, Field(gt=0)] = 0.04
    """The cost of leaving the reference policy (lambda, Eq. 1)."""
    smoothing: Share = 0.02
    """The least chance of every choice while training (b). Tests use none."""
    exploration: Share = 0.0
    """The chance of following the reference policy at a step while training."""
    diversity_weight: Annotated[Number, Field(ge=0)] = 0.1
    """The weight of the JSD term (alpha, Eq. 6)."""
    updates: Size = 8
    """Gradient steps in an attacker turn."""
    batch_windows: Size = 8
    """Windows per attacker in a gradient step."""
    replay_windows: Windows = 32
    """Windows that each attacker's replay holds."""
    optimizer: Optimizer = "adam"
    """The optimiser."""
    learning_rate: Rate = 1e-3
    """The learning rate."""
    max_grad_norm: Annotated[Number, Field(gt=0)] = 10.0
    """Each attacker's gradients are clipped to this norm."""
    td_lambda: Share = 0.9
    """0 gives Eq. 3's one-step target."""
    target_rate: Rate = 0.05
    """How far the target network moves after each gradient step."""
    learning_share: Rate = 1.0
    """Attackers stop learning after this share of the stage."""
    keep: Size = 5
    """How many of the strongest are saved."""


class ArchiveSettings(Section):
    """The quality-diversity archive."""

    size: Annotated[Count, Field(ge=1, le=256)] = 15
    """Attackers that it holds."""
    episodes: Size = 8
    """Episodes that measure each attacker in each generation."""
    selection_temperature: Annotated[Number, Field(gt=0)] = 5.0
    """Members are drawn from softmax(quality / this)."""
    newcomers_start: Share = 0.4
    """The first chance that a draw gives way to an untrained attacker."""
    newcomers_end: Share = 0.05
    """That chance after an eighth of the stage."""
    threshold_start: Share = 0.1
    """A candidate is new if its nearest distance exceeds this share of its mean distance."""
    threshold_end: Share = 0.5
    """That share at the stage's end."""


class ObsAttackerSettings(Section):
    """The learned attacker on observations: TD3, its exploration, and the pool."""

    hidden_size: Size = 128
    """Units in each of the two hidden layers of the actor and the critics."""
    updates: Annotated[Count, Field(ge=1, le=10**6)] = 8
    """Critic steps in an attacker turn; the actor takes half as many."""
    batch_windows: Size = 16
    """Windows in a gradient step."""
    replay_windows: Windows = 2048
    """Windows that the replay holds. It is emptied in every generation."""
    learning_rate: Rate = 1e-3
    """The learning rate of the actor and the critics."""
    td_lambda: Share = 0.9
    """0 gives TD3's one-step target."""
    target_rate: Rate = 0.05
    """How far the target networks move after each actor step."""
    saturation_cost: Annotated[Number, Field(ge=0)] = 1e-3
    """The weight of the actor's mean squared output before its tanh."""
    noise_start: Annotated[Number, Field(ge=0)] = 1.0
    """The noise on the latent at a generation's start."""
    noise_end: Annotated[Number, Field(ge=0)] = 0.1
    """That noise at the end of the attacker's turns."""
    random_share: Share = 0.5
    """The share of episodes with random moves at a generation's start; it falls to 0."""
    redraw_chance: Share = 0.02
    """At each step, of drawing the noise or the random move anew."""
    pool_size: Annotated[Count, Field(ge=1, le=256)] = 32
    """Past attackers that are kept; the oldest gives way."""
    pool_noise: Annotated[Number, Field(ge=0)] = 2.0
    """While the team trains, each episode draws the noise on their latents from 0 to this."""
    shares_turns: bool = True
    """The team also learns from the attacker's turns, random moves included."""
    keep: Size = 5
    """How many of the strongest are saved."""


class HyarSettings(Section):
    """HyAR's latent space for the choice of an agent and a perturbation."""

    embedding_size: Size = 8
    """The latent's entries for the agent (d1)."""
    latent_size: Size = 32
    """The latent's entries for the perturbation (d2)."""
    hidden_size: Size = 128
    """Units in the VAE's layers."""
    layers: Annotated[Count, Field(ge=1, le=16)] = 1
    """Layers after the product, in the encoder and in the decoder."""
    kl_weight: Annotated[Number, Field(ge=0)] = 0.1
    """The weight of the KL term; reconstruction has 2."""
    dynamics_weight: Annotated[Number, Field(ge=0)] = 1.0
    """The weight of predicting the change of state."""
    warm_up_turns: Size = 16
    """Attacker turns of random moves before anything learns."""
    warm_up_updates: Annotated[Count, Field(ge=1, le=10**6)] = 3000
    """Gradient steps after the warm-up."""
    warm_up_learning_rate: Rate = 2e-3
    """Their learning rate."""
    updates: Annotated[Count, Field(ge=0, le=10**6)] = 1
    """Gradient steps in each later attacker turn."""
    learning_rate: Rate = 1e-4
    """Their learning rate."""
    batch_size: Annotated[Count, Field(ge=2, le=10**5)] = 128
    """Moves in a gradient step."""
    calibration_size: Annotated[Count, Field(ge=2, le=10**5)] = 512
    """Moves from which the latent's bounds are read."""
    relabel_factor: Annotated[Number, Field(ge=0)] = 5.0
    """A stored latent is relabelled if its dynamics error is this many times the mean."""


class LogSettings(Section):
    """Measuring a run."""

    points: Size = 20
    """Log points in a stage."""
    episodes: Episodes = 128
    """Test episodes at a log point, and for ranking each attacker."""
    final_episodes: Episodes = 1024
    """Test episodes for each cell of the closing table."""


class RunSettings(Section):
    """What training and auditing share."""

    env: str = "smax/2s3z"
    """smax/MAP, smac-sim/MAP, smac/MAP, predator-prey, or package.module:name."""
    env_options: EnvOptions = Field(default_factory=dict)
    """The environment's own settings."""
    preset: Preset = "default"
    """Tuned values, the paper's, or every stage in seconds."""
    budget: Budget = 8
    """Forced actions per episode."""
    radius: Radius = 10.0
    """The L1 bound on a step's perturbation of an observation."""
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
    def attacking_method(self) -> str:
        """The method whose attackers this run trains."""
        raise NotImplementedError

    @property
    def on_observations(self) -> bool:
        return self.attacking_method in OBSERVATION_METHODS

    @property
    def keep(self) -> int:
        return (self.obs_attacker if self.on_observations else self.attacker).keep


class TrainSettings(RunSettings):
    """Pre-train a team, then harden it."""

    method: Method = "romance"
    """Who attacks during hardening."""
    learner: Learner = "qmix"
    """How agents' values are mixed."""
    seeds: Annotated[Count, Field(ge=1, le=1024)] = 1
    """Teams trained side by side."""
    first_seed: Annotated[Count, Field(ge=0, le=10**9)] = 0
    """The number of the first of them."""
    init: str | None = None
    """A run or PyMARL checkpoint whose team is hardened, in place of pre-training."""
    team: TeamSettings = TeamSettings()
    pretrain: PretrainSettings = PretrainSettings()
    harden: HardenSettings = HardenSettings()

    @property
    def attacking_method(self) -> str:
        return self.method


class AuditSettings(RunSettings):
    """Train attackers against a frozen team."""

    kind: Annotated[Literal["actions", "observations"], ANY_CASE] = "actions"
    """What they attack: observations if --radius is given or the team was hardened so."""
    attacker: AttackerSettings = AttackerSettings(smoothing=0.0, exploration=0.2, batch_windows=16)
    search: SearchSettings = SearchSettings()

    @property
    def attacking_method(self) -> str:
        return "romao" if self.kind == "observations" else "romance"


class EnvSettings(Section):
    """Where a saved team plays."""

    env: str | None = None
    """The environment, if not the run's."""
    env_options: EnvOptions = Field(default_factory=dict)
    """The environment's own settings."""


class EvaluateSettings(EnvSettings):
    """Play a team under given attacks."""

    budget: Budget | None = None
    """Forced actions per episode, if not the run's."""
    radius: Radius | None = None
    """The L1 bound for attacks on observations, if not the run's."""
    episodes: Episodes = 1024
    """Episodes for each attack and seed."""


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
    updates: Size = 8
    """Gradient steps for every 32 steps of the games."""
    batch_size: Size = 128
    """Steps in a gradient step, each with one perturbed agent."""
    learning_rate: Rate = 2e-3
    """The first learning rate; it falls linearly to 0."""
