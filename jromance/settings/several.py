"""Several budgets or radii in one test."""

from jromance.settings.schema import AttackedSettings
from jromance.settings.values import validate
from jromance.utils.errors import InputError
from jromance.utils.types import Values

SEVERAL = ("budget", "radius")
MOST_LIMITS = 256


def split_limits(given: Values) -> tuple[Values, dict[str, list[float]]]:
    """`given` with the first of each list of limits in its place, and those lists, checked."""
    lists = {}
    for name in SEVERAL:
        if isinstance(values := given.get(name), list | tuple | range):
            if not 1 <= len(values) <= MOST_LIMITS or None in values:
                raise InputError(f"{name} takes 1 to {MOST_LIMITS} numbers")
            checked = (getattr(validate(AttackedSettings, {name: one}), name) for one in values)
            lists[name] = list(dict.fromkeys(checked))
    return given | {name: values[0] for name, values in lists.items()}, lists
