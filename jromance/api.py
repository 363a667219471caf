"""The commands as Python functions, and what a user's own parts are made of."""

from jromance.attacks.base import (
    Attack,
    Insight,
    Perturbation,
    Scene,
    force_worst_action,
    force_worst_actions,
)
from jromance.attacks.learned import features
from jromance.attacks.learning import LearningAttack
from jromance.benchmarks.cases import benchmark
from jromance.commands.audit import audit
from jromance.commands.defend import defend
from jromance.commands.evaluate import evaluate
from jromance.commands.export import export
from jromance.commands.replay import replay
from jromance.commands.report import report
from jromance.commands.sweep import sweep
from jromance.commands.train import train
from jromance.learners.base import Clock, Learner, LearnerSetup, Regularizer
from jromance.learners.batch import Batch
from jromance.learners.optimizer import Optimizer, TrainState
from jromance.learners.ppo import Mappo, Ppo
from jromance.learners.q_learning import QLearning, QmixLearner
from jromance.learners.returns import Returns
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.methods.composition import Extended, Extension, Mixture
from jromance.networks.agents import Agents
from jromance.networks.base import Network
from jromance.networks.policy import (
    Decision,
    Exploring,
    Sampling,
    View,
    best_actions,
    log_probabilities,
    values_of,
)
from jromance.rollout import Frame, Outcomes, Windows
from jromance.storage.results import Run
from jromance.utils.errors import DivergedError, InputError

__all__ = [
    "Agents",
    "Attack",
    "AttackerSet",
    "Batch",
    "Clock",
    "Decision",
    "DivergedError",
    "Exploring",
    "Extended",
    "Extension",
    "Frame",
    "InputError",
    "Insight",
    "Learner",
    "LearnerSetup",
    "LearningAttack",
    "Mappo",
    "Method",
    "MethodSetup",
    "Mixture",
    "Network",
    "Optimizer",
    "Outcomes",
    "Perturbation",
    "Ppo",
    "QLearning",
    "QmixLearner",
    "Regularizer",
    "Returns",
    "Run",
    "Sampling",
    "Scene",
    "TrainState",
    "View",
    "Windows",
    "audit",
    "benchmark",
    "best_actions",
    "defend",
    "evaluate",
    "export",
    "features",
    "force_worst_action",
    "force_worst_actions",
    "log_probabilities",
    "replay",
    "report",
    "sweep",
    "train",
    "values_of",
]
