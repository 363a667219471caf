"""Several teams or sets of attackers in one command: lists, folders of runs, and their labels."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jromance.loading import user_code
from jromance.loading.attacks import Attacks, by_name, is_taken
from jromance.loading.imported import is_foreign
from jromance.loading.saved import Saved
from jromance.loading.team import LoadedTeam
from jromance.storage.folder import (
    CONFIG,
    MANIFEST,
    RunFolder,
    checked_label,
    folders_in,
    open_folder,
)
from jromance.storage.foreign.finding import agent_files, checkpoints_in
from jromance.utils.errors import InputError, nearest, notify
from jromance.utils.paths import as_text, is_import_name, user_path
from jromance.utils.types import TeamLike, Values

Labels = str | Mapping[Any, str] | None
"""One label for the teams, or a label for each of some teams and attacks, as they were given."""
MOST_TEAMS = 4096


class Entry(NamedTuple):
    """One of the teams that a command tests."""

    team: TeamLike
    name: str
    label: str | None


class Lineup(NamedTuple):
    entries: list[Entry]
    is_single: bool
    """Whether one team was given, and not a list or a folder that holds only one."""
    attack_labels: dict[str, str]

    @classmethod
    def of(cls, teams: Any, attacks: Attacks, labels: Labels) -> "Lineup":
        """Open any folders of runs, and hand out the labels."""
        is_list = isinstance(teams, list | tuple) and not hasattr(teams, "act")
        typed = list(teams) if is_list else [teams]
        names, attack_names = [_name(one) for one in typed], list(by_name(attacks or ()))
        given = labels if isinstance(labels, Mapping) else dict.fromkeys(names, labels)
        own = {_name(thing): checked_label(text) for thing, text in given.items()}
        for name in own.keys() - {*names, *attack_names}:
            raise InputError(
                f"a label is given for {name}, which is neither a team nor an attack here; "
                f"did you mean {nearest(name, [*names, *attack_names])}?"
            )
        found = [_teams_in(one) for one in typed]
        entries = [
            Entry(team, _name(team), own.get(name))
            for one, name, inside in zip(typed, names, found, strict=True)
            for team in inside or [one]
        ]
        # Objects of one class may share a name, but a path is one team.
        unique = {((path := _path(one.team)) and path.resolve()) or id(one): one for one in entries}
        if not 1 <= len(unique) <= MOST_TEAMS:
            raise InputError(f"a command tests 1 to {MOST_TEAMS} teams, not {len(unique)}")
        of_attacks = {name: text for name, text in own.items() if text and name not in names}
        return cls(list(unique.values()), not is_list and not found[0], of_attacks)

    def load(self, given: Values) -> list[LoadedTeam]:
        """The teams, each with its peers."""
        teams = [LoadedTeam.load(entry.team, given) for entry in self.entries]
        games: dict[str, list[LoadedTeam]] = {}
        for team in teams:
            games.setdefault(team.made.game.name, []).append(team)
        return [dataclasses.replace(one, peers=games[one.made.game.name]) for one in teams]

    def folders(self, out: Path) -> list[Path]:
        """A folder in `out` for each team, named by as much of its path as tells it apart."""
        parts = [
            path.resolve().parts[1:] if (path := _path(one.team)) else (one.name,)
            for one in self.entries
        ]
        for depth in range(1, 1 + max(map(len, parts))):
            tails = ["-".join(own[-depth:]) for own in parts]
            names = [re.sub(r"[^\w.,=+-]+", "-", tail).strip("-.")[-200:] for tail in tails]
            if all(names) and len(set(names)) == len(names):
                return [out / name for name in names]
        return [out / f"{name}-{place}" for place, name in enumerate(names, 1)]

    def attacks_for(self, team: LoadedTeam, attacks: Attacks) -> Attacks:
        """`attacks` under their labels. A folder of runs gives all that suit the team's game."""
        named, found = by_name(attacks), []
        for name, attack in named.items():
            label = self.attack_labels.get(name)
            for path in (inside := _attackers_in(attack, team)) or ():
                own = f"{label or name.rstrip('/')}/{path.relative_to(user_path(attack))}"
                found.append((as_text(own), None if label else _own_label(path), path))
            if inside is None:
                is_named = label or isinstance(attacks, Mapping)
                found.append((label or name, None if is_named else _own_label(attack), attack))
        found = list({_name(one[2]) + one[0]: one for one in found}.values())
        uses = Counter(one for name, label, _ in found for one in {name, label} if one)
        renamed = {
            label if label and uses[label] == 1 and not is_taken(label) else name: attack
            for name, label, attack in found
        }
        if len(renamed) < len(found):
            twice = Counter(name for name, *_ in found).most_common(1)[0][0]
            raise InputError(f"two attacks cannot both be called {twice}")
        return attacks if list(renamed) == list(named) else renamed


def _name(thing: Any) -> str:
    return as_text(thing if isinstance(thing, str | os.PathLike) else user_code.label(thing))


def _path(thing: Any) -> Path | None:
    is_path = isinstance(thing, os.PathLike) or (
        isinstance(thing, str) and not is_import_name(thing)
    )
    return user_path(thing) if is_path else None


def _runs_in(path: Path) -> list[RunFolder]:
    """Sacred also writes files called run.json, beside other projects' checkpoints."""
    is_ours = any(file.with_name(CONFIG).exists() for file in path.rglob(MANIFEST))
    return folders_in(path) if is_ours else []


def _teams_in(team: TeamLike) -> list[Path]:
    """Nothing, unless it is a folder of runs or of checkpoints."""
    if (path := _path(team)) is None or not path.is_dir() or (path / MANIFEST).exists():
        return []
    if (foreign := checkpoints_in(path)) == [path]:
        return []
    runs = [one for one in _runs_in(path) if one.manifest.kind == "train"]
    if not runs and len(foreign) == 1 and agent_files(path):  # Such as on-policy's run1/models.
        return []
    found = sorted([one.path for one in runs if one.is_finished] + foreign)
    if runs and not found:
        raise InputError(f"no run in {as_text(path)} is finished; repeat their commands to resume")
    for one in runs:
        if not one.is_finished:
            notify(f"{as_text(one.path)} is unfinished, and is left out")
    return found


def _attackers_in(attack: Any, team: LoadedTeam) -> list[Path] | None:
    """None, unless it is a folder of runs. Where it has audits, only their attackers count."""
    if (isinstance(attack, str) and is_taken(attack)) or (path := _path(attack)) is None:
        return None
    if is_foreign(path) or not (runs := _runs_in(path)):
        return None
    for kind in ("audit", "train"):
        fitting = [
            one.path
            for one in runs
            if (one.manifest.kind, one.manifest.game.name) == (kind, team.made.game.name)
            and one.is_finished
            and Saved.of(one, one.result).kinds
        ]
        if fitting:
            return fitting
    raise InputError(f"{as_text(path)} holds no learned attackers for {team.made.game.name}")


def _own_label(attack: Any) -> str | None:
    """The label that a run or an audit was given, which its attackers go by."""
    path = None if isinstance(attack, str) and is_taken(attack) else _path(attack)
    is_run = path is not None and (path / MANIFEST).is_file() and not is_foreign(path)
    return open_folder(path).manifest.label if path and is_run else None
