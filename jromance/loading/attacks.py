"""From what users name as attacks to opponents that the evaluator can play."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.learning import LearningAttack
from jromance.attacks.noise import MODES
from jromance.attacks.planner import ObservationPlanner, Planner
from jromance.attacks.wolfpack import Wolfpack
from jromance.evaluation.evaluator import Opponent
from jromance.loading import user_code
from jromance.loading.contracts import check_attack, is_built_in
from jromance.loading.environments import MadeEnv
from jromance.loading.imported import imported_opponent, is_foreign
from jromance.loading.saved import Saved
from jromance.methods.teaching import untrained_traitor
from jromance.networks.team import Team
from jromance.settings.kinds import Kind
from jromance.settings.parts import method_spec
from jromance.settings.schema import as_list
from jromance.utils.arrays import tree_digest
from jromance.utils.code_digest import code_digest
from jromance.utils.errors import InputError, UnplayableError, nearest, notify
from jromance.utils.paths import as_text, is_import_name, user_path
from jromance.utils.types import UserCode, Values
from jromance_envs import Env

PLANNERS = ("planner", "planner-any", "planner-obs")
NAMES = (*FIXED_ATTACKS, *PLANNERS, "wolfpack", "learned-traitor")
LEARNED = re.compile(r"own|fresh(-(obs|ega-no-prior|pba|ata|random))?")  # As runs name their own.
QUICK_ATTACKS: dict[Kind, tuple[str, ...]] = {"actions": ("random",), "observations": (*MODES,)}
STRONGEST_CHEAP: dict[Kind, str] = {"actions": "planner", "observations": "pgd"}
Attacks = Any
"""One attack, a list of them, or a mapping from the names that rows should give them."""


@dataclass(frozen=True)
class AttackFinder:
    made: MadeEnv
    team: Team
    kinds: Sequence[Kind]
    """Which attackers to play, of a folder that has both kinds."""
    team_digest: str | None = None
    familiar: Sequence[str] = ()
    """The names of the attacks that the team trained against."""

    @property
    def env(self) -> Env:
        """The game that the attacks will play in."""
        return self.made.env

    def find(self, attacks: Attacks) -> dict[str, Opponent]:
        """The opponents, by the names of their rows. One that cannot be played is refused."""
        opponents = {}
        for name, attack in by_name(attacks).items():
            for index, opponent in enumerate(self._opponents(attack)):
                try:
                    check_attack(self.env, self.team, opponent)
                except UnplayableError as error:
                    raise UnplayableError(f"{name} cannot be played: {error}") from None
                trained_against = opponent.trained_against or (
                    isinstance(attack, str) and attack in self.familiar
                )
                # One that learns is made anew for each test.
                trained_against &= not isinstance(opponent.attack, LearningAttack)
                opponent = opponent._replace(
                    trained_against=trained_against,
                    is_labelled=name != as_text(user_code.label(attack)),
                )
                opponents[f"{name} (observations)" if index else name] = opponent
        return opponents

    def playable(self, names: Iterable[str]) -> tuple[dict[str, Opponent], dict[str, str]]:
        """Those of these attacks that can be played, and why each of the rest cannot."""
        opponents: dict[str, Opponent] = {}
        skipped = {}
        for name in names:
            try:
                opponents |= self.find(name)
            except UnplayableError as error:
                skipped[name] = str(error).partition(": ")[2]
        return opponents, skipped

    def usual(self, kinds: Sequence[Kind]) -> dict[str, Opponent]:
        """What a team meets when nobody names an attack. It includes a strong one of each kind."""
        names = [name for kind in kinds for name in (*QUICK_ATTACKS[kind], STRONGEST_CHEAP[kind])]
        opponents, skipped = self.playable(["none", *names])
        if "planner" in skipped:  # A script has no worst action, but any other can be forced on it.
            opponents |= self.playable(["planner-any"])[0]
        for name, reason in skipped.items():
            notify(f"{name} is left out: {reason}")
        return opponents

    @functools.cached_property
    def _made_for_team(self) -> dict[str, Opponent]:
        spec = self.env.spec
        planner = Planner(spec)  # Both share one compiled program.
        return {
            "planner": Opponent(planner),
            "planner-any": Opponent(planner, is_free=True),
            "planner-obs": Opponent(ObservationPlanner(spec), is_free=True),
            "wolfpack": Opponent(Wolfpack(self.team, spec.num_agents)),
            "learned-traitor": Opponent(untrained_traitor(spec)),
        }

    def _opponents(self, attack: UserCode) -> list[Opponent]:
        if not isinstance(attack, str) or is_import_name(attack):
            found = user_code.load_attack(attack, self.env)
            return [Opponent(found, digest="" if is_built_in(found) else code_digest(found))]
        if attack in FIXED_ATTACKS:
            return [Opponent(FIXED_ATTACKS[attack])]
        if attack in self._made_for_team:
            return [self._made_for_team[attack]]
        path = user_path(attack)
        if not path.exists():
            raise InputError(
                f"the attack {attack!r} is not a path to attackers, package.module:name, or one "
                f"of {', '.join(NAMES)}; did you mean {nearest(attack, NAMES)!r}?"
            )
        if is_foreign(path):
            return [imported_opponent(path, self.env)]
        saved = Saved.load(path)
        if not saved.kinds:
            raise InputError(
                f"{as_text(path)} has no learned attackers; name an audit, or a run that met some"
            )
        kinds = [kind for kind in saved.kinds if kind in self.kinds] or saved.kinds
        opponents = [saved.opponent(self.env, self.team_digest, kind) for kind in kinds]
        self.made.require_made_for(f"the attackers in {attack} were", saved.folder.manifest.game)
        return opponents


def met_in_training(settings: Values) -> list[str]:
    """The names of the attacks that a team with these settings trained against."""
    names = settings.get("attack") or method_spec(settings.get("method", "")).attack
    return list(map(_tidied, as_list(names)))


def identities(opponents: Mapping[str, Opponent]) -> str:
    """What tells these opponents, as they are to be played, from others."""
    return ", ".join(
        f"attackers {tree_digest(one.attacker_set)}"
        if one.attacker_set
        else f"{name} {one.digest}".strip()
        for name, one in opponents.items()
    )


def attack_ids(opponents: Mapping[str, Opponent]) -> dict[str, str]:
    """By name, the digest of each opponent that is not built in."""
    return {name: one.digest for name, one in opponents.items() if one.digest}


def attack_facts(opponents: Mapping[str, Opponent]) -> Values:
    """A manifest's `attack_targets` and `attack_labels`."""
    known = {name: one for name, one in opponents.items() if one.digest}
    return {
        "attack_targets": {one.digest: one.made_for for one in known.values() if one.made_for},
        "attack_labels": {one.digest: name for name, one in known.items() if one.is_labelled},
    }


def is_taken(name: str) -> bool:
    """Whether rows already use that name for an attack."""
    return name.lower() in NAMES or bool(LEARNED.fullmatch(name))


def by_name(attacks: Attacks) -> dict[str, Any]:
    """The attacks as they were given, by the names of their rows."""
    if isinstance(attacks, Mapping):
        named = {str(name): _tidied(attack) for name, attack in attacks.items()}
        for name, attack in named.items():
            if (name in NAMES and attack != name) or LEARNED.fullmatch(name):
                raise InputError(f"{name!r} is the name of another attack; choose a new one")
        return named
    found: dict[str, Any] = {}
    for attack in map(_tidied, attacks if isinstance(attacks, list | tuple) else [attacks]):
        name = as_text(user_code.label(attack))
        if name in found and found[name] != attack:
            raise InputError(f"two attacks would be called {name}; give a dictionary of names")
        found[name] = attack
    return found


def _tidied(attack: UserCode) -> Any:
    """A folder whose name is taken, such as a run called "random", goes by ./random."""
    if isinstance(attack, str) and attack.lower() in NAMES:
        return attack.lower()
    if not isinstance(attack, str | os.PathLike):
        return attack
    typed = os.fspath(attack)
    return f"./{typed}" if is_taken(typed) and user_path(typed).exists() else typed
