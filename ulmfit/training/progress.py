"""A listener that shows progress on standard error: a bar in a terminal, an occasional line in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn

from ulmfit.training.reports import Listener, Report

SECONDS_BETWEEN_LINES = 60


class _PatientConsole(Console):
    def on_broken_pipe(self) -> None:
        """Work goes on when its reader has gone."""
        self.quiet = True


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, str], None]]:
    """Yields a function that takes what is being done, the share that is done, and any news to keep on the screen."""
    console = _PatientConsole(stderr=True, highlight=False, markup=False, soft_wrap=True)
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[left]}")
    started = last_line = time.monotonic()
    last_doing, first_share, last_share = "", 0.0, math.inf

    def show(doing: str, share: float, news: str) -> None:
        nonlocal started, last_line, last_doing, first_share, last_share
        now = time.monotonic()
        if share < last_share:  # a job has begun, perhaps from a checkpoint
            started, first_share = now, share
        seconds = (now - started) * (1 - share) / (share - first_share) if share > first_share else None
        left = "" if seconds is None else f"{timedelta(seconds=round(seconds))} left"
        progress.update(bar, description=doing, completed=share, left=left)
        if progress.disable and share < 1 and (news or doing != last_doing or now - last_line > SECONDS_BETWEEN_LINES):
            news = f"{news or doing}; {share:.0%} done, {left}".removesuffix(", ")
        if news:
            console.print(news)
            last_line = now
        last_doing, last_share = doing, share

    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        bar = progress.add_task("", total=1, left="")
        yield show


@contextmanager
def show_progress() -> Iterator[Listener]:
    def listen(report: Report) -> None:
        if report.replayed:
            return
        if report.overall is not None:
            show(f"Fine-tuning the {report.phase}, {report.name}", report.overall, "")
            return
        values = ", ".join(f"{name} {value:.4g}" for name, value in report.values.items())
        news = f"{report.name} {report.step}/{report.steps}: {values} ({report.tokens / report.seconds:,.0f} tokens/s)"
        show(report.name, report.step / report.steps, "" if "loss" in report.values else news)

    with progress_bar() as show:
        yield listen
