"""The run folder: its manifest, its lock, and writing without ever leaving half a file."""

import contextlib
import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import filelock
import tomli_w
from pydantic import BaseModel, Field

from jromance.settings.values import ENV_OPTIONS, OPTIONS, nest
from jromance.storage import checkpoints, migrations
from jromance.storage.identity import GameId, difference
from jromance.utils.errors import InputError, notify
from jromance.utils.paths import PARTIAL, PathLike, output_path, read_json, user_path, write_whole
from jromance.utils.types import Values
from jromance_envs import EnvSpec

FORMAT_VERSION = 3
HOLDS = {"train": "a team", "audit": "an audit", "evaluation": "an evaluation"}
LINEAGE = "start's "
"""Opens each name in a manifest's lineage."""
MANIFEST, RESULT, LOCK, CONFIG = "run.json", "result", ".lock", "config.toml"
GROUPS = "groups"


class Subject(BaseModel):
    """The team under test. One from outside has neither settings nor steps."""

    name: str
    label: str | None = None
    """The one that its run was given."""
    settings: Values = {}
    steps: int | None = None
    extra_steps: dict[int, int] = {}
    """By seed, where it is known: the steps that its method played beyond those."""
    facts: Values = {}
    """What else tells it from a team with the same settings."""


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["train", "audit", "evaluation"]
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    label: str | None = None
    """What the user calls its row in tables, and its attackers."""
    settings: Values
    seeds: list[int]
    team_digest: str | None
    """Identifies the team that was hardened or audited."""
    first_steps: int = 0
    """The steps behind the team that was hardened."""
    subject: Subject | None = None
    further_attacks: str = ""
    attack_ids: dict[str, str] = {}
    """By the name in the rows, a digest of each attack that is not built in."""
    attack_labels: dict[str, str] = {}
    """By such a digest, the name that the user chose. It may be newer than the one in the rows."""
    attack_targets: dict[str, str] = {}
    """By the digest of saved attackers, that of the team that they were made for."""
    part_ids: dict[str, str] = {}
    """A digest of the code of a user's network, regularizer, learner and method."""
    lineage: Values = {}
    """The method and the regularizer behind the team that was hardened."""
    defense_digest: str = ""
    """Of the defense that an audit attacked through."""
    env_spec: Values
    former_versions: list[str] = []
    """Those of the game's rules that its own replace."""
    new_rules_from: int | None = None
    """The checkpoint from which the run went on under those rules, if it began under others."""
    hosts: dict[str, str] = {}
    """The versions of the programs that played a hosted game."""
    device: str
    versions: dict[str, str]

    @property
    def attacks(self) -> str:
        """The identities of the attacks that a user chose."""
        return self.settings.get("attacks", self.further_attacks)

    @property
    def defense(self) -> str:
        """An evaluation keeps that digest among its settings."""
        return self.settings.get("defense") or self.defense_digest

    @property
    def game(self) -> GameId:
        """What tells the run's game from others."""
        return GameId.of(self.settings, self.env_spec, self.hosts, self.former_versions)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    manifest: Manifest

    @property
    def result(self) -> Path:
        """Where its final networks lie."""
        return self.path / RESULT

    @property
    def checkpoints(self) -> Path:
        """Where its checkpoints lie while it is unfinished."""
        return self.path / "checkpoints"

    @property
    def is_finished(self) -> bool:
        """Whether it has its result."""
        return self.result.is_dir()

    def write(self, name: str, content: str | bytes) -> None:
        """Replace one of the run's own files, all at once."""
        write_whole(self.path / name, content)

    def add(self, name: str, content: str | bytes) -> None:
        """Write a file that the run did not have. Any that has its name is moved aside."""
        path, content = self.path / name, content.encode() if isinstance(content, str) else content
        if path.is_dir() or (path.exists() and path.read_bytes() != content):
            aside = path.rename(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:6]}"))
            notify(f"{path} was in the way, and is now {aside.name}")
        write_whole(path, content)


def open_folder(path: PathLike) -> RunFolder:
    """The run at a path, with its manifest brought up to this format."""
    path = user_path(path)
    if not (path / MANIFEST).is_file():
        if not path.exists():
            raise InputError(f"{path} does not exist")
        nearby = [*path.parent.glob(MANIFEST), *path.glob(f"*/{MANIFEST}")]
        hint = f"; did you mean {nearby[0].parent}?" if nearby else ""
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}{hint}")
    content = read_json(path / MANIFEST)
    try:
        if (version := content["format_version"]) <= FORMAT_VERSION:
            manifest = Manifest.model_validate(content)
            manifest.settings = migrations.upgraded_settings(manifest.settings, version)
            if subject := manifest.subject:
                subject.settings = migrations.upgraded_settings(subject.settings, version)
            if (
                manifest.seeds
                and manifest.game
                and EnvSpec.__annotations__.keys() <= manifest.env_spec.keys()
            ):
                return RunFolder(path, manifest)
            raise ValueError
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path / MANIFEST} is damaged, or was not written by jromance") from None
    raise InputError(
        f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
        "upgrade jromance to open it"
    )


def folders_in(path: Path) -> list[RunFolder]:
    """All run folders below `path`, but for those inside others, such as groups of seeds."""
    below = set() if (path / MANIFEST).exists() else {one.parent for one in path.rglob(MANIFEST)}
    return [open_folder(one) for one in sorted(below) if below.isdisjoint(one.parents)]


def require_room_for_runs(out: PathLike) -> Path:
    """The path of a folder in which each of several runs can have its own."""
    if (path := output_path(out)).is_file() or (path / MANIFEST).exists():
        raise InputError(f"{path} is a run or a file; several runs need a folder to go in")
    return path


def checked_label(label: object) -> str | None:
    """A user's label, without the space round it."""
    if label is None:
        return None
    if not (isinstance(label, str) and label.isprintable() and 0 < len(label.strip()) <= 100):
        raise InputError(f"label cannot be {label!r}: it should be a line of 1 to 100 characters")
    return label.strip()


def former_defaults(out: PathLike | None) -> Values:
    """What the run in `out` took for granted: its hardware, and an earlier release's defaults."""
    if out is None or not (user_path(out) / MANIFEST).is_file():
        return {}
    manifest = open_folder(out).manifest
    return migrations.former_defaults(manifest.settings, manifest.format_version)


@contextlib.contextmanager
def claim_folder(out: PathLike | None, name: str, wanted: Manifest) -> Iterator[RunFolder]:
    """Hold a new folder, or one with the same run in it, against other processes."""
    path = output_path(out) if out is not None else new_path(name)
    if (path / MANIFEST).exists():
        require_same(open_folder(path), wanted, is_quiet=True)
    elif not is_unused(path):
        raise InputError(f"{path} exists and is not a run folder; choose another --out")
    with locked(path):
        if not (path / MANIFEST).exists():
            RunFolder(path, wanted).write(MANIFEST, wanted.model_dump_json(indent=2) + "\n")
        folder = open_folder(path)
        require_same(folder, wanted)  # Another process may have been quicker.
        if wanted.game.succeeds(folder.manifest.game):
            folder = _under_new_rules(folder, wanted.game.version)
        folder = _relabelled(folder, wanted)
        if wanted.kind != "evaluation" and not (path / CONFIG).exists():
            folder.write(CONFIG, tomli_w.dumps(nest(folder.manifest.settings)))
        yield folder


def _relabelled(folder: RunFolder, wanted: Manifest) -> RunFolder:
    found = folder.manifest
    labels = {
        "label": wanted.label or found.label,
        "attack_labels": found.attack_labels | wanted.attack_labels,
    }
    if labels == found.model_dump(include=set(labels)):
        return folder
    folder.write(MANIFEST, json.dumps(read_json(folder.path / MANIFEST) | labels, indent=2) + "\n")
    return open_folder(folder.path)


def _under_new_rules(folder: RunFolder, version: str) -> RunFolder:
    """Have an unfinished run go on under the game's new rules, apart from runs of either."""
    game, latest = folder.manifest.game, checkpoints.latest(folder.checkpoints)
    rules = f"version {game.version} of the rules of {game.name}"
    if folder.is_finished:
        notify(f"{folder.path} has the results of {rules}; `evaluate` plays version {version}")
        return folder
    content = read_json(folder.path / MANIFEST)
    content["env_spec"]["version"] = version
    if latest or (folder.path / GROUPS).exists():
        notify(f"{folder.path} began under {rules}. Its games restart under version {version}")
        content["lineage"] = folder.manifest.lineage | {f"{LINEAGE}version": game.version}
        content["new_rules_from"] = latest and int(latest.name)
    checkpoints.drop_tests(folder.checkpoints)
    folder.write(MANIFEST, json.dumps(content, indent=2) + "\n")
    return open_folder(folder.path)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Make the folder if need be, and hold it against other processes."""
    lock = filelock.FileLock(path / LOCK, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing {path}") from None
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_unused(path: Path) -> bool:
    """Whether it is absent, or holds at most what a kill left of a first write."""
    if not path.is_dir():
        return not path.exists()
    return all(
        PARTIAL.fullmatch(entry.name) or (entry.name == LOCK and not entry.stat().st_size)
        for entry in path.iterdir()
    )


def new_path(name: str) -> Path:
    """A path under `runs` that nothing has."""
    name = "".join(letter if letter.isalnum() or letter == "_" else "-" for letter in name)
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}")


def require_same(folder: RunFolder, wanted: Manifest, is_quiet: bool = False) -> None:
    """Refuse a folder that holds another run than the one that is `wanted`."""
    found = folder.manifest
    if found.kind != wanted.kind:
        raise InputError(f"{folder.path} holds {HOLDS[found.kind]}; choose another --out")
    if differences := list(_differences(found, wanted, folder.is_finished)):
        more = f" (and {len(differences) - 3} more)" if len(differences) > 3 else ""
        how = "" if found.kind == "evaluation" else f" with --config {folder.path / CONFIG}"
        raise InputError(
            f"{folder.path} holds another run: {'; '.join(differences[:3])}{more}. "
            f"Choose another --out, or repeat its settings{how}"
        )
    code = f"{wanted.team_digest} {wanted.attacks}"
    if migrations.knew_code_by_trace(found.format_version, code) and not is_quiet:
        notify(f"{folder.path} is from an earlier release, so your code is matched by name alone")


def _differences(found: Manifest, wanted: Manifest, is_finished: bool) -> Iterator[str]:
    # A finished team is still wanted under new rules, but a finished test is out of date.
    goes_on = wanted.game.succeeds(found.game) and (found.kind == "train" or not is_finished)
    game = found.game.under(wanted.game.version) if goes_on else found.game
    yield from game.differences(wanted.game)
    scales = found.env_spec["return_scale"], wanted.env_spec["return_scale"]
    if scales[0] != scales[1] and not is_finished:
        yield difference("return_scale", *scales)
    # Digests identify the team and the attackers, wherever they now lie.
    elsewhere = ("env", "init", "log.attack", "attacks", "last_action", "temperature")
    # An option that is not recorded has its default, which may be None.
    unset = dict.fromkeys(
        name for name in found.settings | wanted.settings if name.startswith(OPTIONS)
    )
    for name, value in (
        wanted.settings | {name: wanted.settings.get(name) for name in unset}
    ).items():
        # A default that a later release added is no difference.
        theirs = (unset | found.settings).get(name, value)
        if theirs != value and name not in elsewhere and not name.startswith(ENV_OPTIONS):
            yield difference(name, theirs, value)
    attacks, teams = [found.attacks, wanted.attacks], [found.team_digest, wanted.team_digest]
    if migrations.knew_code_by_trace(found.format_version, attacks[1]):
        attacks = [migrations.without_code(one) for one in attacks]
    if migrations.knew_code_by_trace(found.format_version, teams[1]):
        teams = [one.subject.name if one.subject else None for one in (found, wanted)]
    # Before the tests, attackers that were pooled are no loss.
    were_pooled = (
        migrations.pooled_own_attackers(found.format_version)
        and not is_finished
        and wanted.attack_ids
    )
    if were_pooled and all(digest in found.attacks for digest in wanted.attack_ids.values()):
        attacks[0] = attacks[1]
    if attacks[0] != attacks[1]:
        further = "" if found.kind == "evaluation" else "further "
        yield f"its {further}attacks are {attacks[0] or 'none'}"
    for part, digest in wanted.part_ids.items():
        if found.settings.get(part) == wanted.settings[part] and found.part_ids.get(part) != digest:
            yield f"the code of its {part}, {wanted.settings[part]}, has changed"
    if found.defense_digest != wanted.defense_digest:
        yield f"it was played behind {'another' if found.defense_digest else 'no'} defense"
    if teams[0] != teams[1]:
        yield "it did not start from the same team"
