"""Layering presets under users' values, and the rules that span several settings."""

from collections.abc import Iterator, Mapping

from jromance.settings.hardware import for_gpu
from jromance.settings.parts import (
    BUILT_IN,
    FOR_ACTIONS,
    FOR_OBSERVATIONS,
    LEARNERS,
    METHODS,
    PARTS,
)
from jromance.settings.presets import preset_values
from jromance.settings.schema import AuditSettings, RunSettings, TrainSettings, as_list
from jromance.settings.stages import HardenSettings, SearchSettings
from jromance.settings.values import fields, flatten, known_to, read_toml, validate
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike, refuse_code_in, user_path
from jromance.utils.types import Setting, Values

# A starting team would otherwise bring its own.
KEPT_AS_SAVED = (
    *PARTS,
    "env",
    "seeds",
    "first_seed",
    "team.last_action",
    "team.temperature",
    "kind",
)
# Other settings' defaults depend on these.
CHOICES = (
    "env",
    "preset",
    "method",
    "learner",
    "learner_base",
    "network",
    "regularizer",
    "generator",
    "attack_kind",
    "in_simulator",
    "hardware",
)
INCIDENTAL = ("seeds", "first_seed", "init", "log.attack", "env_options.")
OBSERVATION_UPDATES = ("obs_attacker.updates", "hyar.updates")
UPDATES_BY_STAGE = {
    "pretrain": ("pretrain.updates",),
    "harden": ("harden.updates", "attacker.updates", *OBSERVATION_UPDATES),
    "search": ("attacker.updates",),
    "obs_search": OBSERVATION_UPDATES,
}
# From a run's own file: the first is optional, and earlier formats lacked the others.
MAY_BE_ABSENT = {"init", "generator", "log.map_updates", "search.patience", "obs_search.patience"}
MAY_BE_ABSENT |= {
    "network",
    "regularizer",
    "norm",
    "victims",
    "minutes",
    "max_effort",
    "in_simulator",
    "log.planner_episodes",
    "hardware",
    "team.qplex_hidden_size",
    "team.temperature",
    "harden.averaging",
    "attacker.restart_chance",
}
UNUSED_BY_METHOD = {name: spec.unused for name, spec in METHODS.items()}
UNUSED_BY_LEARNER = {name: spec.unused for name, spec in LEARNERS.items()}
UNUSED_BY_AUDITS = (
    "obs_attacker.pool_noise",
    "obs_attacker.shares_turns",
    "log.attack",
    "log.map_updates",
)
LEARNING_SECTIONS = (
    "generator",
    "search",
    "obs_search",
    "attacker",
    "archive",
    "obs_attacker",
    "hyar",
)
UNUSED_BY_KIND = {
    "both": (),
    "actions": ("radius", "obs_search", *FOR_OBSERVATIONS),
    "observations": ("budget", "search", "generator", *FOR_ACTIONS),
}
UNUSED_BY_GENERATOR = {
    "ega": ("attacker.restart_chance",),
    "ega-no-prior": ("attacker.attack_prior", "attacker.restart_chance"),
    "pba": ("archive", "attacker.diversity_weight"),
    "ata": ("archive", "attacker.diversity_weight", "attacker.population"),
    "random": ("archive", "attacker", "search"),
}


def read_given(
    model: type[RunSettings], config: PathLike | None, overrides: Mapping[str, Setting]
) -> Values:
    """A settings file's values, under those given directly."""
    from_file, direct = flatten(read_toml(config)) if config is not None else {}, flatten(overrides)
    if config is not None and ((folder := user_path(config).parent) / "run.json").exists():
        for name in from_file.keys() & {"env", "attack", "log.attack", *PARTS} - direct.keys():
            for one in as_list(from_file[name]) if isinstance(from_file[name], str | list) else ():
                refuse_code_in(folder, "environment" if name == "env" else name, str(one))
    if direct and _is_complete(model, from_file):
        from_file = known_to(model, {"hardware": "cpu"}) | from_file  # Earlier formats lack it.
        # A run's own file spells out every default. Only its departures were anyone's choice;
        # the rest must be free to follow another preset, environment, method or learner.
        choices = {name: from_file[name] for name in CHOICES if name in from_file}
        games = {name: one for name, one in from_file.items() if name.endswith(".envs")}
        usual = flatten(validate(model, _preset(model, choices | games)).model_dump())
        replaced = tuple(
            f"{part}_options."
            for part in ("env", *PARTS)
            if direct.get(part, choices.get(part)) != choices.get(part)
        )
        kept = set(KEPT_AS_SAVED)
        if direct.keys() & {"method", "learner"}:  # Whether the team draws follows these.
            kept.remove("team.temperature")
        from_file = {
            name: value
            for name, value in from_file.items()
            if (name in kept or value != usual.get(name)) and not name.startswith(replaced)
        }
    return _implied(from_file | direct)


def resolve[RunSettingsT: RunSettings](
    model: type[RunSettingsT], given: Values, inherited: Values
) -> RunSettingsT:
    """Defaults, then the preset, then what a starting team brings, then the user's values."""
    settings = validate(model, _preset(model, inherited | given) | inherited | given)
    for name in given:
        if reason := _why_unused(settings, name):
            raise InputError(f"{name} has no effect {reason}")
    for breach in _breaches(settings):
        hint = " (these are a GPU's defaults; see --hardware)" * _is_for_gpu(settings)
        raise InputError(breach + hint)
    return settings


def in_effect(settings: RunSettings) -> Values:
    """Every setting that the run uses, in a form that `resolve` accepts."""
    values = flatten(settings.model_dump())
    return {name: value for name, value in values.items() if not _why_unused(settings, name)}


def usable(model: type[RunSettings], given: Values) -> Values:
    """`given`, without what the chosen method or learner would ignore."""
    settings = validate(model, given)
    return {name: value for name, value in given.items() if not _why_unused(settings, name)}


def departures(model: type[RunSettings], recorded: Values) -> Values:
    """A run's settings that are not the defaults of its game, its preset and its parts."""
    choices = {name: recorded[name] for name in CHOICES if name in recorded}
    usual = flatten(validate(model, _preset(model, choices) | choices).model_dump())
    return {
        name: value
        for name, value in recorded.items()
        if value != usual.get(name) and not name.startswith(INCIDENTAL)
    }


def _is_complete(model: type[RunSettings], from_file: Values) -> bool:
    """Whether the file names every setting, as one that a run wrote does."""
    values = _implied(from_file)
    return values.keys() >= in_effect(validate(model, values)).keys() - MAY_BE_ABSENT


def _implied(given: Values) -> Values:
    """`given`, with the settings that follow from it."""
    if "attack" in given:
        return {"method": "fixed"} | given
    kind = str(given.get("kind", "both")).strip().lower()
    search = {name: value for name, value in given.items() if name.startswith("search.")}
    if kind == "actions" or not search:
        return given
    known = (
        dict(fields(AuditSettings))
        if kind == "observations"
        else ("search.steps", "search.patience")
    )
    copied = {f"obs_{name}": value for name, value in search.items() if name in known}
    if kind == "observations":
        given = {name: value for name, value in given.items() if f"obs_{name}" not in copied}
    return given | copied | given


def _preset(model: type[RunSettings], values: Values) -> Values:
    """The preset's values. Its updates follow the games, so that each step is replayed as often."""
    chosen = validate(model, values)
    preset = known_to(model, preset_values(chosen))
    usual = flatten(validate(model, preset).model_dump())
    if _is_for_gpu(chosen):
        preset |= for_gpu(usual)
        usual |= preset
    for stage, updates in UPDATES_BY_STAGE.items():
        if f"{stage}.envs" in values:
            games, usual_games = getattr(chosen, stage).envs, usual[f"{stage}.envs"]
            preset |= {name: usual[name] * games / usual_games for name in updates}
            if (every := f"{stage}.target_every") in usual:
                preset[every] = usual[every] * usual_games / games
    return preset


def _is_for_gpu(chosen: RunSettings) -> bool:
    """The papers' and the smoke run's settings are fixed, and the real game is its own limit."""
    is_free = chosen.preset == "default" and not chosen.env.startswith("smac/")
    return is_free and getattr(chosen, "hardware", None) == "gpu"


def _why_unused(settings: RunSettings, name: str) -> str | None:
    name = "radius" if name in ("norm", "victims") else name
    section = name.partition(".")[0]
    if not isinstance(settings, TrainSettings):
        if name in UNUSED_BY_AUDITS:
            return "in an audit"
        if settings.preset == "quick" and section in LEARNING_SECTIONS:
            return "in a quick audit, which trains no attackers"
        return _why_unused_by(settings, name, kind=UNUSED_BY_KIND, generator=UNUSED_BY_GENERATOR)
    if name == "attack" and settings.method in METHODS.keys() - {"fixed"}:
        return f"with method {settings.method}; remove it, or choose fixed"
    part = "regularizer" if name == "regularizer_weight" else section.removesuffix("_options")
    choice = getattr(settings, part) if part != name and part in PARTS else None
    if choice in BUILT_IN.get(part, ()) and choice != "imported":  # That one has options.
        return f"with {part} {choice}"
    if section == "pretrain" and settings.init is not None:
        return (
            f"with init, which skips pre-training; did you mean {name.replace(section, 'harden')}?"
        )
    is_stage_setting = section in ("pretrain", "harden") and name != f"{section}.steps"
    if is_stage_setting and getattr(settings, section).steps == 0:
        return f"while {section}.steps is 0"
    return _why_unused_by(settings, name, method=UNUSED_BY_METHOD, learner=UNUSED_BY_LEARNER)


def _why_unused_by(settings: RunSettings, name: str, **tables: Mapping[str, Setting]) -> str | None:
    section = name.partition(".")[0]
    for kind, table in tables.items():
        users = [choice for choice, unused in table.items() if not {name, section} & set(unused)]
        choice = getattr(settings, f"{kind}_base", None) or getattr(settings, kind)
        if choice in table.keys() - users:
            return f"with {kind} {choice}; remove it, or choose {' or '.join(users)}"
    return None


def _breaches(settings: RunSettings) -> Iterator[str]:
    if isinstance(settings, AuditSettings):
        for kind, method in settings.methods.items():
            name = "search" if kind == "actions" else "obs_search"
            yield from attacker_breaches(settings, method, name, settings.search_for(kind))
    elif isinstance(settings, TrainSettings):
        if settings.method == "fixed" and not settings.attacks:
            yield "method fixed needs the attack to train against: give --attack"
        if settings.method == "league" and settings.preset == "paper":
            yield "league comes from neither paper, so it has no preset paper"
        for name, stage in (("pretrain", settings.pretrain), ("harden", settings.harden)):
            if stage.replay_windows < stage.envs and not _why_unused(
                settings, f"{name}.replay_windows"
            ):
                yield f"{name}.replay_windows must hold a turn: at least {name}.envs, {stage.envs}"
            splits = (settings.learner_base or settings.learner) in LEARNERS and not _why_unused(
                settings, "ppo.minibatches"
            )
            if splits and stage.steps and stage.envs % settings.ppo.minibatches:
                yield f"ppo.minibatches must divide {name}.envs, {stage.envs}"
        if len(settings.attacks) > settings.harden.envs:
            yield f"{len(settings.attacks)} attacks need as many games: raise harden.envs"
        if settings.harden.steps == 0:
            if settings.method != "vanilla":
                yield f"harden.steps is 0, so {settings.method} would never run; use method vanilla"
            if settings.init is not None or settings.pretrain.steps == 0:
                yield "harden.steps is 0 and there is no pre-training, so nothing would be trained"
        yield from attacker_breaches(settings, settings.method, "harden", settings.harden)


def attacker_breaches(
    settings: RunSettings, method: str, name: str, stage: HardenSettings | SearchSettings
) -> Iterator[str]:
    """Why the attackers of a built-in method do not fit the stage of that `name`."""

    def uses(setting: str) -> bool:
        return method in METHODS and setting not in METHODS[method].unused

    if uses("obs_attacker") and settings.obs_attacker.replay_windows < stage.envs:
        yield f"obs_attacker.replay_windows must hold a turn: at least {name}.envs, {stage.envs}"
    if uses("hyar") and settings.hyar.warm_up_turns > stage.attacker_turns:
        yield f"hyar.warm_up_turns must fit in {name}.attacker_turns, {stage.attacker_turns}"
    if not uses("attacker"):
        return
    population = settings.attacker.population if uses("attacker.population") else 1
    share, left_over = divmod(stage.envs, population)
    if left_over:
        yield (
            f"{population} attackers cannot share {stage.envs} games equally; "
            f"set {name}.envs to {(share + 1) * population}"
        )
    if settings.attacker.replay_windows < share:
        yield f"attacker.replay_windows must hold an attacker's turn: at least {share}"
