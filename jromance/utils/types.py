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
Metrics: TypeAlias = dict[str, Any]
"""Scalars by name."""
Row: TypeAlias = dict[str, Any]
"""One record of a table."""
