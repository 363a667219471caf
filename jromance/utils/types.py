"""Names for the pytrees and records that pass between the parts."""

from typing import Any, TypeAlias

PyTree: TypeAlias = Any
"""Arrays in any nesting of tuples, lists and dictionaries."""
Params: TypeAlias = PyTree
"""The weights of a team, an attacker or a defense."""
Carry: TypeAlias = PyTree
"""What an attack keeps from step to step of an episode."""
Memory: TypeAlias = PyTree
"""What a policy keeps from step to step of an episode."""
State: TypeAlias = PyTree
"""What a game, a learner or a method keeps."""
UserCode: TypeAlias = Any
"""A user's class, an instance, or the name of either as `package.module:name`."""
TeamLike: TypeAlias = Any
"""The path of a run or of another project's checkpoint, a `Run`, or a user's policy."""
Setting: TypeAlias = Any
"""One setting's value as a user gives it, or a dictionary for a section."""
Metrics: TypeAlias = dict[str, Any]
"""Scalars by name."""
Row: TypeAlias = dict[str, Any]
"""One record of a table."""


Values: TypeAlias = dict[str, Setting]
"""Settings by dotted name, such as {"harden.steps": 1e6}."""
