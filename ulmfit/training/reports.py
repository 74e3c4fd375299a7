"""What the training loop tells its listeners."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """Sent every few steps, and after each validation. Only `seconds` differs between two runs with one seed."""

    name: str  # of what is being trained: its direction
    step: int
    steps: int
    tokens: int  # so far, without padding
    seconds: float  # so far, without validation
    values: dict[str, float]


Listener = Callable[[Report], None]


def broadcast(*listeners: Listener) -> Listener:
    def tell_all(report: Report) -> None:
        for listener in listeners:
            listener(report)

    return tell_all
