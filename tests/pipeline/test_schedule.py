"""Scheduled runs, through a real Prefect server."""

import json
import os
import re
import sys

import pytest
import urllib3
from mlflow import MlflowClient

from flows.schedule import cron_schedule
from tests.pipeline.processes import assert_ended, listening_hosts, running, until
from tests.pipeline.workspaces import command, edit_params, free_port, init, once_listening, write_rows
from ulmfit.errors import UserError

NOTE_VERSION = "import os; print(os.environ['ULMFIT_TARGET'], os.environ['ULMFIT_VERSION'], file=open('told', 'a'))"
PROMPT = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_start):
    folder = tmp_path_factory.mktemp("schedule") / "Night shift"
    folder.mkdir()
    write_rows(folder / "rows.csv", 24)
    hook = json.dumps(f'{sys.executable} -c "{NOTE_VERSION}"')
    settings = [
        "directions=[forward]",
        "finetune_classifier={epochs: 6, learning_rate: 0.01, ngrams: false}",
        f"promotion.command={hook}",
    ]
    return init(folder, "--data", folder / "rows.csv", "--from", tiny_start, settings=settings)


def asked(port, path, **body):
    # The server answers 503 while its database is locked, and expects to be asked again.
    patience = urllib3.Retry(6, allowed_methods=None, status_forcelist=[503], backoff_factor=0.5)
    answer = urllib3.request("POST", f"http://127.0.0.1:{port}/api/{path}", json=body, retries=patience, timeout=120)
    assert 200 <= answer.status < 300, answer.data
    return answer.json()


def page_with(port, words):
    def find():
        pages = asked(port, "artifacts/filter", artifacts={"key": {"any_": ["ulmfit-night-shift"]}})
        return next((page["data"] for page in pages if words in page["data"]), None)

    return until(find)


def ran(page):
    return set(re.findall(r"\| (\S+) +\| ran", page))


def test_a_schedule_retrains_as_the_file_grows_promotes_a_better_model_and_refuses_a_worse(folder):
    port, words = free_port(), ["ulmfit", "schedule", "--cron", "* * * * * */15", "--timezone", "Asia/Tokyo", "--port"]

    def champion():
        return MlflowClient(f"sqlite:///{folder}/mlflow.db").get_registered_model("rows").aliases["champion"]

    with running(folder, *words, port, log="crash.txt", **PROMPT) as scheduler:
        until(lambda: "Running stage 'tokenize'" in (folder / "crash.txt").read_text())
        orphans = scheduler.children(recursive=True)
        scheduler.kill()

    with running(folder, *words, port := free_port(), **PROMPT) as scheduler:
        once_listening(f"http://127.0.0.1:{port}/api/health", scheduler)
        assert "evaluate@rows" in ran(page_with(port, "version 1 is registered, and is the champion"))
        assert ran(page_with(port, "version 1 was registered before")) == set()
        assert "Another `ulmfit schedule`" in command(folder, *words, free_port(), fails=True)

        write_rows(folder / "export.tmp", 1000)
        os.replace(folder / "export.tmp", folder / "rows.csv")  # noqa: PTH105
        page = page_with(port, "version 2 is registered, and is the champion")
        ours, theirs = map(float, re.findall(r"\d\.\d{4}", page))
        assert ours > theirs
        assert {"prepare@rows", "finetune_lm@rows-forward"} < ran(page)
        assert ran(page).isdisjoint(["check", "tokenize", "pretrain@forward"])
        assert "(http://127.0.0.1:5000/#/models/rows/versions/2)" in page
        assert "accuracy" in page.partition("## Scores")[2]

        edit_params(folder, lambda params: params["finetune_classifier"].update(epochs=0))
        page = page_with(port, "version 3 is registered, but is not the champion")
        assert "finetune_lm@rows-forward" not in ran(page)
        assert int(champion()) == 2
        assert (folder / "told").read_text() == "rows 1\nrows 2\n"

        runs = [run for run in asked(port, "flow_runs/filter", sort="START_TIME_ASC") if run["auto_scheduled"]]
        done = [run for run in runs if run["state_type"] == "COMPLETED"]
        assert len(done) >= 3
        assert all(earlier["end_time"] < later["start_time"] for earlier, later in zip(done, done[1:], strict=False))  # noqa: RUF007
        assert "CANCELLED" in {run["state_type"] for run in runs}  # those that fell due during training
        assert listening_hosts(scheduler) == {"127.0.0.1"}
        foreign = urllib3.request(
            "GET", f"http://127.0.0.1:{port}/api/health", headers={"Origin": "http://127.0.0.1:1"}
        )
        assert foreign.status == 200
        assert "access-control-allow-origin" not in foreign.headers

        below = scheduler.children(recursive=True)
        scheduler.terminate()
        assert scheduler.wait(90) == 0
        assert_ended([*orphans, *below])
    assert "Traceback" not in (folder / "log.txt").read_text()


def test_the_shipped_deployment_runs_in_a_work_pool_and_a_schedule_leaves_the_users_server(folder, tmp_path):
    port = free_port()
    server = {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api", "PREFECT_HOME": str(tmp_path)}
    assert "cannot be used" in command(folder, "ulmfit", "run", fails=True, **server)
    with running(tmp_path, "prefect", "server", "start", "--port", port, "--no-ui", **server) as process:
        once_listening(f"http://127.0.0.1:{port}/api/health", process)
        command(folder, "prefect", "work-pool", "create", "ulmfit", "--type", "process", **server)
        command(folder, "prefect", "--no-prompt", "deploy", "--name", "nightly", **server)
        (deployment,) = asked(port, "deployments/filter")
        asked(port, f"deployments/{deployment['id']}/create_flow_run")
        command(tmp_path, "prefect", "worker", "start", "--pool", "ulmfit", "--run-once", **server)
        assert "rows: version" in page_with(port, "## Promotion")

        with running(folder, "ulmfit", "schedule", "--cron", "0 3 * * *", **server) as scheduler:
            until(
                lambda: any(
                    one["status"] == "READY" and one["name"].startswith("night-shift")
                    for one in asked(port, "deployments/filter")
                )
            )
            scheduler.terminate()
            assert scheduler.wait(90) == 0
        assert {one["name"][:7]: one["paused"] for one in asked(port, "deployments/filter")} == {
            "nightly": False,
            "night-s": True,
        }


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [("nightly", "UTC", "not a cron"), ("0 25 * * *", "UTC", "not a cron"), ("0 3 * * *", "Paris", "no time zone")],
)
def test_a_bad_schedule_is_refused(cron, zone, message):
    with pytest.raises(UserError, match=message):
        cron_schedule(cron, zone)
