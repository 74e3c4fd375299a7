"""A trial's scratch workspace. It shares the real one's cache, so DVC restores each stage that has run before."""

import copy
import os
import shutil
from pathlib import Path
from typing import Any

from dvc.config import Config
from ruamel.yaml import YAML

from tasks.check import mark_checked
from tasks.layout import PARAMS, WORK, link_code


def create_scratch(folder: Path, written: dict[str, Any], cache: dict[str, Any]) -> None:
    """For settings that have been checked."""
    (folder / WORK).mkdir(parents=True)
    link_code(folder)
    written = copy.deepcopy(written)
    sources = [(target["source"], "path") for target in written["targets"].values()]
    inputs = [(written, "start"), (written["corpus"], "path"), *sources]
    # One input may lie inside another, which must then be linked first.
    for section, key in sorted(inputs, key=lambda entry: len(Path(entry[0][entry[1]]).parts)):
        section[key] = _reachable(section[key], folder)
    YAML().dump(written, folder / PARAMS)
    shutil.copyfile("dvc.yaml", folder / "dvc.yaml")
    if Path(".dvcignore").exists():
        shutil.copyfile(".dvcignore", folder / ".dvcignore")
    (folder / ".dvc").mkdir()
    with Config.init(str(folder / ".dvc")).edit() as config:
        # DVC's index of a workspace would otherwise stay behind, in a folder of the system's.
        index = str(folder.resolve() / ".dvc/index")
        config["core"] = {"no_scm": True, "analytics": False, "check_update": False, "site_cache_dir": index}
        config["cache"] = cache
    mark_checked(folder)


def _reachable(path: str, folder: Path) -> str:
    """An input keeps its name where it can, because DVC knows an earlier run by its inputs' names too."""
    given = Path(path)
    if ".." in given.parts:
        return given.resolve().as_posix()
    if not os.path.lexists(folder / given):
        (folder / given).parent.mkdir(parents=True, exist_ok=True)
        (folder / given).symlink_to(given.resolve())
    return path
