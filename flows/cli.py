"""The `ulmfit` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from flows import options
from flows.model_commands import commands
from flows.presets import Preset
from ulmfit.errors import UserError, exit_on_user_error
from ulmfit.startup import spare_collections

app = typer.Typer(
    help="Text classifiers by ULMFiT: from your own file in one command, or as a reproducible DAG in a workspace.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(commands)
WORKSPACES = "Workspaces"
Jobs = Annotated[int | None, typer.Option(min=1, help="At once. By default, as many as the cores or the GPUs allow.")]


@app.command(rich_help_panel=WORKSPACES)
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The new workspace.")],
    preset: Annotated[Preset | None, typer.Option(help="By default demo, or benchmarks once data is named.")] = None,
    targets: Annotated[
        str | None, typer.Option(help="Names with commas between. `paper` and `glue` stand for their sets.")
    ] = None,
    mirror: Annotated[
        Path | None, typer.Option(help="A local copy of the data sets, instead of the Hugging Face hub.")
    ] = None,
    corpus: Annotated[Path | None, typer.Option(help="A file or folder of your own text to pretrain on.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--data", metavar="FILE", help="Your own labelled data, as `train` takes it.", rich_help_panel=options.DATA
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Its target's name. By default, from the file's.", rich_help_panel=options.DATA)
    ] = None,
    text: options.Text = None,
    join: options.Join = False,
    label: options.Label = None,
    task: options.Task = None,
    separator: options.Separator = "",
    test: options.Test = None,
    unlabeled: options.Unlabeled = None,
    sheet: options.Sheet = "",
    encoding: options.Encoding = "",
    size: options.Size = None,
    start: options.Start = None,
    device: options.Device = "auto",
    assignments: options.Assignments = None,
) -> None:
    """Make a workspace: the DAG and its settings, ready for `dvc repro`."""
    from flows.plan import Request
    from flows.workspace import create_workspace

    data_options = (text, join, label, task, separator, test, unlabeled, sheet, encoding)
    if not file and (name or any(data_options)):
        raise UserError("--name, --text, --label and their like describe your own data. Give its file with --data.")
    names = None if targets is None else targets.replace(",", " ").split()
    request = Request(
        preset=preset,
        targets=names,
        mirror=mirror,
        corpus=corpus,
        size=size,
        start=start,
        data=options.users_data(file, *data_options) if file else None,
        name=name,
        device=device,
        assignments=assignments or (),
    )
    params = create_workspace(folder, request)
    print(
        f"Made {folder}. Directions: {', '.join(params.directions)}. Targets: {', '.join(params.targets) or 'none'}.",
        "Run `dvc repro` or `ulmfit run` there.",
        sep="\n",
        file=sys.stderr,
    )


@app.command(rich_help_panel=WORKSPACES)
def run(
    stages: Annotated[
        list[str] | None, typer.Argument(metavar="[STAGE]...", help="These and what they need. By default, all.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run this workspace's DAG as a Prefect flow, with independent stages in parallel."""
    from flows.run import run_workspace

    run_workspace(stages or [], jobs)


@app.command(rich_help_panel=WORKSPACES)
def schedule(
    cron: Annotated[str, typer.Option(help='Minute, hour, day, month and weekday, such as "0 3 * * *".')],
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris. By default, this machine's.")] = None,
    jobs: Jobs = None,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="Of the Prefect server that starts if PREFECT_API_URL is unset.")
    ] = 4200,
) -> None:
    """Run this workspace's flow on a schedule, until it is stopped."""
    from flows.schedule import serve_schedule

    serve_schedule(cron, timezone, jobs, port)


@app.command(rich_help_panel=WORKSPACES)
def join(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="A workspace's distributed.address.")],
) -> None:
    """Lend this machine to another's language-model stages, until it is stopped."""
    from tasks.distributed.joining import join

    join(address)


@app.command(rich_help_panel=WORKSPACES)
def ablate(
    study: Annotated[
        str,
        typer.Argument(
            metavar="STUDY",
            help="pretraining, lm-quality, lm-finetuning, classifier, few-shot, tricks, or a YAML file of your own.",
        ),
    ],
    target: Annotated[str, typer.Option(metavar="NAME", help="One of this workspace's targets.")],
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each variant.")] = 3,
    jobs: Jobs = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Of a Dask scheduler, whose workers do the runs.")
    ] = None,
    assignments: options.Assignments = None,
) -> None:
    """Run a study's variants of this workspace's settings, and compare them here and in MLflow."""
    from flows.ablation.flow import run_study

    run_study(study, target, seeds, jobs, cluster, assignments or ())


@app.command(rich_help_panel=WORKSPACES)
def promote(
    target: Annotated[
        str | None, typer.Argument(metavar="[TARGET]", help="Makes its latest model the champion, whatever its score.")
    ] = None,
    version: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="An earlier version, instead of the latest.")
    ] = None,
) -> None:
    """Register this workspace's classifiers in MLflow, and choose each target's champion."""
    from flows.promotion import promote
    from tasks.params import parse_params
    from tasks.stage import read_params

    promote(parse_params(read_params()), target, version)


@app.command(rich_help_panel=WORKSPACES)
def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000) -> None:
    """Open this workspace's runs in MLflow's web interface."""
    from tasks.layout import MLFLOW_DATABASE
    from tasks.mlflow_store import follow_move, tracking_uri

    if tracking_uri().startswith("http"):
        raise UserError("The runs are on the server that MLFLOW_TRACKING_URI names. Open that address in a browser.")
    if MLFLOW_DATABASE.exists():
        follow_move()
    elif "MLFLOW_TRACKING_URI" not in os.environ:
        raise UserError(f"There is no {MLFLOW_DATABASE} here. Go to a workspace, and run `dvc repro` first.")
    page = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
    print(f"MLflow is starting. Ctrl-C stops it. Open {page}", file=sys.stderr)
    server = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--no-serve-artifacts",
    ]
    # In the environment, since a command line would show the address's password to every user of the machine.
    settings = {"MLFLOW_BACKEND_STORE_URI": tracking_uri(), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, server, os.environ | settings)


def main() -> None:
    spare_collections()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label that the console lacks letters for must not end the run
    with exit_on_user_error():
        app()
