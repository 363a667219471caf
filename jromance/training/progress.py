"""What a person sees while a run goes."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bars


class Progress:
    """A progress bar on a terminal or in a notebook, and a line per log point elsewhere."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        self._is_live = not quiet and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Bars(
            TextColumn("{task.description:8}"),
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TextColumn("{task.fields[status]}"),
            console=self._console,
            disable=not self._is_live,
        )

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_live:
            self._bar.stop()

    def say(self, message: str) -> None:
        """Print a line."""
        self._console.print(message, soft_wrap=True)

    def compiling(self, stage: str, done: int, total: int) -> None:
        """Open a stage that has `done` of its `total` steps, over all seeds, behind it."""
        self._task = self._bar.add_task(stage, total=total, completed=done, status="compiling")
        self._stage, self._first, self._total, self._score = stage, done, total, ""
        if not self._is_live:
            self.say(f"{stage}: compiling")

    def running(self) -> None:
        """Start the clock, now that compiling is over."""
        self._started = time.monotonic()

    def advance(self, done: int, score: str) -> None:
        """`score` is given at log points."""
        self._score = score or self._score
        speed = (done - self._first) / (time.monotonic() - self._started)
        left = timedelta(seconds=round((self._total - done) / speed))
        status = f"{speed:,.0f} steps/s  {left} left  {self._score}"
        self._bar.update(self._task, completed=done, status=status)
        if score and not self._is_live:
            self.say(f"{self._stage} {done / self._total:4.0%}  {status}")
