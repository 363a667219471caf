"""From what users name as attacks to opponents that the referee can play."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jromance.attacks.base import Attack
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.noise import MODES
from jromance.attacks.wolfpack import Wolfpack
from jromance.errors import InputError, UnplayableError, nearest
from jromance.learners.team import AnyTeam
from jromance.methods.base import Roster
from jromance.paths import is_import_name, user_path
from jromance.referee import Opponent
from jromance.runs import own
from jromance.runs.checking import check_attack, fingerprint, is_built_in
from jromance.runs.checkpoints import digest, to_arrays
from jromance.runs.environments import require_made_for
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
    env: Env
    team: AnyTeam
    kinds: Sequence[Kind]
    """Which attackers to play, of a folder that has both kinds."""
    implied_env: str | None = None
    """The environment's name, unless the user chose it."""
    team_id: str | None = None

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

    def identities(self, opponents: Mapping[str, Opponent]) -> str:
        """What tells these opponents from others, wherever their files lie."""

        def identity(name: str, attack: Attack, roster: Roster | None) -> str:
            if roster is not None:
                return f"attackers {digest(to_arrays(roster, ''))[:12]}"
            return (
                name
                if is_built_in(attack)
                else f"{name} {fingerprint(self.env, self.team, attack)[:12]}"
            )

        return ", ".join(identity(name, *opponent) for name, opponent in opponents.items())

    def _opponents(self, attack: Any) -> list[Opponent]:
        if not isinstance(attack, str) or is_import_name(attack):
            return [Opponent(own.load_attack(attack, self.env))]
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
        require_made_for(f"the attackers in {attack} were", saved.values["env"], self.implied_env)
        kinds = [kind for kind in saved.kinds if kind in self.kinds] or saved.kinds
        return [saved.opponent(self.env, saved.id != self.team_id, kind) for kind in kinds]


def _by_name(attacks: Attacks) -> dict[str, Any]:
    if isinstance(attacks, Mapping):
        named = {str(name): _tidied(attack) for name, attack in attacks.items()}
        for name, attack in named.items():
            if (name in NAMES and attack != name) or LEARNED.fullmatch(name):
                raise InputError(f"{name!r} is the name of another attack; choose a new one")
        return named
    found: dict[str, Any] = {}
    for attack in map(_tidied, attacks if isinstance(attacks, list | tuple) else [attacks]):
        name = own.label(attack)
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
