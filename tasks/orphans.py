"""A stage stops when the DVC or the flow that started it is killed, since nothing would record its result."""

import os
import signal
import threading
import time
from contextlib import suppress

import psutil

FLOW_VARIABLE = "ULMFIT_FLOW_PID"
SECONDS_BETWEEN_LOOKS = 0.5


def stop_when_orphaned() -> None:
    # DVC goes through a shell, which may stay between the two. Only DVC's own children have its variable.
    masters = [psutil.Process().parent()]
    with suppress(psutil.Error):
        if masters[0].environ().get("DVC_STAGE") == os.environ["DVC_STAGE"]:
            masters.append(masters[0].parent())
    flow = int(os.environ.get(FLOW_VARIABLE, 0))

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            watched = [*masters, psutil.Process(flow)] if flow else masters
            while all(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in watched):
                time.sleep(SECONDS_BETWEEN_LOOKS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
