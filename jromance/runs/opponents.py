"""From what users name as attacks to opponents that the referee can play."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.noise import MODES
from jromance.attacks.wolfpack import Wolfpack
from jromance.errors import InputError, UnplayableError, nearest
from jromance.learners.team import AnyTeam
from jromance.paths import as_text, is_import_name, user_path
from jromance.referee import Opponent
from jromance.runs import own
from jromance.runs.arrays import tree_digest
from jromance.runs.checking import check_attack, is_built_in
from jromance.runs.code_digest import code_digest
from jromance.runs.environments import MadeEnv
from jromance.runs.imported import imported_opponent, is_pymarl
from jromance.runs.saved import Saved
from jromance.settings.schema import Kind
from jromance_envs import Env

NAMES = (*FIXED_ATTACKS, "wolfpack")
LEARNED = re.compile(r"own|fresh(-(obs|ega-no-prior|pba|ata|random))?")  # As runs name their own.
QUICK_ATTACKS: dict[Kind, tuple[str, ...]] = {"actions": ("random",), "observations": (*MODES,)}
Attacks = Any
"""One attack, a list of them, or a mapping from the names that rows should give them."""


@dataclass(frozen=True)
class Finder:
    made: MadeEnv
    team: AnyTeam
    kinds: Sequence[Kind]
    """Which attackers to play, of a folder that has both kinds."""
    team_digest: str | None = None

    @property
    def env(self) -> Env:
        return self.made.env

    def find(self, attacks: Attacks) -> dict[str, Opponent]:
        opponents = {}
        for name, attack in _by_name(attacks).items():
            for index, opponent in enumerate(self._opponents(attack)):
                try:
                    check_attack(self.env, self.team, opponent.attack)
                except UnplayableError as error:
                    raise UnplayableError(f"{name} cannot be played: {error}") from None
                opponents[f"{name} (observations)" if index else name] = opponent
        return opponents

    def _opponents(self, attack: Any) -> list[Opponent]:
        if not isinstance(attack, str) or is_import_name(attack):
            found = own.load_attack(attack, self.env)
            return [Opponent(found, digest="" if is_built_in(found) else code_digest(found))]
        if attack in FIXED_ATTACKS:
            return [Opponent(FIXED_ATTACKS[attack])]
        if attack == "wolfpack":
            return [Opponent(Wolfpack(self.team, self.env.spec.num_agents))]
        path = user_path(attack)
        if not path.exists():
            raise InputError(
                f"the attack {attack!r} is not a path to attackers, package.module:name, or one "
                f"of {', '.join(NAMES)}; did you mean {nearest(attack, NAMES)!r}?"
            )
        if is_pymarl(path):
            return [imported_opponent(path, self.env)]
        saved = Saved.load(path)
        kinds = [kind for kind in saved.kinds if kind in self.kinds] or saved.kinds
        opponents = [saved.opponent(self.env, self.team_digest, kind) for kind in kinds]
        self.made.require_made_for(f"the attackers in {attack} were", saved.folder.manifest.game)
        return opponents


def identities(opponents: Mapping[str, Opponent]) -> str:
    """What tells these opponents, as they are to be played, from others."""
    return ", ".join(
        f"attackers {tree_digest(one.roster)}" if one.roster else f"{name} {one.digest}".strip()
        for name, one in opponents.items()
    )


def attack_ids(opponents: Mapping[str, Opponent]) -> dict[str, str]:
    return {name: one.digest for name, one in opponents.items() if one.digest}


def _by_name(attacks: Attacks) -> dict[str, Any]:
    if isinstance(attacks, Mapping):
        named = {str(name): _tidied(attack) for name, attack in attacks.items()}
        for name, attack in named.items():
            if (name in NAMES and attack != name) or LEARNED.fullmatch(name):
                raise InputError(f"{name!r} is the name of another attack; choose a new one")
        return named
    found: dict[str, Any] = {}
    for attack in map(_tidied, attacks if isinstance(attacks, list | tuple) else [attacks]):
        name = as_text(own.label(attack))
        if name in found and found[name] != attack:
            raise InputError(f"two attacks would be called {name}; give a dictionary of names")
        found[name] = attack
    return found


def _tidied(attack: Any) -> Any:
    """A folder whose name is taken, such as a run called "random", goes by ./random."""
    if isinstance(attack, str) and attack.lower() in NAMES:
        return attack.lower()
    if not isinstance(attack, str | os.PathLike):
        return attack
    typed = os.fspath(attack)
    is_taken = typed.lower() in NAMES or LEARNED.fullmatch(typed)
    return f"./{typed}" if is_taken and user_path(typed).exists() else typed
