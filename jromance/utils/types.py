"""Names for the pytrees and records that pass between the parts."""

from typing import Any

type PyTree = Any
"""Arrays in any nesting of tuples, lists and dictionaries."""
type Params = PyTree
"""The weights of a team, an attacker or a defense."""
type Carry = PyTree
"""What an attack keeps from step to step of an episode."""
type Memory = PyTree
"""What a policy keeps from step to step of an episode."""
type State = PyTree
"""What a game, a learner or a method keeps."""
type UserCode = Any
"""A user's class, an instance, or the name of either as `package.module:name`."""
type TeamLike = Any
"""The path of a run or of another project's checkpoint, a `Run`, or a user's policy."""
type Setting = Any
"""One setting's value as a user gives it, or a dictionary for a section."""
type Metrics = dict[str, Any]
"""Scalars by name."""
type Row = dict[str, Any]
"""One record of a table."""

type Values = dict[str, Setting]
"""Settings by dotted name, such as {"harden.steps": 1e6}."""
