"""Layering presets under users' values, and the rules that span several settings."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from jromance.errors import InputError
from jromance.paths import PathLike
from jromance.settings.presets import Values, preset_values
from jromance.settings.reading import ENV_OPTIONS, fields, flatten, read_toml, validate
from jromance.settings.schema import (
    AuditSettings,
    HardenSettings,
    RunSettings,
    SearchSettings,
    TrainSettings,
)

RunSettingsT = TypeVar("RunSettingsT", bound=RunSettings)

# A starting team would otherwise bring its own.
KEPT_AS_SAVED = ("env", "seeds", "first_seed", "team.last_action", "kind")
CHOICES = ("env", "preset", "method", "kind")  # Other settings' defaults depend on these.
FOR_ACTIONS = ("attacker", "archive", "harden.mixer_sees_budget")
FOR_OBSERVATIONS = ("obs_attacker", "hyar")
UNUSED_BY_METHOD = {
    # A vanilla run keeps both limits, as the defaults for its tests.
    "vanilla": (*FOR_ACTIONS, *FOR_OBSERVATIONS),
    "random": ("attacker", "archive", "radius", *FOR_OBSERVATIONS),
    "rarl": (
        *("archive", "attacker.population", "attacker.diversity_weight", "attacker.keep"),
        *("radius", *FOR_OBSERVATIONS),
    ),
    "rap": ("archive", "attacker.diversity_weight", "radius", *FOR_OBSERVATIONS),
    "romance": ("radius", *FOR_OBSERVATIONS),
    "random-obs": ("budget", *FOR_ACTIONS, *FOR_OBSERVATIONS),
    "one-agent": ("budget", *FOR_ACTIONS, "hyar", "obs_attacker.pool_size", "obs_attacker.keep"),
    "romao": ("budget", *FOR_ACTIONS),
}
UNUSED_BY_KIND = {
    "actions": UNUSED_BY_METHOD["romance"],
    "observations": (
        *UNUSED_BY_METHOD["romao"],
        "obs_attacker.pool_noise",
        "obs_attacker.shares_turns",
    ),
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


def read_given(
    model: type[RunSettings], config: PathLike | None, overrides: Mapping[str, Any]
) -> Values:
    """A settings file's values, under those given directly."""
    from_file, direct = flatten(read_toml(config)) if config is not None else {}, flatten(overrides)
    if direct and from_file.keys() >= in_effect(validate(model, from_file)).keys() - {"init"}:
        # A run's own file spells out every default. Only its departures were anyone's choice;
        # the rest must be free to follow another preset, environment, method or learner.
        choices = {name: from_file[name] for name in CHOICES if name in from_file}
        usual = flatten(validate(model, _preset(model, choices)).model_dump())
        same_env = direct.get("env", choices["env"]) == choices["env"]
        from_file = {
            name: value
            for name, value in from_file.items()
            if (name in KEPT_AS_SAVED or value != usual.get(name))
            and (same_env or not name.startswith(ENV_OPTIONS))
        }
    return from_file | direct


def resolve(model: type[RunSettingsT], given: Values, inherited: Values) -> RunSettingsT:
    """Defaults, then the preset, then what a starting team brings, then the user's values."""
    settings = validate(model, _preset(model, inherited | given) | inherited | given)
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


def _preset(model: type[RunSettings], values: Values) -> Values:
    chosen, known = validate(model, values), dict(fields(model))
    preset = preset_values(chosen)
    return {name: value for name, value in preset.items() if name in known}


def _why_unused(settings: RunSettings, name: str) -> str | None:
    section = name.partition(".")[0]
    if not isinstance(settings, TrainSettings):
        return _why_unused_by(settings, name, kind=UNUSED_BY_KIND)
    if section == "pretrain" and settings.init is not None:
        return (
            f"with init, which skips pre-training; did you mean {name.replace(section, 'harden')}?"
        )
    is_stage_setting = section in ("pretrain", "harden") and name != f"{section}.steps"
    if is_stage_setting and getattr(settings, section).steps == 0:
        return f"while {section}.steps is 0"
    return _why_unused_by(settings, name, method=UNUSED_BY_METHOD, learner=UNUSED_BY_LEARNER)


def _why_unused_by(settings: RunSettings, name: str, **tables: Mapping[str, Any]) -> str | None:
    section = name.partition(".")[0]
    for kind, table in tables.items():
        users = [choice for choice, unused in table.items() if not {name, section} & set(unused)]
        if (choice := getattr(settings, kind)) in table.keys() - users:
            return f"with {kind} {choice}; remove it, or choose {' or '.join(users)}"
    return None


def _breaches(settings: RunSettings) -> Iterator[str]:
    if isinstance(settings, AuditSettings):
        yield from _attacker_breaches(settings, "search", settings.search)
    elif isinstance(settings, TrainSettings):
        for name, stage in (("pretrain", settings.pretrain), ("harden", settings.harden)):
            if stage.replay_windows < stage.envs:
                yield f"{name}.replay_windows must hold a turn: at least {name}.envs, {stage.envs}"
        if settings.harden.steps == 0:
            if settings.method != "vanilla":
                yield f"harden.steps is 0, so {settings.method} would never run; use method vanilla"
            if settings.init is not None or settings.pretrain.steps == 0:
                yield "harden.steps is 0 and there is no pre-training, so nothing would be trained"
        yield from _attacker_breaches(settings, "harden", settings.harden)


def _attacker_breaches(
    settings: RunSettings, name: str, stage: HardenSettings | SearchSettings
) -> Iterator[str]:
    method = settings.attacking_method
    if method in ("one-agent", "romao") and settings.obs_attacker.replay_windows < stage.envs:
        yield f"obs_attacker.replay_windows must hold a turn: at least {name}.envs, {stage.envs}"
    if method == "romao" and settings.hyar.warm_up_turns > stage.attacker_turns:
        yield f"hyar.warm_up_turns must fit in {name}.attacker_turns, {stage.attacker_turns}"
    if method not in ("rarl", "rap", "romance"):
        return
    population = 1 if method == "rarl" else settings.attacker.population
    share, left_over = divmod(stage.envs, population)
    if left_over:
        yield (
            f"{population} attackers cannot share {stage.envs} games equally; "
            f"set {name}.envs to {(share + 1) * population}"
        )
    if settings.attacker.replay_windows < share:
        yield f"attacker.replay_windows must hold an attacker's turn: at least {share}"
