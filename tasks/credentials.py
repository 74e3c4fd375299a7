"""Keeps the passwords in servers' addresses out of logs, params and reports."""

import os
import re
from urllib.parse import unquote

# A password may hold a slash, unless it could be a port before a path.
LOGIN = re.compile(r"(?<=://)([^/\s:]*)(?::((?!\d+/)[^\s@]*(?:@[^\s@/]*)*))?@")
QUERY = re.compile(r"(://[^\s?]+)\?[^\s'\"]+")  # a signed address has its secret there


def separate_logins() -> None:
    """Moves each login to the variables that its client also reads. No message of a library's can then repeat it."""
    if login := _taken_login("MLFLOW_TRACKING_URI"):
        os.environ["MLFLOW_TRACKING_USERNAME"], os.environ["MLFLOW_TRACKING_PASSWORD"] = login
    if login := _taken_login("PREFECT_API_URL"):
        os.environ["PREFECT_API_AUTH_STRING"] = ":".join(login)


def redacted(text: str) -> str:
    return QUERY.sub(r"\1", LOGIN.sub("", text))


def _taken_login(variable: str) -> tuple[str, str] | None:
    address = os.environ.get(variable, "")
    if not (address.startswith("http") and (login := LOGIN.search(address)) and login[2]):
        return None  # without a password, the variables would not be sent
    os.environ[variable] = address.replace(login[0], "", 1)
    return unquote(login[1]), unquote(login[2])
