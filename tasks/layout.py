"""Where things lie in a workspace. Stages run in its root. `dvc.yaml` declares the same paths."""

import os
from contextlib import suppress
from pathlib import Path

import tasks
import ulmfit
from ulmfit.files import code_hash

PARAMS = Path("params.yaml")
LOCK_FILE = Path("dvc.lock")
WORK = Path("work")
CORPUS = WORK / "corpus"
CORPUS_TOKENS = WORK / "corpus_tokens"
PREPARED = WORK / "prepared"
ENCODED = WORK / "encoded"
CHECKPOINTS = WORK / "checkpoints"
SPENT = ".spent"  # ends the name of a checkpoint whose stage has succeeded
OUTBOX = WORK / "outbox"
TRIALS = WORK / "trials"
PRETRAINED = Path("pretrained")
LANGUAGE_MODELS = Path("language_models")
MODELS = Path("models")
PREDICTIONS = Path("predictions")
METRICS = Path("metrics")
PLOTS = Path("plots")
REPORTS = Path("reports")
RESULTS = Path("results")
MLFLOW_DATABASE = Path("mlflow.db")
MLFLOW_ARTIFACTS = Path("mlartifacts")

OUTPUT_FOLDERS = [
    WORK,
    PRETRAINED,
    LANGUAGE_MODELS,
    MODELS,
    PREDICTIONS,
    METRICS,
    PLOTS,
    REPORTS,
    RESULTS,
    MLFLOW_ARTIFACTS,
]
CODE = {package.__name__: Path(package.__path__[0]).resolve() for package in (ulmfit, tasks)}


def link_code(root: Path) -> None:
    """Stages depend on the installed code through links, so that an upgrade reruns the stages that it affects."""
    for name, installed in CODE.items():
        link = root / name
        if link.is_symlink() and link.resolve() != installed:
            link.unlink()
        if not os.path.lexists(link):
            link.symlink_to(installed, target_is_directory=True)


def code_version() -> str:
    """Machines that work together compare it. One with other code would compute something else."""
    return code_hash(*CODE.values())


def remove_spent_checkpoints() -> None:
    """Those whose stage DVC has recorded since."""
    for file in CHECKPOINTS.glob(f"*{SPENT}"):
        with suppress(FileNotFoundError):
            if file.stat().st_mtime_ns < LOCK_FILE.stat().st_mtime_ns:
                file.unlink()


def home() -> Path:
    """The workspace. A trial, or `dvc exp run --temp`, works in a copy inside it, which is then deleted."""
    root, here = Path(os.environ.get("DVC_ROOT", ".")).resolve(), Path.cwd()
    return root if any(here.is_relative_to((root / copies).resolve()) for copies in (TRIALS, ".dvc")) else here
