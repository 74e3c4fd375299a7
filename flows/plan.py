"""From the options of `ulmfit init` to one complete set of settings."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast, get_args

from flows.catalog import GROUPS, KNOWN_TARGETS, WIKITEXT_103, HubSet
from flows.params_file import apply_assignments, plain
from flows.presets import CONTINUED_PRETRAINING, PRESETS, Preset, target_changes
from tasks.data.source import Corpus, Source
from tasks.data.splits import HUB_SUFFIX
from tasks.params import SHIPPED, Params, Target, parse_params
from ulmfit.commands.train import Data
from ulmfit.errors import UserError, suggestion
from ulmfit.hardware import this_machine
from ulmfit.language_model import stored_architecture, usable_directions
from ulmfit.pretrained import Size, shipped
from ulmfit.settings import checked_name, override

SOURCES = Path("sources")


@dataclass(frozen=True, kw_only=True)
class Request:
    preset: Preset | None = None
    targets: Sequence[str] | None = None
    mirror: Path | None = None
    corpus: Path | None = None
    size: Size | None = None
    start: Path | None = None
    data: Data | None = None
    name: str | None = None
    device: str = "auto"
    assignments: Sequence[str] = ()


class Plan:
    """Turns a request into settings, and notes the hub pointers and the links that they refer to."""

    def __init__(self, folder: Path, request: Request) -> None:
        self._folder, self._request = folder, request
        real_data = request.corpus or request.mirror or request.targets or request.data
        self.preset: Preset = request.preset or ("benchmarks" if real_data else "demo")
        self.pointers: dict[Path, HubSet] = {}
        self.links: dict[Path, Path] = {}

    def params(self) -> Params:
        request = self._request
        hardware = this_machine(request.device)
        # The user's own data gets the settings' defaults, as in `ulmfit train`.
        preset = {} if request.data and not request.preset else PRESETS[self.preset]
        if request.corpus and self.preset == "demo":
            preset = preset | {"pretrain": {}}  # the demo's few gentle steps suit only its own corpus
        params = self._with_corpus(self._with_start(override(Params(hardware=hardware), preset)))
        written = plain(replace(params, targets=self._targets(params.targets)))
        apply_assignments(written, request.assignments)
        # Through the settings once more, so that an assignment may give part of a new target.
        final = parse_params(plain(override(Params(), written)))
        switched_off = replace(params.pretrain, enabled=False, random_weights=False)
        if not (final.pretrain.enabled or final.pretrain.random_weights) and final.pretrain != switched_off:
            raise UserError(
                "The pretrain settings would have no effect. Add --set pretrain.enabled=true, or leave them out."
            )
        return final

    def _with_start(self, params: Params) -> Params:
        start, size = self._request.start, self._request.size
        if start and size:
            raise UserError("--from gives the model and so its size. Leave --size out.")
        if start:
            if str(start) in get_args(Size) and not start.exists():
                folder, path = shipped(cast("Size", str(start))), f"{SHIPPED}/{start}"
            else:
                folder, path = start, self._path(start)
            directions = usable_directions(folder)
            widths = {
                name: getattr(stored_architecture(folder, directions[0]), name)
                for name in ("width", "hidden", "layers")
            }
            kept = {
                "tokenize": {"train": False},
                "pretrain": {"enabled": self.preset == "demo", "random_weights": False, "architecture": widths},
            }
            return override(params, kept | {"start": path, "directions": directions})
        suitable: dict[Preset, Size] = {"demo": "small", "benchmarks": params.hardware.suitable_size(), "paper": "base"}
        size = size or suitable[self.preset]
        architecture = asdict(stored_architecture(shipped(size), "forward"))
        return override(params, {"start": f"{SHIPPED}/{size}", "pretrain": {"architecture": architecture}})

    def _with_corpus(self, params: Params) -> Params:
        request = self._request
        if request.mirror and not request.mirror.is_dir():
            raise UserError(f"The mirror {request.mirror} is not a folder. Check the path.")
        if request.corpus:
            # With no model named to go on from, the corpus gets its own tokenizer: it may be in any language.
            afresh = {"tokenize": {"train": True}, "pretrain": {"enabled": True, "random_weights": True}}
            params = override(params, {"pretrain": CONTINUED_PRETRAINING} if request.start else afresh)
            return replace(params, corpus=Corpus(path=self._path(request.corpus)))
        if params.corpus.path:
            return params
        # A corpus that is not read must not make the mirror's copy of it necessary.
        mirrored = request.mirror and (params.pretrain.enabled or WIKITEXT_103.folder_in(request.mirror).exists())
        return replace(
            params, corpus=Corpus(path=self._locate("wikitext-103", WIKITEXT_103, bool(mirrored)), layout="wikitext")
        )

    def _targets(self, own: dict[str, Target]) -> dict[str, Target]:
        request, names = self._request, self._request.targets
        if names is None:
            names = [] if request.data or (request.corpus and not request.preset) else list(own or KNOWN_TARGETS)
        targets = {}
        for name in (member for group in names for member in GROUPS.get(group, [group])):
            if name in own:
                targets[name] = own[name]
            elif name in KNOWN_TARGETS:
                hub_set, source = KNOWN_TARGETS[name]
                source = replace(source, path=self._locate(name, hub_set, bool(self._request.mirror)))
                targets[name] = Target(source=source, finetune_classifier=target_changes(name))
            else:
                raise UserError(f"No target is known as {name!r}. {suggestion(name, [*own, *KNOWN_TARGETS, *GROUPS])}")
        if request.data:
            name = checked_name(request.name or _name_from(request.data.file), "targets")
            if name in targets:
                raise UserError(f"There is already a target {name!r}. Give your data another --name.")
            targets[name] = Target(source=self._users_source(request.data, name))
        return targets

    def _users_source(self, data: Data, name: str) -> Source:
        """The task is written down, so that it cannot change as the file grows."""
        if data.file.is_dir() and (data.test or data.unlabeled):
            raise UserError("In a workspace, a folder of classes takes no --test or --unlabeled. Leave them out.")
        labelled = data.labelled()
        described = asdict(data.columns) | asdict(data.reading) | {"separator": labelled.origin.separator}
        source = override(Source(task=labelled.task), described)
        if not (data.test or data.unlabeled):
            return replace(source, path=self._path(data.file))
        # A stage depends on one path, so several files are linked into one folder.
        for split, file in {"train": data.file, "test": data.test, "unlabeled": data.unlabeled}.items():
            if file and file.is_dir():
                raise UserError(f"In a workspace, --{split} takes a file, and {file} is a folder.")
            if file:
                self.links[SOURCES / name / f"{split}{file.suffix or '.txt'}"] = Path("../..", self._path(file))
        return replace(source, path=(SOURCES / name).as_posix(), unlabeled=("unlabeled",) * bool(data.unlabeled))

    def _locate(self, name: str, hub_set: HubSet, mirrored: bool) -> str:
        if mirrored and self._request.mirror:
            return self._path(hub_set.folder_in(self._request.mirror))
        pointer = SOURCES / f"{name}{HUB_SUFFIX}"
        self.pointers[pointer] = hub_set
        return pointer.as_posix()

    def _path(self, path: Path) -> str:
        """Relative if it is in the workspace, so that the two can move together."""
        path = path.resolve()
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
        if self._folder.is_relative_to(path):
            raise UserError(f"The workspace would lie inside its own input, {path}. Choose a folder outside it.")
        return (path.relative_to(self._folder) if path.is_relative_to(self._folder) else path).as_posix()


def _name_from(file: Path) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", file.resolve().stem.lower()).lstrip("-_0123456789")[:64].rstrip("-") or "data"
