"""Keeps a step's freed memory for the next. glibc would return it, and faulting it in again takes a fifth of a step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # mallopt's
KEEPING = {MMAP_MAX: 0, TRIM_THRESHOLD: 2**31 - 1}
USUAL = {MMAP_MAX: 65_536, TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25}  # where glibc's own adjusting ends up
MOST_SPARE_BYTES = 2**30

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_depth = 0


@contextmanager
def reusing_memory(*, then_returning: bool = False) -> Iterator[None]:
    """With another C library, it does nothing. `then_returning` gives the system all that is free at the end."""
    global _depth
    _depth += 1
    _adjust(KEEPING)
    try:
        yield
    finally:
        if not (_depth := _depth - 1):
            _adjust(USUAL)
            if _libc and then_returning:
                _libc.malloc_trim(0)


class Sweeper:
    """Batches of ever new sizes scatter free blocks over the heap, until it holds several times what a step needs."""

    def __init__(self) -> None:
        self._process, self._needed, self._swept = psutil.Process(), 0, True

    def after_step(self) -> None:
        """Gives the free memory back, once the process holds much more than any step on a swept heap took."""
        held = self._process.memory_info().rss
        if self._swept:
            self._needed = max(self._needed, held)
        self._swept = held > self._needed + MOST_SPARE_BYTES
        if _libc and self._swept:
            _libc.malloc_trim(0)


def _adjust(settings: dict[int, int]) -> None:
    if _libc:
        for setting, value in settings.items():
            _libc.mallopt(setting, value)
