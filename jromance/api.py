"""The commands as Python functions, and what a user's own attack or policy is made of."""

from jromance.attacks.base import (
    Attack,
    Perturbation,
    Scene,
    force_worst_action,
    force_worst_actions,
)
from jromance.benchmarks.cases import benchmark
from jromance.errors import DivergedError, InputError
from jromance.learners.policy import Decision, View, best_actions
from jromance.runs.auditing import audit
from jromance.runs.defending import defend
from jromance.runs.evaluating import evaluate
from jromance.runs.exporting import export
from jromance.runs.replaying import replay
from jromance.runs.reporting import report
from jromance.runs.results import Run
from jromance.runs.sweeping import sweep
from jromance.runs.training import train

__all__ = [
    "Attack",
    "Decision",
    "DivergedError",
    "InputError",
    "Perturbation",
    "Run",
    "Scene",
    "View",
    "audit",
    "benchmark",
    "best_actions",
    "defend",
    "evaluate",
    "export",
    "force_worst_action",
    "force_worst_actions",
    "replay",
    "report",
    "sweep",
    "train",
]
