"""Telling the user what a sweep is doing: a live display in a terminal, plain lines anywhere else."""

import contextlib
import sys
from collections.abc import Iterator, Mapping

from harness.sweep.clock import Clock


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet = quiet

    def say(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)

    def show(self, clock: Clock, running: Mapping[str, float], waiting: int) -> None:
        """Called several times a second, with the seconds that each running job has taken."""


class _LiveProgress(Progress):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self.live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
        self.shown_at = 0.0

    def say(self, line: str) -> None:
        self.live.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def show(self, clock: Clock, running: Mapping[str, float], waiting: int) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        if clock.spent() - self.shown_at < 0.5:
            return
        self.shown_at = clock.spent()
        summary = Table.grid(padding=(0, 1))
        bar = ProgressBar(clock.budget, clock.spent(), width=30)
        summary.add_row(bar, f"{clock.spent():.0f} of {clock.budget:.0f} s, {waiting} jobs waiting")
        jobs = (Text(f"  {name}  {seconds:.0f} s", style="dim") for name, seconds in running.items())
        self.live.update(Group(summary, *jobs), refresh=True)


@contextlib.contextmanager
def open_progress(*, quiet: bool) -> Iterator[Progress]:
    if quiet or not sys.stderr.isatty():
        yield Progress(quiet=quiet)
        return
    progress = _LiveProgress()
    with progress.live:
        yield progress
