"""The plain loop around the compiled generations: it logs, draws and saves."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jromance.attacks.base import Attack
from jromance.errors import DivergedError, Stopped
from jromance.methods.stage import Stage, StageState
from jromance.referee import Limits, Opponent, Referee
from jromance.runs import checkpoints, machine
from jromance.runs.folder import RunFolder
from jromance.runs.metrics import MetricsFile, Row
from jromance.runs.monitor import Monitor
from jromance.runs.program import Program
from jromance.runs.saved import pack
from jromance.runs.signals import deferred_signals
from jromance.runs.trackers import Opener, Tracker
from jromance.settings.schema import LogSettings
from jromance_envs import HostedEnv


@dataclasses.dataclass
class Driver:
    folder: RunFolder
    referee: Referee
    log: LogSettings
    monitor: Monitor
    trackers: Sequence[Opener]
    checkpoint_seconds: float
    saves_team: bool

    def drive(self, programs: Sequence[Program], params: Any, steps: int) -> tuple[StageState, int]:
        """Run what is left of the stages, for a team with `steps` behind it.

        Returns the last stage's state and the steps by then. Checkpoints are named by steps.
        """
        latest = checkpoints.latest(self.folder.checkpoints)
        resumed = int(latest.name) if latest else steps
        if latest:
            self.monitor.say(f"Resuming from step {resumed:,}")
            self._saved = checkpoints.load(latest)
            self._metrics = MetricsFile(self.folder, self._saved["metrics"].tobytes().decode())
        else:
            self._metrics = MetricsFile(self.folder)
        checkpoints.prune(self.folder.checkpoints)
        with contextlib.ExitStack() as stack:
            self._trackers: list[Tracker] = [
                stack.enter_context(opener(self.folder, resumed)) for opener in self.trackers
            ]
            for program in programs:
                stage = program.stage
                start, steps = steps, steps + stage.generations * stage.generation_steps
                if resumed > steps:
                    continue
                done = max(resumed - start, 0) // stage.generation_steps
                state = self._run(program, params, start, done)
                params = stage.coach.params(state.coach)
                if program is not programs[-1]:
                    del state  # Its replay would double the next stage's memory.
        return state, steps

    def _run(self, program: Program, params: Any, start: int, done: int) -> StageState:
        stage = program.stage
        pace = stage.generation_steps * len(self.referee.seeds)
        if done < stage.generations:
            self.monitor.compiling(stage.name, done * pace, stage.generations * pace)
            program.compile()
        if done:
            state = jax.device_put(checkpoints.from_arrays(self._saved, "state", program.shapes))
            del self._saved
        else:
            state = program.init(params)
        self.monitor.running()
        saved_at = time.monotonic()
        with deferred_signals() as signals:
            for count in range(done + 1, stage.generations + 1):
                state, metrics = program.generation(state, count - 1)
                steps = start + count * stage.generation_steps
                self._require_finite(metrics.pop("finite"), steps)
                is_log_point = count * self.log.points % stage.generations < self.log.points
                score = self._log(stage, state, metrics, steps) if is_log_point else None
                self.monitor.advance(count * pace, score)
                is_due = time.monotonic() - saved_at >= self.checkpoint_seconds
                is_saving = is_due or count == stage.generations or bool(signals)
                if is_saving:
                    self._save(stage, state, steps)
                    saved_at = time.monotonic()
                if is_saving and signals:
                    resume = f"repeat the command with --out {self.folder.path} to resume"
                    raise Stopped(f"stopped and saved at step {steps:,}; {resume}", signals[0])
        return state

    def _require_finite(self, finite: np.ndarray, steps: int) -> None:
        if finite.all():
            return
        seeds = ", ".join(str(seed) for seed in np.array(self.referee.seeds)[~finite])
        latest = checkpoints.latest(self.folder.checkpoints)
        kept = f"the last good checkpoint is {latest}" if latest else "there was no checkpoint yet"
        raise DivergedError(f"seed {seeds} gave a NaN or an infinity by step {steps:,}; {kept}")

    def _save(self, stage: Stage, state: StageState, steps: int) -> None:
        team = stage.coach.params(state.coach) if self.saves_team else None
        arrays = pack(team, stage.method.leaders(state.method), steps)
        arrays |= checkpoints.to_arrays(state, "state")
        arrays["metrics"] = np.frombuffer(self._metrics.text.encode(), np.uint8)
        machine.release_memory()  # Saving copies the state, which sets the peak.
        checkpoints.save(self.folder.checkpoints / str(steps), arrays)
        checkpoints.prune(self.folder.checkpoints)

    def _log(self, stage: Stage, state: StageState, metrics: dict[str, Any], steps: int) -> str:
        """Test the team, record a row per seed, and say how it did."""
        team, can_win = stage.coach.params(state.coach), stage.env.spec.can_win

        def test(opponent: Opponent, win_rate: str, mean_return: str) -> str:
            limits = Limits(stage.budget, stage.radius)
            scores = self.referee.play(team, opponent, limits, self.log.episodes, "log")
            metrics[mean_return] = scores.returns.mean(1)
            if not can_win:
                return f"{scores.returns.mean():.1f}"
            metrics[win_rate] = scores.won.mean(1)
            return f"{scores.won.mean():.0%}"

        clean = test(Opponent(Attack()), "win_rate", "mean_return")
        score = f"{'wins' if can_win else 'return'} {clean}"
        if stage.method.attack != Attack():
            own = Opponent(stage.method.test_attack, stage.method.leaders(state.method))
            score += f", attacked {test(own, 'attacked_win_rate', 'attacked_return')}"
        if isinstance(stage.env, HostedEnv):
            metrics["lost_episodes"] = np.full(len(self.referee.seeds), stage.env.lost_episodes)
        by_seed: dict[int, Row] = {
            seed: {name: float(values[row]) for name, values in metrics.items()}
            for row, seed in enumerate(self.referee.seeds)
        }
        self._metrics.append(
            [
                {"seed": seed, "stage": stage.name, "steps": steps} | row
                for seed, row in by_seed.items()
            ]
        )
        for track in self._trackers:
            track(
                steps,
                {f"{name}/seed_{seed}": row[name] for seed, row in by_seed.items() for name in row},
            )
        return score
