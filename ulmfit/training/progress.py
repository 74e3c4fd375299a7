"""A listener that shows progress on standard error: a bar in a terminal, an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TaskID

from ulmfit.training.reports import Listener, Report

SECONDS_BETWEEN_LINES = 60


@contextmanager
def show_progress() -> Iterator[Listener]:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    bars: dict[str, TaskID] = {}
    last_line = time.monotonic()

    def listen(report: Report) -> None:
        nonlocal last_line
        if report.name not in bars:
            bars[report.name] = progress.add_task(report.name, total=report.steps)
        progress.update(bars[report.name], completed=report.step)
        if "loss" not in report.values or (progress.disable and time.monotonic() - last_line > SECONDS_BETWEEN_LINES):
            values = ", ".join(f"{name} {value:.4g}" for name, value in report.values.items())
            console.print(
                f"{report.name} {report.step}/{report.steps}: {values} ({report.tokens / report.seconds:,.0f} tokens/s)"
            )
            last_line = time.monotonic()

    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        yield listen
