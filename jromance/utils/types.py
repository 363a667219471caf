"""Names for the pytrees and records that pass between the parts."""

from typing import Any

from jax import Array

Row = dict[str, Any]


Metrics = dict[str, Array]
