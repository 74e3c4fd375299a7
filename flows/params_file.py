"""Writes `params.yaml` with each setting's meaning beside it, and applies `--set` to its contents."""

import copy
import dataclasses
import io
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from flows.assignments import parsed
from tasks.data.source import Source
from tasks.params import Params
from ulmfit.errors import UserError, suggestion
from ulmfit.settings import described_fields, nested

HEADER = """\
# All settings of the DAG in dvc.yaml. Edit them, then run `dvc repro` or `ulmfit run`.
# A target's source lists only what differs from the defaults: see docs/data.md in ulmfit's repository.

"""
COMMENT_COLUMN = 32


def render(params: Params) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 200
    yaml.dump(_commented(params), text)
    return HEADER + text.getvalue()


def plain(settings: Any) -> Any:
    """As `params.yaml` would hold them."""
    if dataclasses.is_dataclass(settings):
        values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
        if isinstance(settings, Source):
            values = {
                name: value for name, value in values.items() if name == "path" or value != getattr(Source(), name)
            }
        return plain(values)
    if isinstance(settings, dict):
        return {name: plain(value) for name, value in settings.items()}
    return list(settings) if isinstance(settings, tuple) else settings


def apply_assignments(written: dict[str, Any], assignments: Iterable[str]) -> None:
    """Each is `section.key=VALUE`, in YAML. A mapping is merged in, but `targets=` replaces all targets."""
    for assignment in assignments:
        key, given = parsed(assignment)
        value = nested(key, given)
        if key == "targets":
            written["targets"] = {}
        elif isinstance(value.get("targets"), dict):
            _require_known_targets(value["targets"], written["targets"])
        merge(written, value)


def _require_known_targets(changes: dict[str, Any], targets: dict[str, Any]) -> None:
    for name, change in changes.items():
        if name not in targets and not (isinstance(change, dict) and "source" in change):
            raise UserError(
                f"There is no target {name!r}, and a new one needs its source first. {suggestion(name, targets)}"
            )


def merge(section: dict[str, Any], changes: dict[str, Any]) -> None:
    """An equal value is left as it is written, since DVC would take 1 for a change from 1.0."""
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(section.get(name), dict):
            merge(section[name], value)
        elif name not in section or section[name] != value:
            section[name] = copy.deepcopy(value)


def _commented(settings: Any) -> CommentedMap:
    section = CommentedMap()
    for name, (_, about) in described_fields(type(settings)).items():
        value = getattr(settings, name)
        section[name] = _commented(value) if dataclasses.is_dataclass(value) else _with_inline_lists(plain(value))
        section.yaml_add_eol_comment(about.meaning, name, column=COMMENT_COLUMN)
    return section


def _with_inline_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap({name: _with_inline_lists(item) for name, item in value.items()})
    if isinstance(value, list):
        value = CommentedSeq(value)
        value.fa.set_flow_style()
    return value
