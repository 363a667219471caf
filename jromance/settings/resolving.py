"""Layering presets under users' values, and the rules that span several settings."""

from collections.abc import Iterator
from typing import TypeVar

from jromance.errors import InputError
from jromance.settings.presets import Values, preset_values
from jromance.settings.reading import fields, flatten, validate
from jromance.settings.schema import AuditSettings, RunSettings, StageSettings, TrainSettings

RunSettingsT = TypeVar("RunSettingsT", bound=RunSettings)

UNUSED_BY_METHOD = {
    "vanilla": ("attacker", "archive", "harden.mixer_sees_budget"),
    "random": ("attacker", "archive"),
    "rarl": ("archive", "attacker.population", "attacker.diversity_weight", "attacker.keep"),
    "rap": ("archive", "attacker.diversity_weight"),
    "romance": (),
}
UNUSED_BY_LEARNER = {
    "qmix": ("team.qplex_heads",),
    "vdn": (
        "team.qplex_heads",
        "team.mixer_size",
        "team.hypernet_size",
        "harden.mixer_sees_budget",
    ),
    "qplex": ("team.mixer_size",),
}


def resolve(model: type[RunSettingsT], given: Values, inherited: Values) -> RunSettingsT:
    """Defaults, then the preset, then what a starting team brings, then the user's values."""
    chosen = validate(model, inherited | given)
    known = dict(fields(model))
    preset = preset_values(chosen.preset, chosen.env)
    preset = {name: value for name, value in preset.items() if name in known}
    settings = validate(model, preset | inherited | given)
    for name in given:
        if reason := _why_unused(settings, name):
            raise InputError(f"{name} has no effect {reason}")
    for breach in _breaches(settings):
        raise InputError(breach)
    return settings


def in_effect(settings: RunSettings) -> Values:
    """Every setting that the run uses, in a form that `resolve` accepts."""
    values = flatten(settings.model_dump())
    return {name: value for name, value in values.items() if not _why_unused(settings, name)}


def _why_unused(settings: RunSettings, name: str) -> str | None:
    if not isinstance(settings, TrainSettings):
        return None
    section = name.partition(".")[0]
    if section == "pretrain" and settings.init is not None:
        return (
            f"with init, which skips pre-training; did you mean {name.replace(section, 'harden')}?"
        )
    for kind, table in (("method", UNUSED_BY_METHOD), ("learner", UNUSED_BY_LEARNER)):
        users = [choice for choice, unused in table.items() if not {name, section} & set(unused)]
        if (choice := getattr(settings, kind)) not in users:
            return f"with {kind} {choice}; remove it, or choose {' or '.join(users)}"
    return None


def _breaches(settings: RunSettings) -> Iterator[str]:
    if isinstance(settings, AuditSettings):
        yield from _population_breaches(settings, "search", settings.search, True)
    elif isinstance(settings, TrainSettings):
        for name, stage in (("pretrain", settings.pretrain), ("harden", settings.harden)):
            if stage.replay_windows < stage.envs:
                yield f"{name}.replay_windows must hold a turn: at least {name}.envs, {stage.envs}"
        if settings.harden.steps == 0:
            if settings.method != "vanilla":
                yield f"harden.steps is 0, so {settings.method} would never run; use method vanilla"
            if settings.init is not None or settings.pretrain.steps == 0:
                yield "harden.steps is 0 and there is no pre-training, so nothing would be trained"
        if settings.method in ("rarl", "rap", "romance"):
            several = settings.method != "rarl"
            yield from _population_breaches(settings, "harden", settings.harden, several)


def _population_breaches(
    settings: RunSettings, name: str, stage: StageSettings, several: bool
) -> Iterator[str]:
    population = settings.attacker.population if several else 1
    share, left_over = divmod(stage.envs, population)
    if left_over:
        yield (
            f"{population} attackers cannot share {stage.envs} games equally; "
            f"set {name}.envs to {(share + 1) * population}"
        )
    if settings.attacker.replay_windows < share:
        yield f"attacker.replay_windows must hold an attacker's turn: at least {share}"
