"""Layering presets under users' values, and the rules that span several settings."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from jromance.errors import InputError
from jromance.paths import PathLike
from jromance.settings.presets import Values, preset_values
from jromance.settings.reading import ENV_OPTIONS, fields, flatten, read_toml, validate
from jromance.settings.schema import AuditSettings, RunSettings, StageSettings, TrainSettings

RunSettingsT = TypeVar("RunSettingsT", bound=RunSettings)

# A starting team would otherwise bring its own.
KEPT_AS_SAVED = ("env", "seeds", "first_seed", "team.last_action")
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


def read_given(
    model: type[RunSettings], config: PathLike | None, overrides: Mapping[str, Any]
) -> Values:
    """A settings file's values, under those given directly."""
    from_file, direct = flatten(read_toml(config)) if config is not None else {}, flatten(overrides)
    if direct and from_file.keys() >= in_effect(validate(model, from_file)).keys() - {"init"}:
        # A run's own file spells out every default. Only its departures were anyone's choice;
        # the rest must be free to follow another preset, environment, method or learner.
        choices = {name: from_file[name] for name in ("env", "preset")}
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
    preset = preset_values(chosen.preset, chosen.env, is_audit=model is AuditSettings)
    return {name: value for name, value in preset.items() if name in known}


def _why_unused(settings: RunSettings, name: str) -> str | None:
    if not isinstance(settings, TrainSettings):
        return None
    section = name.partition(".")[0]
    if section == "pretrain" and settings.init is not None:
        return (
            f"with init, which skips pre-training; did you mean {name.replace(section, 'harden')}?"
        )
    is_stage_setting = section in ("pretrain", "harden") and name != f"{section}.steps"
    if is_stage_setting and getattr(settings, section).steps == 0:
        return f"while {section}.steps is 0"
    for kind, table in (("method", UNUSED_BY_METHOD), ("learner", UNUSED_BY_LEARNER)):
        users = [choice for choice, unused in table.items() if not {name, section} & set(unused)]
        if (choice := getattr(settings, kind)) in table.keys() - users:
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
