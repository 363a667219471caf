"""The plain loop around the compiled generations: it logs, draws and saves."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jromance.devices import join_rows, take_rows
from jromance.errors import DivergedError, InputError, Stopped
from jromance.methods.stage import TOTALS, StageState
from jromance.runs import checkpoints, machine
from jromance.runs.arrays import state_from_arrays, with_keys, without_keys
from jromance.runs.logbook import Logbook, LogPoint
from jromance.runs.monitor import Monitor
from jromance.runs.program import Program
from jromance.runs.signals import deferred_signals


@dataclasses.dataclass
class Driver:
    books: Sequence[Logbook]
    """One for each run in the batch. All stand at the same step."""
    monitor: Monitor
    checkpoint_seconds: float

    def drive(self, programs: Sequence[Program]) -> None:
        """Run what is left of the stages.

        Checkpoints are named by steps, counted as if every stage ran to its cap.
        """
        steps, resumed = self.books[0].plan.first_steps, self.books[0].resumed
        params = join_rows([book.plan.first_params() for book in self.books])
        for index, program in enumerate(programs):
            stage = program.stage
            start, steps = steps, steps + stage.generations * stage.generation_steps
            if resumed <= steps:
                done = max(resumed - start, 0) // stage.generation_steps
                snapshot = program.snapshot(self._run(program, index, params, start, done))
                params = snapshot.team
                for book, own in self._shares(snapshot):
                    book.end_stage(index, own, steps)

    def _run(self, program: Program, index: int, params: Any, start: int, done: int) -> StageState:
        stage, points = program.stage, self.books[0].plan.settings.log.points
        pace = stage.generation_steps * program.spread.rows
        if done == stage.generations or self._is_over(index):
            return self._restore(program)
        self.monitor.compiling(stage.name, done * pace, stage.generations * pace)
        program.compile()
        state = self._restore(program) if done else program.init(params)
        for book, team in [] if done else self._shares(params):
            book.begin_stage(index, team)
        machine.release_memory()
        self.monitor.running()
        saved_at = time.monotonic()
        with deferred_signals() as signals:
            for count in range(done + 1, stage.generations + 1):
                steps = start + count * stage.generation_steps
                is_log_point = count * points % stage.generations < points
                earlier = program.snapshot(state).team if is_log_point else None
                if self.books[0].plan.measures_scale(index):
                    program.rescale(np.concatenate([book.return_scales for book in self.books]))
                state, metrics = program.generation(state, count - 1)
                self._require_finite(metrics.pop("finite"), steps)
                totals = {name: metrics.pop(name) for name in TOTALS}
                for book, own in self._shares(totals):
                    book.count(own)
                scores = []
                if is_log_point:
                    for book, own in self._shares((program.snapshot(state), earlier, metrics)):
                        scores.append(book.log(LogPoint(index, steps, steps - start, *own)))
                self.monitor.advance(count * pace, " | ".join(scores))
                is_last = count == stage.generations or self._is_over(index)
                if is_last or signals or time.monotonic() - saved_at >= self.checkpoint_seconds:
                    self._save(program, state, steps)
                    saved_at = time.monotonic()
                    if signals:
                        raise Stopped(f"stopped and saved at step {steps:,}", signals[0])
                if is_last:
                    break
        return state

    def _is_over(self, index: int) -> bool:
        return all(book.is_over(index) for book in self.books)

    def _shares(self, tree: Any) -> Iterator[tuple[Logbook, Any]]:
        """Each run's rows of `tree`."""
        ends = itertools.accumulate((len(book.plan.seeds) for book in self.books), initial=0)
        for book, (first, end) in zip(self.books, itertools.pairwise(ends), strict=True):
            yield book, take_rows(tree, slice(first, end))

    def _require_finite(self, finite: np.ndarray, steps: int) -> None:
        for book, own in self._shares(finite):
            if not own.all():
                seeds = ", ".join(str(seed) for seed in np.array(book.plan.seeds)[~own])
                latest = checkpoints.latest(book.folder.checkpoints)
                kept = (
                    f"the last good checkpoint is {latest}"
                    if latest
                    else f"{book.folder.path} had no checkpoint yet"
                )
                raise DivergedError(
                    f"seed {seeds} gave a NaN or an infinity by step {steps:,}; {kept}",
                    book.folder.path,
                )

    def _restore(self, program: Program) -> StageState:
        states = []
        for book in self.books:
            try:
                states.append(
                    state_from_arrays(book.take_state(), program.shapes, len(book.plan.seeds))
                )
            except InputError as error:
                raise InputError(
                    f"{book.folder.checkpoints} does not fit this run: {error}"
                ) from None
        placed = program.spread.place(join_rows(states) if states[1:] else states[0])
        return with_keys(placed, program.shapes)

    def _save(self, program: Program, state: StageState, steps: int) -> None:
        machine.release_memory()  # Saving copies the state, which sets the peak.
        whole = program.spread.fetch(without_keys(state)), program.snapshot(state)
        for book, (own_state, snapshot) in self._shares(whole):
            book.save(program.stage, own_state, snapshot, steps)
