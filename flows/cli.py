"""The `ulmfit` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from flows.presets import Preset
from ulmfit.errors import UserError, exit_on_user_error
from ulmfit.pretrained import Size

app = typer.Typer(
    help="ULMFiT as one reproducible DAG: pretrain a language model, fine-tune it, and turn it into a classifier.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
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
    size: Annotated[Size | None, typer.Option(help="By default base with a GPU, and small without.")] = None,
    start: Annotated[
        Path | None,
        typer.Option(
            "--from", help="A language model to start from, such as another workspace's pretrained/, or small or base."
        ),
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Changes a setting. May be repeated.")
    ] = None,
) -> None:
    """Make a workspace: the DAG and its settings, ready for `dvc repro`."""
    from flows.plan import Request
    from flows.workspace import create_workspace

    names = None if targets is None else targets.replace(",", " ").split()
    request = Request(
        preset=preset,
        targets=names,
        mirror=mirror,
        corpus=corpus,
        size=size,
        start=start,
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


@app.command()
def run(
    stages: Annotated[
        list[str] | None, typer.Argument(metavar="[STAGE]...", help="These and what they need. By default, all.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Stages at once. By default, as many as the cores allow.")
    ] = None,
) -> None:
    """Run this workspace's DAG as a Prefect flow, with independent stages in parallel."""
    from flows.run import run_workspace

    run_workspace(stages or [], jobs)


@app.command()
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
    with exit_on_user_error():
        app()
