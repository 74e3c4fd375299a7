"""Reads and runs the DAG through DVC. These calls are not a documented API, so they all stand here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.dvcfile import Lockfile
from dvc.exceptions import DvcException, FileTransferError
from dvc.parsing import DataResolver
from dvc.repo import Repo
from dvc.utils.serialize import load_yaml

from tasks.credentials import redacted
from tasks.layout import LOCK_FILE, WORK
from ulmfit.errors import PassingError, UserError, suggestion, tell
from ulmfit.files import read_json


def stage_definition(name: str) -> dict[str, Any]:
    """A stage's entry in `dvc.yaml`, filled in. It does not read `dvc.lock`, which another stage may be writing."""
    with _repository() as repo:
        definition: dict[str, Any] = DataResolver(repo, repo.root_dir, load_yaml("dvc.yaml")).resolve_one(name)[name]
    return definition


def upstream_stages() -> dict[str, set[str]]:
    """Each stage, and those whose outputs it reads."""
    with _repository() as repo:
        graph = repo.index.graph
        return {stage.addressing: {other.addressing for other in graph.successors(stage)} for stage in graph}


def needed_stages(upstream: dict[str, set[str]], wanted: Sequence[str]) -> dict[str, set[str]]:
    """The part of the graph that leads to `wanted`. A name without `@` stands for all stages of that kind."""
    pending = [] if wanted else list(upstream)
    for name in wanted:
        matching = [stage for stage in upstream if name in (stage, stage.partition("@")[0])]
        if not matching:
            raise UserError(f"There is no stage {name!r}. {suggestion(name, upstream)}")
        pending += matching
    needed: dict[str, set[str]] = {}
    while pending:
        stage = pending.pop()
        needed[stage] = upstream[stage]
        pending += upstream[stage] - needed.keys()
    return needed


def changed_stages() -> set[str]:
    with _repository() as repo:
        return set(repo.status())


def reproduce_stage(name: str, *, through_remote: bool) -> None:
    """As `dvc repro --single-item` does, and then perhaps with `--pull` and `dvc push`. It is not safe in threads."""
    with _repository() as repo:
        repo.reproduce(name, single_item=True, pull=through_remote)
        if through_remote:
            repo.push(name)
            repo.stage_cache.push(None)  # last, so that no one finds the run before its files


def upload(root: Path, folder: Path) -> None:
    """As `dvc add` and `dvc push` do, in the workspace at `root`."""
    with _repository(root) as repo:
        repo.add(str(root / folder))
        repo.push()


def download(pointer: Path) -> None:
    with _repository() as repo:
        repo.pull(str(pointer))


def remote_settings() -> dict[str, Any]:
    """With which another workspace shares this one's default remote."""
    with _repository() as repo:
        name = repo.config["core"].get("remote", "").lower()
        if name not in repo.config["remote"]:
            raise UserError("This workspace has no DVC remote. Name one: `dvc remote add --default storage URL`.")
        return {"core": {"remote": name}, "remote": {name: dict(repo.config["remote"][name])}}


def mend_records() -> None:
    """DVC rewrites two files in place, so a kill or a full disk can cut them short. It then refuses to work.

    Without `dvc.lock`, each stage is found in the run cache.
    """
    with _repository() as repo:
        readers: dict[Path, Any] = {
            Path(".dvc/tmp/rwlock"): read_json,
            LOCK_FILE: lambda file: Lockfile(repo, str(file)).load(),
        }
        for file in filter(Path.exists, readers):
            try:
                readers[file](file)
            except ValueError, DvcException:
                file.replace(WORK / f"damaged-{file.name}")
                tell([f"{file} was damaged, and is made anew."])


def cache_settings() -> dict[str, Any]:
    """With which another workspace shares this one's cache, and so its record of runs."""
    with _repository() as repo:
        return dict(repo.config["cache"]) | {"dir": repo.cache.local_cache_dir}


@contextmanager
def _repository(root: Path = Path()) -> Iterator[Any]:
    try:
        with Repo(str(root.resolve())) as repo:
            yield repo
    except DvcException as error:
        causes = [error, *filter(None, [error.__cause__])]
        kind = PassingError if any(isinstance(cause, FileTransferError) for cause in causes) else UserError
        raise kind(f"DVC says: {redacted(': '.join(map(str, causes)))}") from error
