"""An entry for each built-in method, learner and network. A user's is `package.module:name`."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from pydantic import BeforeValidator

from jromance.settings.kinds import Kind
from jromance.utils.errors import nearest
from jromance.utils.types import Setting, Values

PARTS = ("network", "regularizer", "learner", "method")
"""The settings that name a part of a run."""


class MethodSpec(NamedTuple):
    """What is known of a method before it is built."""

    build: str
    """The import name of a function that makes it from a `MethodSetup`."""
    unused: tuple[str, ...] = ()
    """The settings and sections that it ignores."""
    kind: Kind | Literal["both"] = "actions"
    attack: str | None = None
    """The name of the attack that it trains against, if that has one."""
    offers_attackers: bool = True
    """Whether attackers that are saved with its team can meet other teams."""
    plays_extra_steps: bool = False


class LearnerSpec(NamedTuple):
    """What is known of a learner before it is built."""

    build: str
    """The import name of its class."""
    unused: tuple[str, ...] = ()
    """The settings and sections that it ignores."""
    defaults: Values = {}  # noqa: RUF012
    """Where it departs from the defaults in `schema`."""


def in_section(section: str, **values: Setting) -> Values:
    """`values` by their dotted names in `section`."""
    return {f"{section}.{name}": value for name, value in values.items()}


def in_both_stages(**values: Setting) -> Values:
    """`values` by their dotted names in pre-training and in hardening."""
    return in_section("pretrain", **values) | in_section("harden", **values)


FOR_ACTIONS = ("attacker", "archive", "harden.mixer_sees_budget")
FOR_OBSERVATIONS = ("obs_attacker", "hyar", "log.map_updates")
_ON_ACTIONS = ("radius", "league", *FOR_OBSERVATIONS)
_ON_OBSERVATIONS = ("budget", "league", *FOR_ACTIONS)
_NO_LEARNED_ATTACKERS = ("attacker", "archive", *FOR_OBSERVATIONS)
_ONE_ATTACKER = ("attacker.population", "attacker.diversity_weight", "attacker.keep")
_POOL = ("hyar", "log.map_updates", "obs_attacker.pool_size", "obs_attacker.keep")

METHODS = {
    # A vanilla run keeps both limits, as the defaults for its tests.
    "vanilla": MethodSpec(
        "jromance.methods.fixed:vanilla", ("league", *FOR_ACTIONS, *FOR_OBSERVATIONS)
    ),
    "random": MethodSpec(
        "jromance.methods.fixed:random", ("attacker", "archive", *_ON_ACTIONS), attack="random"
    ),
    "rarl": MethodSpec(
        "jromance.methods.romance.population:rarl", ("archive", *_ONE_ATTACKER, *_ON_ACTIONS)
    ),
    "rap": MethodSpec(
        "jromance.methods.romance.population:rap",
        ("archive", "attacker.diversity_weight", *_ON_ACTIONS),
    ),
    "romance": MethodSpec(
        "jromance.methods.romance.evolution:romance",
        ("attacker.restart_chance", *_ON_ACTIONS),
        plays_extra_steps=True,
    ),
    "wall": MethodSpec(
        "jromance.methods.wall:wall",
        ("attacker", "archive", *_ON_ACTIONS),
        attack="wolfpack",
        offers_attackers=False,
        plays_extra_steps=True,
    ),
    "random-obs": MethodSpec(
        "jromance.methods.fixed:random_obs",
        (*_ON_OBSERVATIONS, *FOR_OBSERVATIONS),
        "observations",
        attack="obs-mode2",
    ),
    "random-sparse": MethodSpec(
        "jromance.methods.fixed:random_sparse",
        (*_ON_OBSERVATIONS, *FOR_OBSERVATIONS),
        "observations",
        attack="obs-mode3",  # Some of its moves are exactly that.
    ),
    "one-agent": MethodSpec(
        "jromance.methods.romao.pool:one_agent", (*_ON_OBSERVATIONS, *_POOL), "observations"
    ),
    "romao": MethodSpec("jromance.methods.romao.pool:romao", _ON_OBSERVATIONS, "observations"),
    "league": MethodSpec(
        "jromance.methods.league.league:League",
        ("harden.attacker_turns", *_NO_LEARNED_ATTACKERS),
        "both",
        offers_attackers=False,
    ),
    "fixed": MethodSpec("jromance.methods.fixed:fixed", ("league", *_NO_LEARNED_ATTACKERS)),
}

_QPLEX = ("team.qplex_heads", "team.qplex_hidden_size")
_MIXER = (*_QPLEX, "team.mixer_size", "team.hypernet_size")
_PPO = ("ppo", "team.critic_size")
_REPLAY = (
    *in_both_stages(updates=0, batch_windows=0, replay_windows=0, target_rate=0, target_every=0),
    *in_both_stages(epsilon_start=0, epsilon_end=0, epsilon_steps=0),
)
_PPO_DEFAULTS = {
    **in_both_stages(td_lambda=0.9, max_grad_norm=0.5, final_rate_share=0.05),
    **in_section("pretrain", steps=2_097_152, envs=64, learning_rate=3e-3),
    **in_section("harden", learning_rate=1e-3),
}
_BUDGET = "harden.mixer_sees_budget"

LEARNERS = {
    "qmix": LearnerSpec("jromance.learners.q_learning:QmixLearner", (*_QPLEX, *_PPO)),
    "vdn": LearnerSpec("jromance.learners.q_learning:VdnLearner", (*_MIXER, _BUDGET, *_PPO)),
    "qplex": LearnerSpec("jromance.learners.q_learning:QplexLearner", ("team.mixer_size", *_PPO)),
    "iql": LearnerSpec("jromance.learners.q_learning:IqlLearner", (*_MIXER, _BUDGET, *_PPO)),
    "mappo": LearnerSpec("jromance.learners.ppo:Mappo", (*_MIXER, *_REPLAY), _PPO_DEFAULTS),
    "ippo": LearnerSpec("jromance.learners.ppo:Ippo", (*_MIXER, _BUDGET, *_REPLAY), _PPO_DEFAULTS),
}
NETWORKS = {
    "gru": "jromance.networks.gru:GruNetwork",
    "imported": "jromance.networks.imported:ImportedNetwork",
}
BUILT_IN: dict[str, Collection[str]] = {
    "network": NETWORKS,
    "regularizer": ("none",),
    "learner": LEARNERS,
    "method": METHODS,
}


def method_spec(name: str) -> MethodSpec:
    """The entry of a built-in method. A user's may read every setting."""
    return METHODS.get(name, MethodSpec(name))


def usual_learner(method: str, env: str) -> str:
    """The league does far better with PPO, but on the grid PPO never learns to catch."""
    return "mappo" if method == "league" and env != "predator-prey" else "qmix"


def learner_spec(name: str) -> LearnerSpec:
    """The entry of a built-in learner. A user's may read every setting."""
    return LEARNERS.get(name, LearnerSpec(name))


def named_as(part: str) -> BeforeValidator:
    """A validator that takes a built-in choice in any letter case, or an import name."""

    def read(value: Setting) -> str:
        text, choices = str(value).strip(), BUILT_IN[part]
        if re.fullmatch(r"[\w.]+:\w+", text):
            return text
        if text.lower() in choices:
            return text.lower()
        listed = ", ".join(map(repr, choices))
        hint = f"; did you mean {nearest(text, choices)!r}?" if len(choices) > 1 else ""
        raise ValueError(f"Input should be {listed} or package.module:name{hint}")

    return BeforeValidator(read)
