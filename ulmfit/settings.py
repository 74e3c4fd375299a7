"""Settings are frozen dataclasses. `override` changes them from plain data, and refuses what does not fit."""

import dataclasses
import math
import numbers
import operator
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from ulmfit.errors import UserError, suggestion

# Names become file names and parts of stage names.
NAME = re.compile(r"[a-z][a-z0-9_-]{0,63}")


@dataclasses.dataclass(frozen=True)
class About:
    """What a setting means, and the bounds on its numbers. Attach it with `Annotated`."""

    meaning: str
    at_least: float | None = None
    above: float | None = None
    below: float | None = None

    def check(self, value: Any, path: str) -> None:
        bounds = [
            ("at least", self.at_least, operator.ge),
            ("above", self.above, operator.gt),
            ("below", self.below, operator.lt),
        ]
        for number in value if isinstance(value, tuple) else [value]:
            for words, bound, holds in bounds:
                if bound is not None and number != "auto" and not holds(number, bound):
                    raise UserError(f"{path} must be {words} {bound}, not {number}.")


def described_fields(kind: type) -> dict[str, tuple[Any, About]]:
    """Each field's type and description. A subclass that only changes a default keeps the description."""
    described = {}
    for base in reversed(kind.__mro__):
        for name, hint in get_type_hints(base, include_extras=True).items():
            if get_origin(hint) is Annotated:
                described[name] = get_args(hint)
    return described


def override[Settings](settings: Settings, changes: Any, path: str = "") -> Settings:
    """A copy of `settings` with `changes`, a nested mapping, applied. Errors name a setting by its `path`."""
    fields = described_fields(type(settings))
    values = {}
    for name, value in _mapping(changes, path).items():
        where = f"{path}.{name}".lstrip(".")
        if name not in fields:
            raise UserError(f"There is no setting {where}. {suggestion(name, fields)}")
        kind, about = fields[name]
        if dataclasses.is_dataclass(kind):
            values[name] = override(getattr(settings, name), value, where)
        else:
            values[name] = _convert(value, kind, where)
            about.check(values[name], where)
    return dataclasses.replace(settings, **values)  # type: ignore[type-var]


def nested(key: str, value: Any) -> dict[str, Any]:
    """The change that gives a dotted key its value."""
    name, _, rest = key.partition(".")
    return {name: nested(rest, value) if rest else value}


def checked_name(name: Any, path: str) -> str:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise UserError(
            f"{path} has an entry named {name!r}. "
            "Use at most 64 lower-case letters, digits, - and _, starting with a letter."
        )
    return name


def _mapping(value: Any, path: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise UserError(f"{path or 'The file'} must hold `name: value` entries ({{}} for none), not {value!r}.")
    return value


def _convert(value: Any, kind: Any, path: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return override(kind(), value, path)
    if origin is Union:  # of a kind and "auto"
        return value if value == "auto" else _convert(value, arguments[0], path)
    if origin is Literal:
        if value not in arguments:
            raise UserError(f"{path} cannot be {value!r}. {suggestion(value, arguments)}")
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        if arguments[-1] is not Ellipsis and len(items) != len(arguments):
            raise UserError(f"{path} must be a list of {len(arguments)} values, not {value!r}.")
        return tuple(_convert(item, arguments[0], path) for item in items)
    if origin is dict:
        entries = _mapping(value, path).items()
        return {checked_name(name, path): _convert(item, arguments[1], f"{path}.{name}") for name, item in entries}
    return value if kind is Any else _scalar(value, kind, path)


def _scalar(value: Any, kind: type, path: str) -> Any:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    fits, wanted = {
        float: (is_number, "a number"),
        int: (is_number and value == int(value), "a whole number"),  # so that 5e6 is one
        bool: (isinstance(value, bool), "true or false"),
        str: (isinstance(value, str), "text (put it in quotes)"),
    }[kind]
    if not fits:
        raise UserError(f"{path} must be {wanted}, not {value!r}.")
    return kind(value)
