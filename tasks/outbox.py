"""Messages for MLflow wait on disk until it has taken them, so training neither waits for it nor ends with it.

Any process in the workspace delivers them, the oldest first.
"""

import itertools
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from tasks.credentials import redacted
from tasks.layout import OUTBOX, home
from tasks.mlflow_store import destination, open_experiment
from tasks.records import Record, Sender
from ulmfit.errors import PassingError, tell
from ulmfit.files import write_json

SECONDS_BETWEEN_DELIVERIES = 10
REFUSALS = ("INVALID_PARAMETER_VALUE", "INVALID_STATE", "RESOURCE_DOES_NOT_EXIST")  # that trying again cannot mend


class Outbox:
    def __init__(self) -> None:
        # What waits for one store must not go to another.
        self._folder, self._numbers = home() / OUTBOX / destination(), itertools.count()
        self._records: dict[str, Record] = {}
        self._store: Any = None
        self._folder.mkdir(parents=True, exist_ok=True)

    def post(self, sender: Sender, action: str, *arguments: Any) -> None:
        """`action` is a method of `Record`."""
        name = f"{sender.attempt}-{next(self._numbers):09}-{action}.json"
        write_json(self._folder / name, [asdict(sender), action, arguments])

    def deliver(self) -> None:
        try:
            with FileLock(f"{self._folder}.lock"):
                # Attachments last: their store may fail for good while MLflow works.
                for file in sorted(self._folder.glob("[0-9]*.json"), key=lambda file: ("attach" in file.name, file)):
                    self._deliver(file)
                    file.unlink()
        except Exception as error:  # MLflow, HTTP, databases and artifact stores each raise their own kinds
            raise PassingError(
                f"MLflow did not take the record, so it waits in {OUTBOX} for a later run. ({redacted(str(error))})"
            ) from error

    def deliver_or_tell(self) -> None:
        try:
            self.deliver()
        except PassingError as error:
            tell([str(error)])

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """In the background during the block, and once more at its end."""
        ended = threading.Event()

        def keep_delivering() -> None:
            while not ended.wait(SECONDS_BETWEEN_DELIVERIES):
                with suppress(PassingError):
                    self.deliver()

        with suppress(PassingError):
            self.deliver()  # here, because MLflow is imported now, and two threads must not import at once
        courier = threading.Thread(target=keep_delivering, daemon=True)
        courier.start()
        try:
            yield
        finally:
            ended.set()
            courier.join()
            self.deliver_or_tell()

    def _deliver(self, file: Path) -> None:
        client, experiment = self._store = self._store or open_experiment()
        try:
            fields, action, arguments = json.loads(file.read_bytes())
        except ValueError:  # cut short by a power failure
            return
        sender = Sender(**fields)
        try:
            if sender.attempt not in self._records:
                self._records[sender.attempt] = Record(client, experiment, sender, beginning=arguments == ["RUNNING"])
            getattr(self._records[sender.attempt], action)(*arguments)
        except Exception as error:
            if getattr(error, "error_code", None) not in REFUSALS:
                raise
            tell([f"MLflow refused a part of the record of {sender.name}: {redacted(str(error))}"])


def new_attempt() -> str:
    """Sorts after earlier ones, so that a stage's run is there before the next stage links to it."""
    return f"{time.time_ns():020}-{threading.get_native_id()}"
