"""The shortest labels that keep different environments and teams apart."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from jromance.settings.schema import as_list
from jromance.settings.values import ENV_OPTIONS, OPTIONS
from jromance.storage.folder import LINEAGE, Manifest, Subject
from jromance.storage.identity import GameId
from jromance.utils.code_digest import CODE
from jromance.utils.types import Values

# Runs that differ only in these are seeds of one method. The hardware acts through other settings.
INCIDENTAL = ("seeds", "first_seed", "init", "log", "hardware")
# Where one of these differs, other differences mostly follow from it.
LEADING = ("method", "learner", "env", "preset")


def env_labels(manifests: Sequence[Manifest]) -> list[str]:
    """A game's name, and what it takes to tell it from the other games of that name."""
    games = [one.game for one in manifests]
    labels = [game.name for game in games]
    for part in ("options", "spec", "hosts"):
        facts = [getattr(game, part) for game in games]
        # What only some of them say was None for the rest.
        unset: dict[str, Values] = {label: {} for label in labels}
        for label, own in zip(labels, facts, strict=True):
            unset[label] |= dict.fromkeys(own)
        facts = [unset[label] | own for label, own in zip(labels, facts, strict=True)]
        labels = _told_apart(labels, labels, facts)
    return labels


def attack_labels(named: Sequence[tuple[str, str]], given: Mapping[str, str]) -> dict[str, str]:
    """For each (digest, name in a folder's rows), one label for the digest, and none for two.

    `given` are the users' own labels, by digest.
    """
    names: dict[str, str] = {}
    for digest, name in named:
        names[digest] = given.get(digest) or min(names.get(digest, name), name, key=len)
    uses = Counter(names.values())
    return {
        digest: name if uses[name] == 1 else f"{name} ({digest.removeprefix(CODE)[:6]})"
        for digest, name in names.items()
    }


def tested_labels(manifests: Sequence[Manifest]) -> list[tuple[str, str, int | None]]:
    """The game, the row and any new seed of each of these tests, as a report would give them."""
    envs = env_labels(manifests)
    teams = [
        (env, one.subject or Subject(name=""), f"{one.team_digest}{one.defense}", one)
        for env, one in zip(envs, manifests, strict=True)
    ]
    return [(env, *row) for env, row in zip(envs, team_labels(teams), strict=True)]


def team_labels(
    teams: Sequence[tuple[str, Subject, str, Manifest]],
) -> list[tuple[str, int | None]]:
    """For (environment, team, its digest, a folder that tested it): the row, and any new seed.

    A row is the user's label or the method, and what it takes to tell it from others in that
    environment. Teams from outside that share a label are numbered as its seeds.
    """
    envs, subjects, digests, manifests = zip(*teams, strict=True)
    pairs = list(zip(digests, manifests, strict=True))
    first = {digest: one.label for digest, one in reversed(pairs) if one.label}
    given = [one.label or first.get(digest) for digest, one in pairs]
    names = [
        (label or subject.label or _method(subject)) + ", defended" * bool(manifest.defense)
        for label, subject, manifest in zip(given, subjects, manifests, strict=True)
    ]
    # Whatever it is called, a team from outside is no seed of one of our methods.
    ours = {name for name, subject in zip(names, subjects, strict=True) if subject.settings}
    names = [
        f"{name} (from outside)" if name in ours and not subject.settings else name
        for name, subject in zip(names, subjects, strict=True)
    ]
    facts = [
        {
            name: value
            for name, value in one.settings.items()
            if name.partition(".")[0] not in INCIDENTAL and not name.startswith(ENV_OPTIONS)
        }
        | _trained_in(one.settings)
        | one.facts
        | ({"steps": one.steps} if one.steps is not None else {})
        for one in subjects
    ]
    # What only some of them record was None for the rest.
    optional = (*OPTIONS[1:], LINEAGE)
    unset = dict.fromkeys(name for own in facts for name in own if name.startswith(optional))
    facts = [own | {name: own.get(name) for name in unset} for own in facts]
    labels = _told_apart(names, list(zip(envs, names, strict=True)), facts)
    # Maps of one family share a table. Their other defaults may differ, but not these.
    families = [one.game.name.partition("/")[0] for one in manifests]
    choices = [{key: own[key] for key in LEADING if key in own and key != "env"} for own in facts]
    labels = _told_apart(labels, list(zip(families, labels, strict=True)), choices)
    pools: dict[tuple[str, str], dict[str, int]] = {}
    numbers: list[int | None] = []
    for env, label, own, subject, digest in zip(
        envs, labels, given, subjects, digests, strict=True
    ):
        pool = pools.setdefault((env, label), {}) if own and not subject.settings else None
        numbers.append(None if pool is None else pool.setdefault(digest, len(pool)))
    seeds = [
        one.seeds if new is None else [new] for one, new in zip(manifests, numbers, strict=True)
    ]

    def separated(labels: list[str], suffix: Callable[[int], str]) -> list[str]:
        """Two teams can never be the same seed of one row."""
        holders: dict[Any, set[str]] = {}
        for env, label, digest, own in zip(envs, labels, digests, seeds, strict=True):
            for seed in own:
                holders.setdefault((env, label, seed), set()).add(digest)
        clashes = {key[:2] for key, found in holders.items() if len(found) > 1}
        return [
            f"{label} ({suffix(place)})" if (envs[place], label) in clashes else label
            for place, label in enumerate(labels)
        ]

    short = [hashlib.sha256(digest.encode()).hexdigest()[:6] for digest in digests]
    labels = separated(
        labels, lambda place: subjects[place].name if subjects[place].settings else short[place]
    )
    return list(zip(separated(labels, short.__getitem__), numbers, strict=True))


def _trained_in(settings: Values) -> Values:
    if not settings:
        return {}
    game = GameId.of(settings, {}, {})
    limit = {"max_steps": settings.get(f"{ENV_OPTIONS}max_steps")} | game.options
    return {"env": game.name} | {ENV_OPTIONS + name: value for name, value in limit.items()}


def _method(subject: Subject) -> str:
    settings = subject.settings
    name = settings.get("method", subject.name)
    if "attack" in settings:
        name = f"{name} against {' and '.join(as_list(settings['attack']))}".removeprefix("fixed ")
    if settings.get("harden.steps") == 0:
        name = "pre-trained"
    added = (settings.get(part) for part in ("learner", "network", "regularizer"))
    return " + ".join([name, *(one for one in added if one and ":" in one)])


def _told_apart(
    names: Sequence[str], groups: Sequence[Hashable], facts: Sequence[Values]
) -> list[str]:
    """Each name, with enough facts to tell it from the rest of its group."""
    labels = []
    for name, group, own in zip(names, groups, facts, strict=True):
        peers = [
            other for other_group, other in zip(groups, facts, strict=True) if other_group == group
        ]
        leading = [key for key in LEADING if key in own]
        shown = _enough(own, [*leading, *own], peers)
        labels.append(
            f"{name} ({', '.join(_fact(key, own[key]) for key in shown)})" if shown else name
        )
    return labels


def _enough(own: Values, keys: list[str], peers: list[Values]) -> list[str]:
    """The first of `keys` that between them rule out every peer that differs."""
    shown = []
    for key in dict.fromkeys(keys):
        alike = [other for other in peers if other.get(key, own[key]) == own[key]]
        shown += [key] * (len(alike) < len(peers))
        peers = alike
    return shown


def _fact(key: str, value: Any) -> str:
    return str(value) if key in ("method", "learner", "env") else f"{key} {value}"
