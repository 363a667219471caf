"""Reading `--vary NAME=A,B`. Commas part the values, except within quotes."""

import os
import re
import shlex
from collections.abc import Sequence

from jromance.settings.values import ENV_OPTIONS, flatten
from jromance.utils.errors import InputError
from jromance.utils.paths import user_path

# As in CSV, a quote is special only at the start of a value, and is doubled inside one.
VALUE = re.compile(
    r"""\s* (?: (?P<quote>["']) (?P<quoted> (?: (?!(?P=quote)). | (?P=quote){2} )* ) (?P=quote) \s*
              | (?P<bare> [^"',\s] [^,]* ) )
        (?: , (?=.) | \Z )""",
    re.VERBOSE | re.DOTALL,
)
PHRASE = re.compile(r"\s|^\d+[A-Za-z]{2}")  # Such as "2 zealots" or "2zealots", but not "2s3z".


def read_vary(words: Sequence[str]) -> dict[str, list[str]]:
    """Each setting's values. The lists of a setting that is named again are joined."""
    vary: dict[str, list[str]] = {}
    for word in words:
        typed, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"--vary takes NAME=VALUE, not {word!r}")
        (name,) = flatten({typed: text})
        vary[name] = list(dict.fromkeys([*vary.get(name, ()), *_values(name, text.strip())]))
    return vary


def _values(name: str, text: str) -> list[str]:
    values: list[str] = []
    bare, start = [], 0
    while start < len(text) or not values:
        if not (match := VALUE.match(text, start)):
            raise InputError(f"--vary {name} has an empty value or a stray quote in {text!r}")
        if quote := match["quote"]:
            values.append(match["quoted"].replace(quote * 2, quote))
        else:
            values.append(match["bare"].strip())
            bare.append(values[-1])
        start = match.end()
    if len(bare) > 1 and _may_be_one(name, text, bare):
        raise InputError(
            f"--vary cannot tell whether {text!r} is one value; if so, write "
            f"{_spelling(name, [text])}, and if not, {_spelling(name, values)}"
        )
    return values


def _may_be_one(name: str, text: str, bare: Sequence[str]) -> bool:
    """Commas occur in an environment's phrases, such as armies, and in a sweep's own folders."""
    if name.startswith(ENV_OPTIONS) and any(map(PHRASE.search, bare)):
        return True
    return "/" in text and os.path.exists(user_path(text))  # noqa: PTH110


def _spelling(name: str, values: Sequence[str]) -> str:
    quoted = ",".join('"' + value.replace('"', '""') + '"' for value in values)
    return f"--vary {shlex.quote(f'{name}={quoted}')}"
