"""After the DAG: registers each finished classifier, and decides which version is its target's champion."""

from collections.abc import Iterable

from tasks.dag import changed_stages, needed_stages, upstream_stages
from tasks.data.stored import Prepared
from tasks.layout import MODELS, PREPARED
from tasks.params import Params
from tasks.registry import CHAMPION, Registry
from ulmfit.classifier import Classifier
from ulmfit.errors import UserError, suggestion, tell
from ulmfit.evaluation import Evaluation
from ulmfit.metrics import merit


def finished_targets(params: Params) -> list[str]:
    """Those whose model and scores follow from the present settings and data."""
    graph, changed = upstream_stages(), changed_stages() - {"check"}
    return [target for target in params.targets if changed.isdisjoint(needed_stages(graph, [f"evaluate@{target}"]))]


def register_all(params: Params, targets: Iterable[str]) -> None:
    """A new version becomes the champion unless it is worse. An old one stays where the user has put it."""
    for target in targets:
        registry = Registry()
        version, champion = registry.present_version(target), registry.versions(target).get(CHAMPION)
        if version and champion:
            tell([f"version {version} was registered before. The champion is version {champion.version}."], target)
            continue
        # Before registering, so that an interrupted contest is held again.
        wins, reason = (
            _contest(params, target, registry.classifier(target, CHAMPION)) if champion else (True, "It is the first.")
        )
        version = version or registry.register(target)
        if wins:
            registry.crown(target, version)
        tell([f"version {version} is registered, {'and is' if wins else 'but is not'} the champion. {reason}"], target)


def promote(params: Params, target: str | None, version: int | None) -> None:
    """With a target, the user has decided, and nothing is compared."""
    if target is None and version is not None:
        raise UserError("--version needs a TARGET.")
    if target is not None and target not in params.targets:
        raise UserError(f"There is no target {target!r}. {suggestion(target, params.targets)}")
    wanted = [] if version else [target] if target else list(params.targets)
    finished = finished_targets(params) if wanted else []
    if target is None:
        register_all(params, finished)
    if unfinished := [name for name in wanted if name not in finished]:
        raise UserError(f"Not up to date, and so not registered: {', '.join(unfinished)}. Run `dvc repro` first.")
    if target is not None:
        registry = Registry()
        chosen = str(version) if version else registry.present_version(target) or registry.register(target)
        registry.crown(target, chosen)
        tell([f"version {chosen} is the champion."], target)


def _contest(params: Params, target: str, champion: Classifier) -> tuple[bool, str]:
    """Whether the workspace's classifier is at least as good on its test rows, and why."""
    challenger, runtime = Classifier.load(MODELS / target), params.hardware.activate()
    old, new = (set(model.labels.names) for model in (champion, challenger))
    if len({(model.labels.task, model.origin.text, model.origin.join) for model in (champion, challenger)}) > 1:
        return False, "Its task or its text columns differ from the champion's."
    if old - new:
        return False, f"It lacks {len(old - new):,} of the champion's labels, such as {min(old - new)!r}."
    rows, metric = Prepared(PREPARED / target).rows("test"), challenger.metric
    ours, theirs = (Evaluation.of(model, rows, runtime).scores() for model in (challenger, champion))
    reason = f"On the test rows, its {metric} is {ours[metric]:.4f} and the earlier champion's {theirs[metric]:.4f}."
    return merit(ours, metric) >= merit(theirs, metric), reason
