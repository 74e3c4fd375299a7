"""Drives real workspaces as a user does: through the `ulmfit` and `dvc` commands."""

import hashlib
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from ruamel.yaml import YAML

from tests import tiny

CHECKOUT = Path(__file__).parents[2]


def environment(**extra):
    return os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])} | extra


def command(folder, *words, fails=False, **variables):
    """Returns all that it printed."""
    words = [str(word) for word in words]
    done = subprocess.run(
        words, cwd=folder, env=environment(**variables), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert bool(done.returncode) == fails, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def init(folder, *options, settings=(), **variables):
    assignments = [
        word for setting in ["hardware.threads=1", "hardware.device=cpu", *settings] for word in ("--set", setting)
    ]
    command(folder.parent, "ulmfit", "init", folder, *options, *assignments, **variables)
    return folder


def repro(folder, *options, **variables):
    """Returns the stages that ran, in order."""
    return re.findall(r"Running stage '(.*)':", command(folder, "dvc", "repro", *options, **variables))


def edit_params(folder, change):
    params = YAML().load(folder / "params.yaml")
    change(params)
    YAML().dump(params, folder / "params.yaml")


def write_rows(file, count, seed=0):
    tiny.table(count, seed).to_csv(file, index=False)


def hashes(folder, *outputs):
    files = [file for output in outputs for file in (folder / output).rglob("*") if file.is_file()]
    assert files
    return {file.relative_to(folder): hashlib.sha256(file.read_bytes()).digest() for file in files}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def once_listening(request, server):
    """The answer of a server that is still starting."""
    for _ in range(240):
        try:
            with urllib.request.urlopen(request) as answer:
                return answer.read()
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read()) from error
        except urllib.error.URLError:
            assert server.poll() is None, "the server ended"
            time.sleep(0.5)
    raise AssertionError("the server did not start")
