"""The shortest labels that keep different environments and teams apart."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jromance.runs.folder import Manifest, Subject
from jromance.settings.presets import Values
from jromance.settings.reading import ENV_OPTIONS

# Runs that differ only in these are seeds of one method.
INCIDENTAL = ("seeds", "first_seed", "init", "log")


def env_labels(manifests: Sequence[Manifest]) -> list[str]:
    """An environment is its name, its options, its sizes and its version."""
    names = [one.settings["env"] for one in manifests]
    facts = [
        {
            name.removeprefix(ENV_OPTIONS): value
            for name, value in one.settings.items()
            if name.startswith(ENV_OPTIONS)
        }
        for one in manifests
    ]
    # An option that only some give was None for the rest.
    unset = {
        name: {
            option: None
            for other, own in zip(names, facts, strict=True)
            if other == name
            for option in own
        }
        for name in names
    }
    labels = _told_apart(
        names, names, [unset[name] | own for name, own in zip(names, facts, strict=True)]
    )
    return _told_apart(labels, labels, [one.env_spec for one in manifests])


def team_labels(teams: Sequence[tuple[str, Subject, str, Manifest]]) -> list[str]:
    """For (environment, team, its digest, a folder that tested it): the method, and what it takes
    to tell it from others in that environment."""
    envs, subjects, digests, manifests = zip(*teams, strict=True)
    names = [
        _method(subject, manifest) for subject, manifest in zip(subjects, manifests, strict=True)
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
            if name.partition(".")[0] not in INCIDENTAL
        }
        | ({"steps": one.steps} if one.steps is not None else {})
        for one in subjects
    ]
    labels = _told_apart(names, list(zip(envs, names, strict=True)), facts)

    def separated(labels: list[str], suffix: Callable[[int], str]) -> list[str]:
        """Two teams can never be the same seed of one row."""
        holders: dict[Any, set[str]] = {}
        for env, label, digest, manifest in zip(envs, labels, digests, manifests, strict=True):
            for seed in manifest.seeds:
                holders.setdefault((env, label, seed), set()).add(digest)
        clashes = {key[:2] for key, found in holders.items() if len(found) > 1}
        return [
            f"{label} ({suffix(place)})" if (envs[place], label) in clashes else label
            for place, label in enumerate(labels)
        ]

    labels = separated(
        labels,
        lambda place: subjects[place].name if subjects[place].settings else digests[place][:6],
    )
    return separated(labels, lambda place: digests[place][:6])


def _method(subject: Subject, manifest: Manifest) -> str:
    settings = subject.settings
    name = (
        f"against {settings['attack']}"
        if "attack" in settings
        else settings.get("method", subject.name)
    )
    if settings.get("harden.steps") == 0:
        name = "pre-trained"
    return f"{name}, defended" if manifest.settings.get("defense") else name


def _told_apart(
    names: Sequence[str], groups: Sequence[Hashable], facts: Sequence[Values]
) -> list[str]:
    """Each name, with enough facts to tell it from the rest of its group."""
    labels = []
    for name, group, own in zip(names, groups, facts, strict=True):
        peers = [
            other for other_group, other in zip(groups, facts, strict=True) if other_group == group
        ]
        # Where one of these differs, other differences mostly follow from it.
        leading = [key for key in ("learner", "env", "preset") if key in own]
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
    return str(value) if key in ("learner", "env") else f"{key} {value}"
