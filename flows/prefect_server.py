"""The Prefect server that a command reports to: the user's, or one on 127.0.0.1 that lasts as long as the command."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from tasks.credentials import redacted
from tasks.orphans import stop_when_orphaned
from ulmfit.errors import UserError
from ulmfit.startup import spare_collections

HOST = "127.0.0.1"
SECONDS_TO_START, SECONDS_TO_STOP = 180, 20


def users_server() -> str | None:
    return get_current_settings().api.url


@contextmanager
def prefect_server(port: int = 0) -> Iterator[str]:
    """Yields its address. One of our own has schedules and an interface only if it is given a `port`."""
    if address := users_server():
        if trouble := _trouble():
            raise UserError(
                f"The Prefect server at {redacted(address)} cannot be used. Start it, or unset PREFECT_API_URL. "
                f"({redacted(str(trouble))})"
            )
        yield redacted(address).removesuffix("/api")
        return
    with _bound(port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        # Prefect would let any page in the user's browser call the server, and so choose what a schedule runs.
        variables = {"PREFECT_API_URL": f"{address}/api", "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address}
        if login := get_current_settings().api.auth_string:
            variables["PREFECT_SERVER_API_AUTH_STRING"] = login.get_secret_value()
        words = [sys.executable, "-P", "-m", __name__, str(os.getpid()), str(listener.fileno()), str(port)]
        # In a session of its own, so that it outlasts a Ctrl-C long enough to hear how the flow ended.
        server = subprocess.Popen(
            words, env=os.environ | variables, pass_fds=[listener.fileno()], start_new_session=True
        )
    settings: Any = {"api.url": f"{address}/api", "ui_url": address}
    try:
        with temporary_settings(settings):
            _await(server)
            try:
                yield address
            finally:
                APILogWorker.drain_all(SECONDS_TO_STOP)
                EventsWorker.drain_all(SECONDS_TO_STOP)
    finally:
        server.terminate()
        try:
            server.wait(SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            server.kill()


def _bound(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another with --port or, "
            f"if your Prefect server is there, set PREFECT_API_URL=http://{HOST}:{port}/api."
        ) from error


def _trouble() -> Exception | None:
    with get_client(sync_client=True) as client:
        try:
            client.read_flows(limit=1)  # unlike the health check, this needs the login
        except Exception as error:  # of HTTP, or of Prefect's own kinds
            return error
    return None


def _await(server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + SECONDS_TO_START
    while _trouble():
        if server.poll() is not None or time.monotonic() > deadline:
            raise UserError("Prefect's server did not start. `prefect server start` shows why.")
        time.sleep(0.2)


def _serve(master: int, descriptor: int, port: int) -> None:
    spare_collections()
    stop_when_orphaned([master])
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not port, final=True)
    settings = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=5)
    uvicorn.Server(settings).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
