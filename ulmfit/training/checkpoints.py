"""Saving a job's training by the clock and on a signal, so that it can go on exactly where it stopped.

A job may run the loop several times. It has one file: safetensors, with all that is no tensor as JSON in its header.
"""

import json
import os
import signal
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ulmfit.errors import UserError, tell
from ulmfit.files import remove_drafts, replacing_file
from ulmfit.team import Team

SECONDS_VARIABLE, DEFAULT_SECONDS = "ULMFIT_CHECKPOINT_SECONDS", 300


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


class Stopped(SystemExit):
    """By a signal."""


class Checkpoints:
    def __init__(self, file: Path, fingerprint: str, team: Team | None = None) -> None:
        """A file with another `fingerprint` is of other inputs, and is not used. Of a team, the first writes it."""
        self.file, self.fingerprint, self._team, self._seconds = file, fingerprint, team or Team(), _interval()
        self._states, self._unsaved, self._saved_at = self._read(), False, time.monotonic()
        self._signal: int | None = None
        self._training = False

    def begin(self, run: str, parts: Mapping[str, Stateful]) -> None:
        """Restores the parts that were saved of this run."""
        if run in self._states:  # then the file has all that came before it, and must not be written without it
            self._unsaved = False
        for name, state in self._states.pop(run, {}).items():
            parts[name].load_state_dict(state)
        self._training = True

    def offer(self, run: str, parts: Mapping[str, Stateful]) -> None:
        """Called between steps, where the parts agree with each other."""
        due, received = self._team.total(time.monotonic() - self._saved_at >= self._seconds, self._signal or 0)
        if due or received:
            self._write(self._states | {run: {name: part.state_dict() for name, part in parts.items()}})
            if received:
                raise Stopped(128 + (self._signal or signal.SIGTERM))

    def finish(self, run: str, parts: Mapping[str, Stateful], lasting: Collection[str]) -> None:
        """The `lasting` parts, which no longer change, go into later checkpoints. So a short job writes nothing."""
        self._states[run] = {name: parts[name].state_dict() for name in lasting}
        self._training, self._unsaved = False, True
        if self._signal:
            raise Stopped(128 + self._signal)

    @contextmanager
    def kept(self, *, removing: bool = True) -> Iterator[Checkpoints]:
        """Around the job, up to the saving of its result. If that succeeds, the file is removed."""
        remove_drafts(self.file)
        try:
            with self.heeding_signals():
                yield self
        except Stopped:
            tell(["Stopped. The same command goes on from here."])
            raise
        if removing:
            self.file.unlink(missing_ok=True)

    @contextmanager
    def heeding_signals(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if signal.getsignal(number) != signal.SIG_IGN:  # as Ctrl-C is, for a script's background job
                        stack.callback(signal.signal, number, signal.signal(number, self._hear))
            try:
                yield
            except Stopped, OSError:
                self._training = True  # so that another signal waits for the writing
                if self._unsaved:
                    self._write(self._states)
                raise

    def _hear(self, number: int, _: object) -> None:
        insistent = self._signal == number == signal.SIGINT
        self._signal = self._signal or number
        if insistent or not self._training:
            raise Stopped(128 + number)

    def _read(self) -> dict[str, dict[str, Any]]:
        if not self.file.exists():
            return {}
        try:
            with safe_open(self.file, "pt") as stored:
                if stored.metadata()["fingerprint"] != self.fingerprint:
                    tell(["The last checkpoint is of other data, settings or code, so training starts afresh."])
                    return {}
                states: dict[str, dict[str, Any]] = json.loads(
                    stored.metadata()["states"],
                    object_hook=lambda entry: (
                        stored.get_tensor(entry["tensor"]).clone() if "tensor" in entry else entry
                    ),
                )
        except SafetensorError, KeyError, TypeError, ValueError:
            tell(["The last checkpoint is damaged, so training starts afresh."])
            return {}
        tell(["Going on from the last checkpoint."])
        return states

    def _write(self, states: dict[str, dict[str, Any]]) -> None:
        if self._team.rank == 0:
            self._store(states)
        self._unsaved, self._saved_at = False, time.monotonic()

    def _store(self, states: dict[str, dict[str, Any]]) -> None:
        tensors: dict[str, Tensor] = {}

        def set_aside(tensor: Tensor) -> dict[str, str]:
            tensors[name := str(len(tensors))] = tensor.detach().cpu().contiguous()
            return {"tensor": name}

        header = {"fingerprint": self.fingerprint, "states": json.dumps(states, default=set_aside)}
        try:
            with replacing_file(self.file) as draft, draft.open("wb") as stream:
                stream.write(save(tensors, header))
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            tell([f"No checkpoint could be written, and the last one stays. ({error})"])


def _interval() -> float:
    try:
        return float(os.environ.get(SECONDS_VARIABLE) or DEFAULT_SECONDS)
    except ValueError:
        raise UserError(f"{SECONDS_VARIABLE} must be a number of seconds. Correct it, or unset it.") from None
