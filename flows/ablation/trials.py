"""From a study and a workspace's settings to trials: one for each variant, point and seed."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

from flows.ablation.measures import TRAINING_KINDS
from flows.ablation.study import Changes, Study, as_changes
from flows.assignments import parsed
from flows.params_file import merge, plain
from tasks.check import require_usable
from tasks.data.source import Source
from tasks.params import Params, parse_params
from tasks.prepare import read_target
from tasks.tracking import flattened
from ulmfit.errors import UserError, suggestion
from ulmfit.language_model import stored_architecture, usable_directions
from ulmfit.settings import nested, override

TUNINGS = ("finetune_lm", "finetune_classifier")
PRETRAINING_SECTIONS = {"start", "distributed", "corpus", "tokenize", "pretrain"}
LABELS = "source.most_labels"
SWITCHES = {
    "pretrain.architecture.": "pretrain.random_weights",
    "pretrain.": "pretrain.enabled",
    "tokenize.": "tokenize.train",
}


@dataclass(frozen=True)
class Trial:
    variant: str
    point: Any  # None, unless the study has `across`
    seed: int  # added to the seeds of the stages that the study changes
    written: dict[str, Any]  # its params.yaml, with the one target

    @property
    def name(self) -> str:
        return ", ".join([self.variant, *([] if self.point is None else [str(self.point)]), f"seed {self.seed}"])

    def settings(self) -> dict[str, Any]:
        """Those in force for the target, by the keys that a study uses. Every trial has the same keys."""
        params = parse_params(self.written)
        (target,) = params.targets.values()
        tunings = {name: asdict(override(getattr(params, name), getattr(target, name))) for name in TUNINGS}
        sections = {
            name: value for name, value in asdict(params).items() if name not in ("targets", "glue", "promotion")
        }
        return flattened(sections | tunings | {"source": asdict(target.source)})


def changed_kinds(study: Study) -> Sequence[str]:
    """The training stages from the first that differs between the variants. Their seeds vary, and they are timed."""
    sections = {key for changes in study.variants.values() for key in changes} | {study.axis.partition(".")[0]}
    if sections & PRETRAINING_SECTIONS:
        return TRAINING_KINDS
    return TUNINGS if sections - {"", "finetune_classifier"} else TUNINGS[1:]


def plan_trials(study: Study, written: Any, target: str, seeds: int, assignments: Sequence[str]) -> list[Trial]:
    """Refuses any that cannot run, before one has begun. A variant's seeds are neighbours, since they share least."""
    if target not in parse_params(written).targets:
        raise UserError(f"This workspace has no target {target!r}. {suggestion(target, written['targets'])}")
    written = written | {"targets": {target: written["targets"][target]}}
    common = [study.shared, as_changes(dict(map(parsed, assignments)), "--set")]
    trials = []
    for variant, changes in study.variants.items():
        try:
            own = reduce(_changed, [_size_of_start(written, changes), *common, changes], written)
            for point in _points(study, own):
                across = as_changes({study.axis: point} if study.axis else {}, "across")
                trial = Trial(variant, point, 0, _changed(own, across))
                require_usable(parse_params(trial.written))
                _require_effect([*flattened(changes), *flattened(across)], trial.settings())
                trials += [_seeded(trial, seed, study) for seed in range(seeds)]
        except UserError as error:
            raise UserError(f"The variant {variant!r} cannot run. {error}") from error
    return trials


def _size_of_start(written: dict[str, Any], changes: Changes) -> Changes:
    """Where a variant puts random weights in the place of `start`, the unused setting must not give another size."""
    if written["pretrain"].get("random_weights") or not flattened(changes).get("pretrain.random_weights"):
        return {}
    start = Path(written["start"])
    return nested(
        "pretrain.architecture", plain(stored_architecture(start, usable_directions(start)[0])) | {"cutoffs": []}
    )


def _require_effect(keys: list[str], settings: dict[str, Any]) -> None:
    for key in keys:
        switch = next((switch for prefix, switch in SWITCHES.items() if key.startswith(prefix)), None)
        if switch and key not in SWITCHES.values() and not settings[switch]:
            raise UserError(f"{key} has no effect without {switch}. Set that too.")


def _changed(written: dict[str, Any], changes: Changes) -> dict[str, Any]:
    """A change goes to its section, and also overrules the target's own entry. `source` is the target's."""
    if "targets" in changes:
        raise UserError("A study has one target. Name its settings source.*, finetune_lm.* or finetune_classifier.*.")
    written = copy.deepcopy(written)
    (target,) = written["targets"].values()
    for section, change in changes.items():
        merge(target if section == "source" else written, {section: change})
        if section in TUNINGS and isinstance(change, dict):
            merge(target[section], {key: value for key, value in change.items() if key in target[section]})
    return written


def _points(study: Study, written: dict[str, Any]) -> list[Any]:
    points = study.points
    if study.axis == LABELS:  # no point may claim more labels than there are
        available = len(
            read_target(replace(_source(parse_params(written)), most_labels=Source().most_labels))[0]["train"]
        )
        points = [min(point, available) if isinstance(point, int | float) else point for point in points]
    return list({str(point): point for point in points}.values())


def _seeded(trial: Trial, seed: int, study: Study) -> Trial:
    settings, sections = trial.settings(), list(changed_kinds(study))
    if study.axis == LABELS or any(LABELS in flattened(changes) for changes in study.variants.values()):
        sections.append("source")
    changes = {section: {"seed": settings[f"{section}.seed"] + seed} for section in sections}
    return replace(trial, seed=seed, written=_changed(trial.written, changes) if seed else trial.written)


def _source(params: Params) -> Source:
    return next(iter(params.targets.values())).source
