"""A trial's scratch workspace. It shares a cache with others, so DVC restores each stage that has run before."""

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvc.config import Config
from ruamel.yaml import YAML

from tasks.check import mark_checked
from tasks.layout import PARAMS, WORK, link_code


@dataclass(frozen=True, repr=False)  # a remote's settings may hold a password
class Template:
    """What all scratch workspaces of a study have."""

    files: dict[str, bytes]
    config: dict[str, Any]  # DVC's

    @classmethod
    def of_workspace(cls, config: dict[str, Any]) -> Template:
        return cls(
            {name: Path(name).read_bytes() for name in ("dvc.yaml", ".dvcignore") if Path(name).exists()}, config
        )

    def create(self, folder: Path) -> None:
        (folder / WORK).mkdir(parents=True)
        link_code(folder)
        for name, contents in self.files.items():
            (folder / name).write_bytes(contents)
        (folder / ".dvc").mkdir()
        with Config.init(str(folder / ".dvc")).edit() as config:
            config.update(copy.deepcopy(self.config))
            # DVC's index of a workspace would otherwise stay behind, in a folder of the system's.
            index = str(folder.resolve() / ".dvc/index")
            config["core"] |= {"no_scm": True, "analytics": False, "check_update": False, "site_cache_dir": index}


def write_params(folder: Path, written: dict[str, Any]) -> None:
    """For settings that have been checked."""
    YAML().dump(written, folder / PARAMS)
    mark_checked(folder)


def with_inputs(written: dict[str, Any], place: Callable[[str], str]) -> dict[str, Any]:
    """The settings, with each input's path replaced by what `place` gives for it."""
    written = copy.deepcopy(written)
    sources = [(target["source"], "path") for target in written["targets"].values()]
    inputs = [(written, "start"), (written["corpus"], "path"), *sources]
    # One input may lie inside another, which must then be placed first.
    for section, key in sorted(inputs, key=lambda entry: len(Path(entry[0][entry[1]]).parts)):
        section[key] = place(section[key])
    return written


def linked_into(folder: Path, path: str) -> str:
    """An input keeps its name where it can, because DVC knows an earlier run by its inputs' names too."""
    given = Path(path)
    if ".." in given.parts:
        return given.resolve().as_posix()
    if not os.path.lexists(folder / given):
        (folder / given).parent.mkdir(parents=True, exist_ok=True)
        (folder / given).symlink_to(given.resolve())
    return path
