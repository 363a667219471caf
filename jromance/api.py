"""The commands, as Python functions."""

from jromance.benchmarks.cases import benchmark
from jromance.errors import DivergedError, InputError
from jromance.runs.auditing import audit
from jromance.runs.defending import defend
from jromance.runs.evaluating import evaluate
from jromance.runs.exporting import export
from jromance.runs.results import Run
from jromance.runs.training import train

__all__ = [
    "DivergedError",
    "InputError",
    "Run",
    "audit",
    "benchmark",
    "defend",
    "evaluate",
    "export",
    "train",
]
