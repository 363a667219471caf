"""The commands as Python functions, and what a user's own attack or policy is made of."""

from jromance.attacks.base import (
    Attack,
    Perturbation,
    Scene,
    force_worst_action,
    force_worst_actions,
)
from jromance.benchmarks.cases import benchmark
from jromance.commands.audit import audit
from jromance.commands.defend import defend
from jromance.commands.evaluate import evaluate
from jromance.commands.export import export
from jromance.commands.replay import replay
from jromance.commands.report import report
from jromance.commands.sweep import sweep
from jromance.commands.train import train
from jromance.networks.policy import Decision, View, best_actions
from jromance.storage.results import Run
from jromance.utils.errors import DivergedError, InputError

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
