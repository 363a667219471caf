"""A defense's folder, and the team behind it."""

from pathlib import Path
from typing import NamedTuple

import jax
from pydantic import BaseModel, ValidationError

from jromance.defense.module import Defended, Defense
from jromance.loading.team import LoadedTeam
from jromance.settings.schema import DefendSettings, EnvSettings
from jromance.settings.values import flatten
from jromance.storage import checkpoints, migrations
from jromance.storage.folder import FORMAT_VERSION, MANIFEST, Subject
from jromance.storage.identity import GameId
from jromance.utils import arrays
from jromance.utils.errors import InputError, notify
from jromance.utils.keys import seed_keys
from jromance.utils.paths import PathLike, read_json, user_path
from jromance.utils.types import Params, Row, Values

FOLDER, RECORD, WEIGHTS = "defense", "defense.json", "weights"


BEGUN, CHECKPOINTS = "unfinished.json", "checkpoints"


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    team_digest: str
    settings: DefendSettings
    env_spec: Values = {}
    hosts: dict[str, str] = {}
    detection: list[Row]

    @property
    def own_settings(self) -> Values:
        """The defense's settings, without those of the game."""
        return self.settings.model_dump(exclude=set(EnvSettings.model_fields))

    def game(self, played: GameId) -> GameId:
        """The game that it was fitted in."""
        settings = migrations.upgraded_settings(
            flatten(self.settings.model_dump()), self.format_version
        )
        spec = self.env_spec or migrations.defense_spec(settings["env"], played.spec)
        return GameId.of(settings, spec, self.hosts)


class LoadedDefense(NamedTuple):
    """A team behind its defense."""

    policy: Defended
    params: Params
    digest: str
    subject: Subject


def load_defense(one: LoadedTeam, where: PathLike | bool) -> LoadedDefense:
    """The team behind the defense in the folder `where`; True means its own."""
    folder = one.source.home / FOLDER if isinstance(where, bool) else user_path(where)
    if not (folder / RECORD).is_file():
        is_begun = (folder / BEGUN).exists()
        what = "is unfinished; repeat" if is_begun else "holds no defense; fit one with"
        raise InputError(f"{folder} {what} the command `defend`")
    record = read_record(folder / RECORD)
    if not _is_for(record, one, folder):
        raise InputError(f"the defense in {folder} was fitted for another team")
    defense = Defense(one.env.spec, record.settings.hidden_size, record.settings.clip_only)
    saved = checkpoints.load(folder / WEIGHTS)
    arrays.require_finite(saved, folder / WEIGHTS)
    shapes = jax.eval_shape(jax.vmap(defense.init_params), seed_keys(one.seeds, FOLDER))
    try:
        weights = arrays.from_arrays(saved, FOLDER, shapes)
    except InputError as error:
        raise InputError(f"the defense in {folder} does not fit: {error}") from None
    one.made.require_made_for(f"the defense in {folder} was", record.game(one.made.game))
    subject = one.subject
    subject.facts = subject.facts | flatten(record.own_settings, "defense.")
    policy = Defended(one.team.policy, defense)
    return LoadedDefense(policy, (one.params, weights), arrays.tree_digest(weights), subject)


def _is_for(record: Record, one: LoadedTeam, folder: Path) -> bool:
    is_a_runs = (folder.resolve().parent / MANIFEST).exists()
    if migrations.knew_code_by_trace(record.format_version, one.digest) and not is_a_runs:
        notify(f"{folder} is from an earlier release, and cannot say which policy it was made for")
        return True
    return record.team_digest == one.digest


def read_record(file: Path) -> Record:
    """A defense's record, unless it is damaged or too new."""
    try:
        record = Record.model_validate(read_json(file))
    except ValidationError:
        raise InputError(f"{file} is damaged, or from a newer release") from None
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{file.parent} is from a newer release; upgrade jromance to open it")
    return record
