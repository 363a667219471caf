"""One run's folder while the run goes: its metrics, its checkpoints and its closing table."""

import abc
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jromance.attacks.base import usable_scale
from jromance.evaluation.evaluator import Evaluator, Scores
from jromance.evaluation.recorder import Outcome
from jromance.loading.saved import pack
from jromance.methods.stage import Stage, StageState
from jromance.storage import checkpoints
from jromance.storage.folder import RunFolder
from jromance.storage.metrics import COUNTS, MetricsFile
from jromance.training.compiled_stage import Snapshot
from jromance.training.plan import Plan
from jromance.training.progress import Progress
from jromance.training.trackers import Opener
from jromance.utils.arrays import Arrays, state_to_arrays
from jromance.utils.errors import InputError, notify
from jromance.utils.types import Params, Row
from jromance_envs import HostedEnv

NOTES = "notes."
LARGEST_RETURN = f"{NOTES}largest_return"


class LogPoint(NamedTuple):
    stage: int
    """Its index."""
    steps: int
    stage_steps: int
    snapshot: Snapshot
    earlier_team: Params
    """As the generation found it."""
    metrics: dict[str, np.ndarray]


class Callback(abc.ABC):
    def __init__(
        self, plan: Plan, folder: RunFolder, trackers: Sequence[Opener], stack: contextlib.ExitStack
    ) -> None:
        self.plan, self.folder = plan, folder
        self.evaluator = Evaluator(plan.env, plan.team.policy, plan.seeds, plan.is_brief)
        latest = checkpoints.latest(folder.checkpoints)
        self._saved = checkpoints.load(latest) if latest else {}
        self.resumed = int(latest.name) if latest else plan.first_steps
        self.notes: Arrays = {
            name: one for name, one in self._saved.items() if name.startswith(NOTES)
        }
        """What a subclass must remember through a stop, under names that start with `NOTES`."""
        if latest and "metrics" not in self._saved:
            raise InputError(f"the checkpoint {latest} is not one of this run's; move it away")
        if not latest:  # A checkpoint of format 1 or 2 has no counts, and they stay unknown.
            self.start_counting()
        text = self._saved["metrics"].tobytes().decode() if latest else ""
        self._metrics = MetricsFile(folder, text)
        checkpoints.prune(folder.checkpoints)
        self._trackers = [stack.enter_context(opener(folder, self.resumed)) for opener in trackers]

    @property
    def has_former_games(self) -> bool:
        """Whether the games in its last checkpoint were played under rules that have gone."""
        return self.folder.manifest.new_rules_from == self.resumed

    def start_counting(self) -> None:
        """Begin the counts of episodes, updates and extra steps."""
        extra = np.array([self.plan.first_extra_steps.get(seed, 0) for seed in self.plan.seeds])
        self.notes |= {NOTES + name: extra * (name == "extra_steps") for name in COUNTS}

    def count(self, totals: dict[str, np.ndarray]) -> None:
        """Add a generation's totals."""
        for name, counted in self.counts.items():
            self.notes[NOTES + name] = counted + totals[name]
        if LARGEST_RETURN in self.notes:  # A team that learns may outgrow the first measure.
            mean = np.abs(totals["rewards"]) / np.maximum(totals["episodes"], 1)
            self.notes[LARGEST_RETURN] = np.maximum(self.notes[LARGEST_RETURN], mean)

    @property
    def counts(self) -> Arrays:
        """Those counts so far, for each seed."""
        return {name: self.notes[NOTES + name] for name in COUNTS if NOTES + name in self.notes}

    def begin_stage(self, index: int, team: Params) -> None:
        """Open a stage, and measure the team's returns if its attackers need that."""
        if self.plan.measures_scale(index):
            self.notes[LARGEST_RETURN] = self.evaluator.largest_returns(team)
            declared, used = self.plan.env.spec.return_scale, self.return_scales.min()
            if used < np.float32(declared):
                notify(
                    f"spec.return_scale is {declared:g}, but this team's returns reach only "
                    f"{used:.3g}; the attackers go by what it earns"
                )

    @property
    def return_scales(self) -> np.ndarray:
        """For each seed, what its attackers take for the return of a good episode."""
        seen = self.notes.get(LARGEST_RETURN, np.zeros(len(self.plan.seeds)))
        return usable_scale(self.plan.env.spec.return_scale, seen)

    @abc.abstractmethod
    def log(self, point: LogPoint) -> str:
        """Test and `record`, and say in a few words how it went."""

    def is_over(self, index: int) -> bool:
        """Whether that stage can end before its cap."""
        return False

    @abc.abstractmethod
    def end_stage(self, index: int, snapshot: Snapshot, steps: int) -> None:
        """Close a stage, whose last networks are in `snapshot`."""

    @abc.abstractmethod
    def conclude(self, progress: Progress) -> Outcome:
        """Run the closing tests."""

    def take_state(self) -> Arrays:
        """The last checkpoint, which is then forgotten: it is as large as the state."""
        saved, self._saved = self._saved, {}
        return saved

    def save(self, stage: Stage, blocks: list[StageState], snapshot: Snapshot, steps: int) -> None:
        """Write a checkpoint of a state in blocks of rows, and drop the one before it."""
        team = snapshot.team if self.plan.kind == "train" else None
        kind = "observations" if stage.method.attack.uses_radius else "actions"
        attackers = snapshot.saved_attackers and snapshot.tested_attackers
        arrays = pack(team, {kind: attackers}, steps, self.counts.get("extra_steps"))
        arrays |= self.notes | state_to_arrays(blocks)
        arrays["metrics"] = np.frombuffer(self._metrics.text.encode(), np.uint8)
        checkpoints.save(self.folder.checkpoints / str(steps), arrays)
        checkpoints.prune(self.folder.checkpoints)

    def note(self, point: LogPoint, prefix: str, scores: Scores) -> str:
        """Add the means of `scores` to the point's metrics, and give their mean over seeds."""
        point.metrics[f"{prefix}_return" if prefix else "mean_return"] = scores.returns.mean(1)
        if not self.plan.env.spec.can_win:
            return f"{'' if prefix else 'return '}{scores.returns.mean():.1f}"
        point.metrics[f"{prefix}_win_rate" if prefix else "win_rate"] = scores.won.mean(1)
        return f"{'' if prefix else 'wins '}{scores.won.mean():.0%}"

    def record(self, point: LogPoint, steps: int, wanted: np.ndarray | bool = True) -> None:
        """Write the point's metrics, for the seeds that are `wanted`."""
        plan, env = self.plan, self.plan.env
        lost = {"lost_episodes": env.lost_episodes} if isinstance(env, HostedEnv) else {}
        by_seed: dict[int, Row] = {
            plan.seeds[row]: {name: float(values[row]) for name, values in point.metrics.items()}
            | {name: int(counted[row]) for name, counted in self.counts.items()}
            | lost
            for row in np.flatnonzero(np.broadcast_to(wanted, len(plan.seeds)))
        }
        where = {"stage": plan.stages[point.stage].name, "steps": steps}
        self._metrics.append([{"seed": seed} | where | row for seed, row in by_seed.items()])
        for track in self._trackers:
            track(
                point.steps,
                {f"{name}/seed_{seed}": row[name] for seed, row in by_seed.items() for name in row},
            )
