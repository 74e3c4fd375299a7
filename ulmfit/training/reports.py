"""What the training loop tells its listeners."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Report:
    """Sent every few steps, and after each validation. Only `seconds` differs between two runs with one seed."""

    name: str  # of what is being trained: its direction
    step: int
    steps: int
    tokens: int  # so far, without padding
    seconds: float  # so far, without validation
    values: dict[str, float]
    phase: str = ""  # of a job with several runs
    overall: float | None = None  # the share of that job that is done
    replayed: bool = False  # from a checkpoint


type Listener = Callable[[Report], None]


def broadcast(*listeners: Listener) -> Listener:
    def tell_all(report: Report) -> None:
        for listener in listeners:
            listener(report)

    return tell_all


def curve(reports: Iterable[Report]) -> list[dict[str, Any]]:
    """A point for each reported loss. One that ends an epoch has the validation's scores too."""
    points: dict[tuple[str, int], dict[str, Any]] = {}
    for report in reports:
        points.setdefault((report.name, report.step), {"direction": report.name, "step": report.step}).update(
            report.values
        )
    return list(points.values())
