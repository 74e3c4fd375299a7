"""`ulmfit init`: a folder with the DAG, one complete `params.yaml`, and DVC set up."""

import logging
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast, get_args

from dvc.repo import Repo

from flows.catalog import GROUPS, KNOWN_TARGETS, WIKITEXT_103, HubSet
from flows.params_file import apply_assignments, plain, render
from flows.presets import CONTINUED_PRETRAINING, PRESETS, Preset, target_changes
from tasks.data.source import Corpus
from tasks.data.splits import HUB_SUFFIX
from tasks.layout import CODE, MLFLOW_DATABASE, OUTPUT_FOLDERS, PARAMS, link_code
from tasks.params import SHIPPED, Params, Target, check_inputs, parse_params
from ulmfit.errors import UserError, suggestion
from ulmfit.files import write_json
from ulmfit.hardware import Hardware
from ulmfit.language_model import stored_architecture, usable_directions
from ulmfit.pretrained import Size, shipped
from ulmfit.settings import override

# A wheel carries the checkout's dvc.yaml and sample/ in flows/template. An editable install finds them in place.
_PACKAGED = Path(__file__).parent / "template"
TEMPLATE = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[1]

SOURCES = Path("sources")
GENERATED = [*map(str, OUTPUT_FOLDERS), str(MLFLOW_DATABASE), "dvc_plots", *CODE]
OWNED = [*GENERATED, str(PARAMS), str(SOURCES), "sample", "dvc.yaml", "dvc.lock", ".dvc", ".dvcignore"]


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


def create_workspace(folder: Path, request: Request) -> Params:
    """Leaves nothing behind if the request is refused."""
    folder = folder.resolve()
    if taken := [name for name in OWNED if os.path.lexists(folder / name)]:
        raise UserError(
            f"{folder} already has {', '.join(taken)}, which a workspace would overwrite. Choose another folder."
        )
    plan = _Plan(folder, request)
    params, is_new = plan.params(), not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder} cannot be made a folder: {error.strerror}. Choose another.") from error
    try:
        link_code(folder)
        for path, hub_set in plan.pointers.items():
            write_json(folder / path, asdict(hub_set))
        if plan.preset == "demo":
            shutil.copytree(TEMPLATE / "sample", folder / "sample", copy_function=shutil.copyfile)
        check_inputs(params, folder)
    except UserError:
        for name in CODE:
            (folder / name).unlink()
        for made in [folder] if is_new else [folder / SOURCES, folder / "sample"]:
            shutil.rmtree(made, ignore_errors=True)
        raise
    shutil.copyfile(TEMPLATE / "dvc.yaml", folder / "dvc.yaml")
    (folder / PARAMS).write_bytes(render(params).encode())
    _start_version_control(folder)
    return params


class _Plan:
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
        if not final.pretrain.enabled and final.pretrain != replace(
            params.pretrain, enabled=False, random_weights=False
        ):
            raise UserError(
                "The pretrain settings would have no effect. Add --set pretrain.enabled=true, or leave them out."
            )
        return final

    def _with_start(self, params: Params) -> Params:
        start, size = self._request.start, self._request.size
        if start and size:
            raise UserError("--from gives the model and so its size. Leave --size out.")
        if start:
            named = not start.exists() and str(start) in get_args(Size)
            folder, path = (
                (shipped(cast("Size", str(start))), f"{SHIPPED}/{start}") if named else (start, self._path(start))
            )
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


def _start_version_control(folder: Path) -> None:
    has_git = shutil.which("git") is not None
    if has_git and not (folder / ".git").exists():
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("".join(f"\n/{name}" for name in GENERATED) + "\n")
    logging.getLogger("dvc").setLevel(logging.WARNING)
    with Repo.init(str(folder), no_scm=not has_git) as repo, repo.config.edit() as config:
        config["core"] |= {"analytics": False, "check_update": False}
    (folder / ".dvcignore").write_text("__pycache__\n")
