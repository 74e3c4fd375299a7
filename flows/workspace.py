"""`ulmfit init`: a folder with the DAG, one complete `params.yaml`, and DVC set up."""

import logging
import os
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

from dvc.repo import Repo

from flows.params_file import render
from flows.plan import SOURCES, Plan, Request
from tasks.layout import CODE, MLFLOW_DATABASE, OUTPUT_FOLDERS, PARAMS, link_code
from tasks.params import Params, check_inputs
from ulmfit.errors import UserError
from ulmfit.files import write_json

# A wheel carries the checkout's YAML files and sample/ in flows/template. An editable install finds them in place.
_PACKAGED = Path(__file__).parent / "template"
TEMPLATE = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[1]

COPIED = ["dvc.yaml", "prefect.yaml"]
GENERATED = [*map(str, OUTPUT_FOLDERS), str(MLFLOW_DATABASE), "dvc_plots", *CODE]
OWNED = [*GENERATED, str(PARAMS), str(SOURCES), "sample", *COPIED, "dvc.lock", ".dvc", ".dvcignore"]


def create_workspace(folder: Path, request: Request) -> Params:
    """Leaves nothing behind if the request is refused."""
    folder = folder.resolve()
    if taken := [name for name in OWNED if os.path.lexists(folder / name)]:
        raise UserError(
            f"{folder} already has {', '.join(taken)}, which a workspace would overwrite. Choose another folder."
        )
    plan = Plan(folder, request)
    params, is_new = plan.params(), not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder} cannot be made a folder: {error.strerror}. Choose another.") from error
    try:
        link_code(folder)
        for path, hub_set in plan.pointers.items():
            write_json(folder / path, asdict(hub_set))
        for link, file in plan.links.items():
            (folder / link).parent.mkdir(parents=True, exist_ok=True)
            (folder / link).symlink_to(file)
        if plan.preset == "demo":
            shutil.copytree(TEMPLATE / "sample", folder / "sample", copy_function=shutil.copyfile)
        check_inputs(params, folder)
    except UserError:
        for name in CODE:
            (folder / name).unlink()
        for made in [folder] if is_new else [folder / SOURCES, folder / "sample"]:
            shutil.rmtree(made, ignore_errors=True)
        raise
    for name in COPIED:
        shutil.copyfile(TEMPLATE / name, folder / name)
    (folder / PARAMS).write_bytes(render(params).encode())
    _start_version_control(folder)
    return params


def _start_version_control(folder: Path) -> None:
    has_git = shutil.which("git") is not None
    if has_git and not (folder / ".git").exists():
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("".join(f"\n/{name}" for name in GENERATED) + "\n")
    logging.getLogger("dvc").setLevel(logging.WARNING)
    with Repo.init(str(folder), no_scm=not has_git) as repo, repo.config.edit() as config:
        config["core"] |= {"analytics": False, "check_update": False}
    (folder / ".dvcignore").write_text("__pycache__\n")
