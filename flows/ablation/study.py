"""A study: a YAML file of named changes to a workspace's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from flows.ablation.measures import MEASURES
from flows.params_file import merge
from tasks.stage import read_yaml
from ulmfit.errors import UserError, printable, suggestion
from ulmfit.settings import About, nested, override

BUILT_IN = {file.stem: file for file in sorted((Path(__file__).parent / "studies").glob("*.yaml"))}

type Changes = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Written:
    about: Annotated[str, About("a sentence or two")] = ""
    shared: Annotated[Any, About("changes for every variant")] = None
    variants: Annotated[Any, About("each variant's name, and its changes")] = None
    across: Annotated[Any, About("one setting, and the values at which every variant is run")] = None
    show: Annotated[tuple[str, ...], About("the table's columns")] = ("validation_error", "test_error", "seconds")
    paper: Annotated[Any, About("each variant's published validation error, by target")] = None


@dataclass(frozen=True, kw_only=True)
class Study:
    file: Path
    about: str
    shared: Changes
    variants: dict[str, Changes]
    axis: str = ""  # the setting that `across` names
    points: list[Any] = field(default_factory=lambda: [None])
    show: tuple[str, ...]
    paper: dict[str, dict[str, float]]

    @property
    def name(self) -> str:
        return self.file.stem


def load_study(name: str) -> Study:
    """A file, or else the built-in study of that name."""
    file = Path(name) if Path(name).is_file() else BUILT_IN.get(name)
    if file is None:
        raise UserError(f"{name} is neither a file nor a built-in study. {suggestion(name, BUILT_IN)}")
    contents = read_yaml(file)
    try:
        return _parsed(file, override(Written(), contents))
    except UserError as error:
        raise UserError(f"In the study {name}: {error}") from error


def as_changes(written: Any, path: str) -> Changes:
    """Keys may be dotted, at any depth."""
    changes: Changes = {}
    for key, value in _entries(written, path).items():
        merge(changes, nested(key, as_changes(value, f"{path}.{key}") if isinstance(value, Mapping) else value))
    return changes


def _parsed(file: Path, written: Written) -> Study:
    variants = {name: as_changes(entry, name) for name, entry in _entries(written.variants, "variants").items()}
    if not variants:
        raise UserError("It has no variants. Under `variants`, give each a name and its changes to params.yaml.")
    for measure in written.show or [""]:
        if measure not in MEASURES:
            raise UserError(f"show cannot hold {measure!r}. {suggestion(measure, MEASURES)}")
    paper = {name: _entries(entry, f"paper.{name}") for name, entry in _entries(written.paper, "paper").items()}
    for name, figures in paper.items():
        if name not in variants:
            raise UserError(f"paper names {name!r}, which is no variant. {suggestion(name, variants)}")
        if not all(isinstance(figure, int | float) for figure in figures.values()):
            raise UserError(f"paper.{name} must give a number for each target, such as {{trec: 5.69}}.")
    across: dict[str, Any] = {}
    for axis, points in _entries(written.across, "across").items():
        if across or not (isinstance(points, list) and points):
            raise UserError("across must name one setting, with a list of its values.")
        across = {"axis": axis, "points": points}
    shared = as_changes(written.shared, "shared")
    return Study(
        file=file, about=written.about, shared=shared, variants=variants, show=written.show, paper=paper, **across
    )


def _entries(written: Any, path: str) -> dict[str, Any]:
    if not isinstance(written, Mapping | None):
        raise UserError(f"{path} must hold `name: value` entries, not {written!r}.")
    entries = {printable(str(name)): value for name, value in (written or {}).items()}
    if len(entries) < len(written or {}):
        raise UserError(f"Two entries of {path} have the same name. Rename one.")
    return entries
