"""From the words of a command line to the arguments of its function."""

import argparse
import re
import sys
import typing
from collections.abc import Sequence
from typing import NoReturn

from jromance.cli.early_checks import refuse_early
from jromance.cli.labels import read_labels
from jromance.settings.kinds import Section
from jromance.settings.parts import BUILT_IN, PARTS
from jromance.settings.schema import RECORDED
from jromance.settings.several import SEVERAL, split_limits
from jromance.settings.values import OPTIONS, fields
from jromance.utils.errors import InputError, nearest
from jromance.utils.types import Values

TEAM_HELP = (
    "A run folder, zoo:ENV/METHOD, another project's checkpoint, or a policy's package.module:name."
)
ATTACK_HELP = (
    "none, random, planner, planner-any, wolfpack, traitor, learned-traitor, obs-mode1, obs-mode2, "
    "obs-mode3, pgd, black-box, planner-obs, disabled, weakened, package.module:name, "
    "a run or audit with attackers, zoo:ENV/attackers, or attackers' .th files."
)
NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)


class Parser(argparse.ArgumentParser):
    """Gives only the flags that were typed, so that presets and files can fill in the rest."""

    _model: type[Section] | None = None
    _takes_several = False

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            f"jromance {command}",
            usage="%(prog)s [options]",
            description=description,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    def add_team(self) -> None:
        """Add the argument that names a team."""
        self.usage = "%(prog)s TEAM [options]"
        self.add_argument("team", metavar="TEAM", help=TEAM_HELP)

    def add_teams(self) -> None:
        """Add the arguments that name teams and label them. The limits may then be several too."""
        self.usage, self._takes_several = "%(prog)s TEAM [TEAM ...] [options]", True
        self.add_argument(
            "team", nargs="+", metavar="TEAM", help=f"{TEAM_HELP} Or a folder of runs."
        )
        self.add_argument(
            "--label",
            action="append",
            metavar="[NAME=]TEXT",
            help="What tables call the teams, or the one team or attack that is named. "
            "Checkpoints from outside that share a label are its seeds.",
        )

    def add_label(self) -> None:
        """Add `--label`, for a command that trains."""
        self.add_argument("--label", metavar="TEXT", help="What tables call the team. (its method)")

    def add_attacks(self, purpose: str) -> None:
        """Add `--attack`, for a command that tests a team."""
        self.add_argument(
            "--attack", dest="attacks", nargs="+", action="extend", metavar="A", help=purpose
        )

    def add_defense(self) -> None:
        """Add `--defense`."""
        purpose = "Play behind the defense that `defend` fitted. (TEAM/defense)"
        self.add_argument("--defense", nargs="?", const=True, metavar="DIR", help=purpose)

    def add_cluster_flags(self) -> None:
        """Add the flags that say where jobs run."""
        self.add_argument("--cluster", metavar="local|slurm", help="Where jobs run. (local)")
        self.add_argument(
            "--jobs", type=int, metavar="N", help="Jobs at once. (1 here, all on Slurm)"
        )
        self.add_argument(
            "--slurm",
            nargs="+",
            action="extend",
            metavar="NAME=VALUE",
            help="sbatch's options, such as partition=gpu gpus_per_node=1 time=60.",
        )

    def add_run_flags(
        self,
        out: str = "The run folder; a new one under runs/ if not given.",
        required: bool = False,
    ) -> None:
        """Add the flags of a command that writes a run folder."""
        self.add_argument("--out", metavar="DIR", help=out, required=required)
        self.add_argument("--config", metavar="FILE.toml", help="Settings, which flags override.")
        self.add_argument(
            "--track", nargs="+", metavar="NAME", help="Also log to tensorboard or wandb."
        )
        self.add_argument(
            "--memory",
            type=float,
            metavar="GB",
            help="What a device may use; seeds run in groups to fit. "
            "(90%% of the host's memory, or of JAX's 75%% of a GPU)",
        )
        self.add_progress_flags()

    def add_progress_flags(self) -> None:
        """Add the flags for checkpoints and progress."""
        self.add_argument(
            "--checkpoint-seconds", type=float, metavar="N", help="Time between checkpoints. (60)"
        )
        self.add_argument("--quiet", action="store_true", help="Show no progress.")

    def add_settings(self, model: type[Section]) -> None:
        """A flag for every setting. Values stay text; the settings' own rules read them."""
        self._model = model
        groups: Values = {"": self}
        for prefix in OPTIONS:
            if prefix[:-1] in model.model_fields:
                purpose = f"A setting of the {prefix.partition('_')[0]}'s own."
                flag = _flag(prefix.removesuffix("s."))
                self.add_argument(
                    flag, dest=prefix, action="append", metavar="NAME=VALUE", help=purpose
                )
        defaults = model()
        for name, field in fields(model):
            if name in RECORDED:
                continue
            section, _, leaf = name.rpartition(".")
            owner = getattr(defaults, section) if section else defaults
            if section not in groups:
                groups[section] = self.add_argument_group(section, type(owner).__doc__)
            is_choice = typing.get_origin(field.annotation) is typing.Literal
            choices = typing.get_args(field.annotation) if is_choice else ("X",)
            choices = (*BUILT_IN[name], "module:name") if name in PARTS else choices
            several: Values = {"nargs": "+", "action": "extend"} if name == "attack" else {}
            default = getattr(owner, leaf)
            choices = ("X [X ...]",) if self._takes_several and name in SEVERAL else choices
            groups[section].add_argument(
                _flag(name),
                dest=name,
                metavar="|".join(choices),
                **several,
                help=field.description if default is None else f"{field.description} ({default})",
            )

    def read(self, argv: Sequence[str] | None) -> Values:
        """The arguments that were typed, by name, after the early checks."""
        words = [_respell(word) for word in (sys.argv[1:] if argv is None else argv)]
        # argparse would take -1e3 for a flag, and hide the real fault.
        words = [f" {word}" if re.fullmatch(r"-(inf|[\d.]+e.*)", word) else word for word in words]
        flags = [flag for action in self._actions for flag in action.option_strings]
        for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
            if flag not in flags and flag != "--":
                if flag == "--seed" and "--first-seed" in flags:
                    self.error("unknown flag --seed; for the seed 5 alone, give --first-seed 5")
                same_leaf = [
                    known for known in flags if known.endswith("." + flag[2:].rpartition(".")[2])
                ]
                self.error(
                    f"unknown flag {flag}; did you mean {nearest(flag, same_leaf or flags)}?"
                )
        given = self._read_several(words) if self._takes_several else vars(self.parse_args(words))
        options = {
            prefix + name: value
            for prefix in OPTIONS
            for name, value in self.pairs(
                _flag(prefix.removesuffix("s.")), given.pop(prefix, ())
            ).items()
        }
        if "slurm" in given:
            given["slurm"] = self.pairs("--slurm", given["slurm"])
        names = dict(fields(self._model)) if self._model else {}
        settings = {name: given[name] for name in given if name in names}
        refuse_early(
            self._model, split_limits(settings)[0] if self._takes_several else settings, given
        )
        return given | options

    def _read_several(self, words: list[str]) -> Values:
        """Only numbers join a limit, so that a team can still follow one."""
        joined: list[str] = []
        for word in words:
            flag = joined[-2] if len(joined) > 1 else ""
            if flag in map(_flag, SEVERAL) and NUMBER.fullmatch(word):
                joined[-1] += f" {word}"
            else:
                joined.append(word)
        given = vars(self.parse_args(joined))
        for name in SEVERAL:
            if len(values := given.get(name, "").split()) > 1:
                given[name] = values
        if "label" in given:
            given["label"] = read_labels(given["label"], given["team"], given.get("attacks", ()))
        return given | ({"team": given["team"][0]} if len(given["team"]) == 1 else {})

    def pairs(self, flag: str, words: Sequence[str]) -> dict[str, str]:
        """The NAME=VALUE `words` of a flag, as a dictionary."""
        for word in words:
            if "=" not in word:
                self.error(f"{flag} takes NAME=VALUE, not {word!r}")
        pairs: dict[str, str] = {}
        for name, _, value in (map(str.strip, word.partition("=")) for word in words):
            if pairs.setdefault(name, value) != value:
                self.error(f"{flag} gives {name} twice, as {pairs[name]!r} and as {value!r}")
        return pairs

    def error(self, message: str) -> NoReturn:
        """Raise, where argparse would print its usage and exit."""
        raise InputError(message)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _respell(word: str) -> str:
    """Accept a flag in the spelling that the setting has in a file."""
    name, equals, value = word.partition("=")
    return _flag(name[2:].lower()) + equals + value if word.startswith("--") else word
