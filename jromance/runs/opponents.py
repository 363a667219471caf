"""From what users name as attacks to opponents that the referee can play."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.noise import MODES
from jromance.attacks.wolfpack import Wolfpack
from jromance.errors import InputError, UnplayableError, nearest
from jromance.learners.team import AnyTeam
from jromance.paths import is_import_name, user_path
from jromance.referee import Opponent
from jromance.runs import own
from jromance.runs.checking import check_attack
from jromance.runs.environments import require_made_for
from jromance.runs.imported import imported_opponent, is_pymarl
from jromance.runs.saved import Saved
from jromance.settings.schema import Kind
from jromance_envs import Env

NAMES = (*FIXED_ATTACKS, "wolfpack")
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
        return {str(name): _tidied(attack) for name, attack in attacks.items()}
    found: dict[str, Any] = {}
    for attack in map(_tidied, attacks if isinstance(attacks, list | tuple) else [attacks]):
        name = own.label(attack)
        if name in found and found[name] != attack:
            raise InputError(f"two attacks would be called {name}; give a dictionary of names")
        found[name] = attack
    return found


def _tidied(attack: Any) -> Any:
    if isinstance(attack, os.PathLike):
        typed = os.fspath(attack)
        return f"./{typed}" if typed.lower() in NAMES else typed  # Such as a run called "random".
    return attack.lower() if isinstance(attack, str) and attack.lower() in NAMES else attack
