"""The order in which names are listed."""

import re
from collections.abc import Iterable

NUMBER = re.compile(r"(?:(?<![^\s=(])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def by_number(names: Iterable[str]) -> list[str]:
    """Each name once, as they come, but those that differ only in numbers in the order of those."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(NUMBER.sub("#", name), []).append(name)
    return [
        name
        for group in alike.values()
        for name in sorted(group, key=lambda name: [*map(float, NUMBER.findall(name))])
    ]
