"""The plain loop around the compiled generations: it logs, draws and saves."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jromance.methods.stage import TOTALS, StageState
from jromance.storage import checkpoints
from jromance.training.callback import Callback, LogPoint
from jromance.training.compiled_stage import CompiledStage
from jromance.training.progress import Progress
from jromance.utils import machine
from jromance.utils.arrays import state_from_arrays, with_keys, without_keys
from jromance.utils.devices import join_rows, slice_rows, take_rows
from jromance.utils.errors import DivergedError, InputError, Stopped
from jromance.utils.signals import deferred_signals
from jromance.utils.types import Params, PyTree


@dataclasses.dataclass
class TrainLoop:
    books: Sequence[Callback]
    """One for each run in the batch. All stand at the same step."""
    programs: Sequence[CompiledStage]
    progress: Progress
    checkpoint_seconds: float

    def run(self) -> None:
        """Run what is left of the stages.

        Checkpoints are named by steps, counted as if every stage ran to its cap.
        """
        steps, resumed = self.books[0].plan.first_steps, self.books[0].resumed
        params = join_rows([book.plan.first_params() for book in self.books])
        for index, program in enumerate(self.programs):
            stage = program.stage
            start, steps = steps, steps + stage.generations * stage.generation_steps
            if resumed <= steps:
                done = max(resumed - start, 0) // stage.generation_steps
                snapshot = program.snapshot(self._run(program, index, params, start, done))
                params = snapshot.team
                for book, own in self._shares(snapshot):
                    book.end_stage(index, own, steps)

    def _run(
        self, program: CompiledStage, index: int, params: Params, start: int, done: int
    ) -> StageState:
        stage, points = program.stage, self.books[0].plan.settings.log.points
        pace = stage.generation_steps * program.spread.rows
        if done == stage.generations or self._is_over(index):
            return self._restore(program)
        self.progress.compiling(stage.name, done * pace, stage.generations * pace)
        for one in self.programs[index:]:
            one.begin_compiling()
        program.compile()
        state = self._restore(program) if done else program.init(params)
        if done and any(book.has_former_games for book in self.books):
            state = program.restart(state)
        for book, team in [] if done else self._shares(params):
            book.begin_stage(index, team)
        machine.release_memory()
        self.progress.running()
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
                self.progress.advance(count * pace, " | ".join(scores))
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

    def _shares(self, tree: PyTree) -> Iterator[tuple[Callback, Any]]:
        """Each run's rows of `tree`."""
        for book, first, end in self._ranges():
            yield book, take_rows(tree, slice(first, end))

    def _ranges(self) -> Iterator[tuple[Callback, int, int]]:
        ends = itertools.accumulate((len(book.plan.seeds) for book in self.books), initial=0)
        for book, (first, end) in zip(self.books, itertools.pairwise(ends), strict=True):
            yield book, first, end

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

    def _restore(self, program: CompiledStage) -> StageState:
        blocks = []
        for book in self.books:
            try:
                blocks += state_from_arrays(book.take_state(), program.shapes, len(book.plan.seeds))
            except InputError as error:
                raise InputError(
                    f"{book.folder.checkpoints} does not fit this run: {error}"
                ) from None
        return with_keys(program.spread.assemble(blocks), program.shapes)

    def _save(self, program: CompiledStage, state: StageState, steps: int) -> None:
        blocks, snapshot = program.spread.blocks(without_keys(state)), program.snapshot(state)
        for book, first, end in self._ranges():
            own = slice_rows(blocks, first, end), take_rows(snapshot, slice(first, end))
            book.save(program.stage, *own, steps)
        machine.release_memory()
