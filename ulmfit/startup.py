"""For our own processes, which spend much of their short lives importing."""

import atexit
import gc


def spare_collections() -> None:
    """The collector would search the libraries' many lasting objects again and again, and once more at the end."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
