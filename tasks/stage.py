"""What a running stage knows of itself: its name, its declared inputs, and their fingerprint."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tasks.dag import stage_definition
from tasks.layout import PARAMS
from ulmfit.errors import UserError
from ulmfit.files import content_hash
from ulmfit.settings import override
from ulmfit.text.documents import Direction


@dataclass(frozen=True)
class Stage:
    name: str  # such as finetune_lm@imdb-forward
    params: dict[str, Any]  # only those that dvc.yaml lists for it, by their dotted keys
    fingerprint: str
    outputs: tuple[Path, ...] = ()

    @classmethod
    def declared(cls, name: str) -> Stage:
        definition, everything = stage_definition(name), read_params()
        params = {key: look_up(everything, key) for key in definition.get("params", [])}
        contents = {path: content_hash(Path(path)) for path in definition["deps"]}
        fingerprint = hashlib.sha256(json.dumps([name, params, contents], sort_keys=True).encode()).hexdigest()
        entries = [entry for key in ("outs", "metrics", "plots") for entry in definition.get(key, [])]
        outputs = tuple(Path(entry if isinstance(entry, str) else next(iter(entry))) for entry in entries)
        return cls(name, params, fingerprint, outputs)

    def require_unchanged(self) -> None:
        """DVC reads a stage's inputs after it has run, and would record the new ones with the old result."""
        if Stage.declared(self.name).fingerprint != self.fingerprint:
            raise UserError(
                f"The settings, data or code of {self.name} changed while it ran, so its result is not kept. "
                "Run it again."
            )

    @property
    def kind(self) -> str:
        return self.name.partition("@")[0]

    @property
    def key(self) -> str:
        return self.name.partition("@")[2]

    @property
    def target(self) -> str:
        return {"pretrain": "", "finetune_lm": self.key.rpartition("-")[0]}.get(self.kind, self.key)

    @property
    def direction(self) -> Direction:
        return cast("Direction", self.key.rpartition("-")[2])

    def settings[Settings](self, section: str, defaults: Settings) -> Settings:
        """`defaults`, changed by the section and then by the target's entry of the same name."""
        keys = [key for key in (section, f"targets.{self.target}.{section}") if key in self.params]
        if not keys:
            raise LookupError(f"dvc.yaml does not list {section} among the params of {self.name}")
        for key in keys:
            defaults = override(defaults, self.params[key], key)
        return defaults


def read_params() -> Any:
    if not PARAMS.exists():
        raise UserError(f"There is no {PARAMS} here. Go to a workspace, or make one with `ulmfit init`.")
    return read_yaml(PARAMS)


def read_yaml(file: Path) -> Any:
    try:
        return YAML(typ="safe").load(file)
    except YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from error


def look_up(params: Any, key: str) -> Any:
    for part in key.split("."):
        if part not in params:
            raise UserError(f"{PARAMS} needs an entry {key}. For a section, {{}} takes the defaults.")
        params = params[part]
    return params
