"""The settings of the attackers that learn."""

from typing import Annotated, Literal

from pydantic import Field

from jromance.settings.kinds import (
    ANY_CASE,
    Count,
    Number,
    Optimizer,
    Pace,
    Rate,
    Section,
    Share,
    Size,
    Windows,
)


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
    smoothing: Annotated[Share | Literal["auto"], ANY_CASE] = "auto"
    """The least chance of every choice while training (b); auto is 0.1 / agents. Tests use none."""
    exploration: Share = 0.0
    """The chance of following the reference policy at a step while training."""
    diversity_weight: Annotated[Number, Field(ge=0)] = 0.1
    """The weight of the JSD term (alpha, Eq. 6)."""
    updates: Pace = 8
    """Gradient steps in an attacker turn. Unless it is given, it grows with the stage's `envs`."""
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
    restart_chance: Share = 0.0
    """Without an archive: the chance that an attacker starts a generation untrained."""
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


class LeagueSettings(Section):
    """The league's attackers, and how hard they press."""

    misleading: Share = 0.25
    """The share of games under an attack on observations. The rest meet the plans."""
    plans: Size = 512
    """Plans of recent episodes that an island keeps."""
    tournament: Annotated[Count, Field(ge=1, le=256)] = 6
    """A parent is the most harmful of so many plans; 1 is no selection."""
    win_rate: Share = 0.7
    """The budget in training rises while the team wins more than this share of its games."""
    most_budgets: Annotated[Number, Field(ge=1, le=100)] = 3.0
    """How far it may rise, as a multiple of the run's."""
    consistency_weight: Annotated[Number, Field(ge=0, le=10**6)] = 0.03
    """The weight of the penalty on changes of policy under perturbed observations."""


class ObsAttackerSettings(Section):
    """The learned attacker on observations: TD3, its exploration, and the pool."""

    hidden_size: Size = 128
    """Units in each of the two hidden layers of the actor and the critics."""
    updates: Pace = 8
    """Critic steps in an attacker turn; the actor takes half as many. It grows likewise."""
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
    shares_turns: bool = False
    """The team also learns from the attacker's turns, some of whose random moves are Mode 3."""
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
    updates: Annotated[Number, Field(ge=0, le=10**6)] = 1
    """Gradient steps in each later attacker turn. It grows likewise."""
    learning_rate: Rate = 1e-4
    """Their learning rate."""
    batch_size: Annotated[Count, Field(ge=2, le=10**5)] = 128
    """Moves in a gradient step."""
    calibration_size: Annotated[Count, Field(ge=2, le=10**5)] = 512
    """Moves from which the latent's bounds are read."""
    relabel_factor: Annotated[Number, Field(ge=0)] = 5.0
    """A stored latent is relabelled if its dynamics error is this many times the mean."""
