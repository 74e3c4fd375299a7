"""From the options of `ulmfit init` to one complete set of settings."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast, get_args

from flows.catalog import GROUPS, KNOWN_TARGETS, WIKITEXT_103, HubSet
from flows.params_file import apply_assignments, plain
from flows.presets import CONTINUED_PRETRAINING, PRESETS, Preset, target_changes
from tasks.data.source import Corpus
from tasks.data.splits import HUB_SUFFIX
from tasks.params import SHIPPED, Params, Target, parse_params
from ulmfit.errors import UserError, suggestion
from ulmfit.hardware import Hardware
from ulmfit.language_model import stored_architecture, usable_directions
from ulmfit.pretrained import Size, shipped
from ulmfit.settings import override

SOURCES = Path("sources")


@dataclass(frozen=True, kw_only=True)
class Request:
    preset: Preset | None = None
    targets: Sequence[str] | None = None
    mirror: Path | None = None
    corpus: Path | None = None
    size: Size | None = None
    start: Path | None = None
    device: str = "auto"
    assignments: Sequence[str] = ()


class Plan:
    """Turns a request into settings, and notes the hub pointers that they refer to."""

    def __init__(self, folder: Path, request: Request) -> None:
        self._folder, self._request = folder, request
        real_data = request.corpus or request.mirror or request.targets
        self.preset: Preset = request.preset or ("benchmarks" if real_data else "demo")
        self.pointers: dict[Path, HubSet] = {}

    def params(self) -> Params:
        request = self._request
        hardware = Hardware(device=request.device, threads=min(available_cores(), 16))
        preset = PRESETS[self.preset]
        if request.corpus and self.preset == "demo":
            preset = preset | {"pretrain": {}}  # the demo's few gentle steps suit only its own corpus
        params = self._with_corpus(self._with_start(override(Params(hardware=hardware), preset)))
        written = plain(replace(params, targets=self._targets(params.targets)))
        apply_assignments(written, request.assignments)
        # Through the settings once more, so that an assignment may give part of a new target.
        final = parse_params(plain(override(Params(), written)))
        switched_off = replace(params.pretrain, enabled=False, random_weights=False)
        if not final.pretrain.enabled and final.pretrain != switched_off:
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
            kept = {
                "tokenize": {"train": False},
                "pretrain": {"enabled": self.preset == "demo", "random_weights": False},
            }
            return override(params, kept | {"start": path, "directions": usable_directions(folder)})
        # A GPU that is asked for by name may be on the machine that will run the workspace, not on this one.
        has_gpu = params.hardware.device.startswith("cuda") or params.hardware.chosen_device().type == "cuda"
        size = size or ("base" if self.preset == "paper" or (has_gpu and self.preset != "demo") else "small")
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
        names = self._request.targets
        if names is None:
            names = [] if self._request.corpus and not self._request.preset else list(own or KNOWN_TARGETS)
        targets = {}
        for name in (member for group in names for member in GROUPS.get(group, [group])):
            if name in own:
                targets[name] = own[name]
            elif name in KNOWN_TARGETS:
                hub_set, source = KNOWN_TARGETS[name]
                source = replace(source, path=self._locate(name, hub_set, bool(self._request.mirror)))
                targets[name] = Target(source=source, finetune_classifier=target_changes(self.preset, name))
            else:
                raise UserError(f"No target is known as {name!r}. {suggestion(name, [*own, *KNOWN_TARGETS, *GROUPS])}")
        return targets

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


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
