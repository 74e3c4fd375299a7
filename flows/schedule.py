"""`ulmfit schedule`: serves the workspace's flow, on a cron schedule."""

import hashlib
import os
import socket
import zoneinfo
from pathlib import Path
from typing import Any

from prefect import serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType
from tzlocal import get_localzone_name

from flows.orchestration import alone
from flows.prefect_server import prefect_server
from flows.run import reproduce
from flows.run_page import workspace_name
from tasks.orphans import as_master
from tasks.params import parse_params
from tasks.stage import read_params
from ulmfit.errors import UserError, tell


def serve_schedule(cron: str, timezone: str | None, jobs: int | None, port: int) -> None:
    schedule = cron_schedule(cron, timezone or get_localzone_name())
    parse_params(read_params())
    # Workspaces of one name must not take each other's runs.
    place = hashlib.sha256(f"{socket.gethostname()} {Path.cwd()}".encode()).hexdigest()[:6]
    with alone("schedule"), prefect_server(port) as address:
        os.environ.update(as_master(), PYTHONSAFEPATH="1")
        # The flow cancels itself while another works. Prefect's own limit would stay taken after a crash, for good.
        deployment: Any = reproduce.to_deployment(
            name := f"{workspace_name()}-{place}",
            schedules=[schedule],
            parameters={"jobs": jobs},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        tell([f"Serving ulmfit/{name} at {cron!r}, {schedule.timezone} time. Ctrl-C stops it. The runs: {address}"])
        serve(deployment, print_starting_message=False, prefetch_seconds=0)  # or a run would start early


def cron_schedule(cron: str, timezone: str) -> CronSchedule:
    if timezone not in zoneinfo.available_timezones():
        raise UserError(f"There is no time zone {timezone!r}. Give --timezone a name such as Europe/Paris or UTC.")
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise UserError(
            f'{cron!r} is not a cron schedule. Give minute, hour, day, month and weekday in quotes: "0 3 * * *".'
        ) from None
