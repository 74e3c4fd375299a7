"""Servers and other processes that run beside a test, and ways to stop them."""

import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from tasks.orphans import is_alive
from tests.pipeline.workspaces import environment, once_listening


def until(condition, seconds=240):
    """Returns the first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.3)
    return value


@contextmanager
def running(folder, *words, log="log.txt", **variables):
    """Whatever is left of it and its children is killed at the end."""
    with (folder / log).open("a") as output:
        process = psutil.Popen(
            list(map(str, words)), cwd=folder, env=environment(**variables), stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def mlflow_server(folder, port):
    folder.mkdir(exist_ok=True)
    words = ["mlflow", "server", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///server.db"]
    with running(folder, *words, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as server:
        once_listening(f"http://127.0.0.1:{port}/health", server)
        yield f"http://127.0.0.1:{port}"


def listening_hosts(process):
    """Of it and of all below it."""
    hosts = set()
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            hosts |= {open.laddr.ip for open in each.net_connections("tcp") if open.status == "LISTEN"}
    return hosts


def assert_ended(processes):
    until(lambda: not any(map(is_alive, processes)), 90)


def interrupt(folder, words, stop, after="validation_", **variables):
    """Calls `stop` with the process and those below it, once it trains. Returns its output once all have ended."""
    options = {"env": environment(**variables), "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores Ctrl-C
    with subprocess.Popen(list(map(str, words)), cwd=folder, **options) as process:
        printed = ""
        while after not in printed:
            printed += process.stdout.readline() or pytest.fail(printed)
        top = psutil.Process(process.pid)
        stop(top, top.children(recursive=True))
        return printed + process.communicate(timeout=60)[0]  # the pipe closes with the last process that holds it
