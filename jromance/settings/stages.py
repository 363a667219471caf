"""The settings of the team, and of the stages that a run goes through."""

from typing import Annotated

from pydantic import Field

from jromance.settings.kinds import (
    Count,
    Episodes,
    LastAction,
    Number,
    Optimizer,
    Pace,
    Rate,
    Section,
    Share,
    Size,
    Steps,
    Temperature,
    Windows,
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
    qplex_hidden_size: Annotated[Count, Field(ge=0, le=4096)] = 0
    """Units in a hidden layer of each of those heads, or 0 for none."""
    critic_size: Size = 128
    """Units in each of the two layers of PPO's critic."""
    last_action: LastAction = "executed"
    """What an agent is told it did after an attack."""
    temperature: Temperature = 0.0
    """Above 0, agents in tests draw their actions from the softmax of their outputs over this."""


class PpoSettings(Section):
    """The updates of MAPPO and IPPO."""

    epochs: Size = 2
    """Passes over a turn's games."""
    minibatches: Size = 4
    """Gradient steps in a pass, which share the games."""
    clip: Rate = 0.2
    """How far the ratio of probabilities may stray from 1 and still gain."""
    entropy_weight: Annotated[Number, Field(ge=0, le=1000)] = 0.01
    """The bonus for the policy's entropy."""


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
    updates: Pace = 4
    """Gradient steps in such a turn. Unless it is given, it grows with `envs`."""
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
    target_every: Annotated[Number, Field(ge=1e-4, le=2**15)] = 1
    """Team turns between such moves. Unless it is given, it shrinks as `envs` grows."""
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
    updates: Pace = 8
    """Gradient steps in a team turn. Unless it is given, it grows with `envs`."""
    learning_rate: Rate = 1e-3
    """The learning rate at the stage's start."""
    epsilon_start: Share = 0.05
    """Exploration at the stage's start."""
    epsilon_end: Share = 0.02
    """Exploration after `epsilon_steps`."""
    epsilon_steps: Steps = 1_000_000
    """Steps over which exploration falls."""
    averaging: Share = 0.1
    """The team is a running mean of its weights, which lags by this share of the stage so far."""
    mixer_sees_budget: bool = True
    """Give the mixer, or MAPPO's critic, the share of the budget left (Eq. 9)."""


class SearchSettings(StageSettings):
    """Training attackers on actions against a frozen team."""

    steps: Annotated[Steps, Field(ge=1)] = 8_388_608
    """The cap on steps per seed, rounded up to whole generations."""
    patience: Annotated[Steps, Field(ge=1)] = 3_145_728
    """A seed's search ends after this many steps without improving."""
    envs: Size = 64
    """Games played side by side."""
    attacker_turns: Size = 32
    """Turns in a generation."""


class ObsSearchSettings(SearchSettings):
    """The same on observations. Steps and patience follow those that are given for `search`."""


class LogSettings(Section):
    """Measuring a run."""

    points: Size = 20
    """Log points in a stage."""
    episodes: Episodes = 128
    """Test episodes at a log point, and for ranking each attacker."""
    final_episodes: Episodes = 1024
    """Test episodes for each cell of the closing table."""
    planner_episodes: Episodes = 128
    """The same under a planner, pgd or black-box, which take far longer."""
    attack: str | None = None
    """An attack to test against at log points too, such as another team's audit."""
    map_updates: Annotated[Count, Field(ge=1, le=10**6)] = 400
    """Gradient steps of the encoder that maps ROMAO's pool."""
