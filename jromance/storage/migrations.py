"""All that is known of run folders in earlier formats. Their files are never rewritten."""

import re
from collections.abc import Sequence

import pandas as pd

from jromance.settings.values import ENV_OPTIONS
from jromance.utils.arrays import Arrays
from jromance.utils.code_digest import CODE
from jromance.utils.types import Values

CHANGED_DEFAULTS = re.compile(
    r"in_simulator|.*\.(updates|target_every|smoothing|attacker_turns|team_turns|averaging)"
    r"|attacker\.(batch_windows|replay_windows|restart_chance)|obs_attacker\.shares_turns"
)
"""Settings whose defaults formats 1 and 2 chose by other rules."""
DIGEST = r"[0-9a-f]{12}(?=, |$)"


def upgraded_settings(settings: Values, version: int) -> Values:
    """The settings of a run of that format, as this release would record them."""
    if version == 1 and settings.get("kind") == "observations":
        settings = {re.sub(r"^search\.", "obs_search.", key): settings[key] for key in settings}
    if version <= 2 and settings.get("env") == "smac-sim/custom":
        settings = settings | {f"{ENV_OPTIONS}like_smac": False}
    if version <= 2 and re.fullmatch(r"obs-mode\d|pgd", str(settings.get("attack")).lower()):
        settings = settings | {"attack_kind": "observations"}
    if version <= 2 and "learner" in settings:
        settings = {"network": "gru", "regularizer": "none"} | settings
    if "learner" in settings:
        settings = {"team.temperature": 0.0} | settings
    if settings.get("learner") == "qplex":
        settings = {"team.qplex_hidden_size": 0} | settings
    if "harden.envs" in settings:
        settings = {"harden.averaging": 0.0} | settings
    if settings.get("method") in ("rarl", "rap"):
        settings = {"attacker.restart_chance": 0.0} | settings
    if "harden.steps" in settings:
        settings = settings | {"hardware": settings.get("hardware", "cpu")}
    if version <= 2 and "radius" in settings:
        settings = {"norm": "l1", "victims": 1} | settings
    if version <= 2 and "kind" in settings and str(settings["env"]).startswith("smac/"):
        settings = settings | {"in_simulator": False}
    return settings


def upgraded_arrays(arrays: Arrays, version: int, kinds: Sequence[str]) -> Arrays:
    """Format 1 kept attackers of either kind under one name."""
    if version > 1 or "actions" in kinds:
        return arrays
    return {re.sub(r"^attackers", "obs_attackers", name): arrays[name] for name in arrays}


def former_defaults(settings: Values, version: int) -> Values:
    """What the command that began a run took for granted, and must again if it is to resume it."""
    is_custom = settings["env"] == "smac-sim/custom"
    prefixes = (ENV_OPTIONS,) * is_custom + ("harden.",) * ("attack" in settings)
    return {
        name: value
        for name, value in settings.items()
        if name == "hardware"
        or (version <= 2 and (CHANGED_DEFAULTS.fullmatch(name) or name.startswith(prefixes)))
    }


def caveat(env: str, version: str) -> str | None:
    """What the results of a game's former rules did not say of themselves."""
    is_former = env.startswith("smac-sim/") and version == "1"
    return "version 1 of its rules was far from StarCraft II on most maps" if is_former else None


def defense_spec(env: str, played: Values) -> Values:
    """Formats 1 and 2 kept no spec with a defense, so that of the game being `played` stands in."""
    return played | ({"version": "1"} if env.startswith("smac-sim/") else {})


def named_attacks(version: int) -> bool:
    """Whether the manifest gives each attack's digest by name. Formats 1 and 2 had only a list."""
    return version > 2


def defense_updates_follow_games(version: int) -> bool:
    """In formats 1 and 2, a defense's default updates did not grow with its games."""
    return version > 2


def pooled_own_attackers(version: int) -> bool:
    """Format 2 pooled the seeds of an audit's attackers even against the team that it audited."""
    return version <= 2


def upgraded_stages(stages: "pd.Series[str]", settings: Values) -> "pd.Series[str]":
    """Format 1 called the search of an audit on observations "search"."""
    return stages.mask(stages.eq("search") & (settings.get("kind") == "observations"), "search-obs")


def knew_code_by_trace(version: int, identity: str | None) -> bool:
    """Formats 1 and 2 knew a user's code by a trace that only their own release can repeat."""
    return version <= 2 and CODE in (identity or "")


def without_code(identities: str) -> str:
    """A list of attacks' identities, less the digests of users' code."""
    return re.sub(rf"(?<!attackers) ({CODE})?{DIGEST}", "", identities)


def attack_ids(identities: str, names: Sequence[str]) -> dict[str, str]:
    """Format 2 listed saved attackers and users' attacks in the order of their rows' `names`."""
    found = re.findall(rf"(attackers )?({DIGEST})", identities)
    pairs = zip(names, found, strict=True) if len(names) == len(found) else ()
    return {name: digest for name, (is_saved, digest) in pairs if is_saved}
