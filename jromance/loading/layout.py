"""The rows, columns and maps that a user chose for a report, with their order and their names."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from jromance.loading.studies import Source
from jromance.storage.folder import checked_label
from jromance.utils.errors import InputError, nearest

Choice = str | Sequence[str] | Mapping[str, str] | None
"""Names in order, each perhaps as NAME=SHOWN, or a mapping from names to those to show."""


def chosen(what: str, choice: Choice, known: Iterable[str]) -> dict[str, str]:
    """By each of `known` that was chosen, the name to show."""
    known = list(dict.fromkeys(known))
    pairs: list[tuple[str, str | None]]
    if isinstance(choice, Mapping):
        pairs = list(choice.items())
    else:
        pairs = [
            _split(word, known) for word in ([choice] if isinstance(choice, str) else choice or ())
        ]
    names = {}
    for typed, shown in pairs:
        if (name := _spelt(typed, known)) is None:
            raise InputError(
                f"no {what} is called {typed!r}; did you mean {nearest(typed, known)!r}?"
            )
        names[name] = checked_label(shown) or name
    if len(set(names.values())) < len(pairs):
        raise InputError(f"a {what} is chosen twice, or two are given one name")
    return names


def laid_out(sources: Sequence[Source], field: str, names: Mapping[str, str]) -> list[Source]:
    """The sources whose `field` was chosen, in that order and under the new names."""
    return [
        dataclasses.replace(source, **{field: shown})  # type: ignore[arg-type]
        for name, shown in names.items()
        for source in sources
        if getattr(source, field) == name
    ] or ([] if names else list(sources))


def _split(word: str, known: list[str]) -> tuple[str, str | None]:
    """Names may hold an equals sign themselves, so the longest one that is known counts."""
    cuts = [place for place, letter in enumerate(word) if letter == "="]
    pairs = [(word, None), *((word[:cut], word[cut + 1 :]) for cut in reversed(cuts))]
    return next((pair for pair in pairs if _spelt(pair[0], known)), pairs[-1])


def _spelt(typed: str, known: list[str]) -> str | None:
    alike = [name for name in known if name.lower() == typed.strip().lower()]
    return typed if typed in known else alike[0] if len(alike) == 1 else None
