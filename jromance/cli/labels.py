"""Reading `--label TEXT` and `--label NAME=TEXT`."""

from collections.abc import Sequence
from difflib import get_close_matches

from jromance.utils.errors import InputError


def read_labels(
    words: Sequence[str], teams: Sequence[str], attacks: Sequence[str]
) -> dict[str, str]:
    """By team or attack, as it was typed. A word that opens with neither is for all teams."""
    names = sorted([*teams, *attacks], key=len, reverse=True)
    general, labels = [], {}
    for word in words:
        spellings = ((name, typed) for name in names for typed in (name, name.rstrip("/")))
        if found := next((one for one in spellings if word.startswith(f"{one[1]}=")), None):
            labels[found[0]] = word[len(found[1]) + 1 :]
        elif "=" in word and (meant := get_close_matches(word.rpartition("=")[0], names, 1, 0.8)):
            raise InputError(
                f"--label names {word.rpartition('=')[0]}, which is neither a team nor an attack "
                f"here; did you mean {meant[0]}?"
            )
        else:
            general.append(word)
    if len(set(general)) > 1:
        raise InputError(
            f"--label gives the teams both {general[0]!r} and {general[-1]!r}; "
            "write TEAM=TEXT or ATTACK=TEXT"
        )
    return (dict.fromkeys(teams, general[0]) if general else {}) | labels
