"""The form in which an experiment is declared."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Settings = dict[str, Any]
DEFENSES: dict[str, Settings] = {"defended": {}, "clipped": {"clip_only": True}}


class Test(NamedTuple):
    """Attacks to evaluate each team under.

    Beside the library's own, "unseen" are attackers evolved against separate teams, and "authors"
    are the ROMANCE authors' test attackers, where those are at hand.
    """

    attacks: tuple[str, ...]
    budget: int | None = None
    radius: float | None = None
    defense: str = ""
    """A name in `DEFENSES`, if the team plays behind one."""


class Audit(NamedTuple):
    settings: Settings
    shows: tuple[str, ...]
    """The rows that become columns. "five best" is the mean of the attackers that it saves."""


@dataclass(frozen=True)
class Experiment:
    title: str
    maps: tuple[str, ...]
    teams: dict[str, Settings]
    """By label: how each is trained on from the shared start. With no settings, it is the start."""
    tests: tuple[Test, ...] = ()
    audits: dict[str, Audit] = field(default_factory=dict)

    @property
    def paper(self) -> str:
        return (
            "romao"
            if any(one.get("method") == "romao" for one in self.teams.values())
            else "romance"
        )


def methods(*names: str, **settings: Any) -> dict[str, Settings]:
    return {
        " ".join([name, *map(str, settings.values())]): {"method": name, **settings}
        for name in names
    }
