"""After the DAG: registers each finished classifier, and decides which version is its target's champion."""

import os
import subprocess
import tempfile
from dataclasses import dataclass

from flows.contest import Entrant, contest
from tasks.credentials import redacted
from tasks.dag import changed_stages, needed_stages, upstream_stages
from tasks.data.census import census
from tasks.data.stored import Prepared
from tasks.layout import MODELS, PREPARED
from tasks.orphans import MASTER_VARIABLE
from tasks.params import Params
from tasks.promotion import Promotion
from tasks.registry import CHAMPION, Registry, open_registry
from ulmfit.classifier import Classifier
from ulmfit.errors import UserError, suggestion, tell

COMMAND_SECONDS, SHOWN_BYTES = 600, 2000


@dataclass(frozen=True)
class Decision:
    version: str
    verdict: str
    links: list[str]
    refused: bool = False

    def __str__(self) -> str:
        return f"version {self.version} {self.verdict}"


def finished_targets(params: Params) -> list[str]:
    """Those whose model and scores follow from the present settings and data."""
    graph, changed = upstream_stages(), changed_stages() - {"check"}
    return [target for target in params.targets if changed.isdisjoint(needed_stages(graph, [f"evaluate@{target}"]))]


def consider(registry: Registry, params: Params, target: str, *, asked: bool) -> Decision:
    """Registers the workspace's classifier, and promotes it unless it is worse. `asked` means by the user."""
    version, champion = _registered(registry, target), registry.versions(target).get(CHAMPION)
    links = registry.links(target, version)
    if champion and (version == str(champion.version) or registry.is_settled(target, version)):
        return Decision(version, f"was registered before. The champion is version {champion.version}.", links)
    wins, reason = _contest(registry, params, target) if champion else (True, "It is the first.")
    if not wins:
        return Decision(version, f"is registered, but is not the champion. {reason}", links, refused=True)
    if not (asked or params.promotion.automatic):
        return Decision(version, f"is registered, and waits for `ulmfit promote`. {reason}", links)
    registry.crown(target, version)
    return Decision(version, f"is registered, and is the champion. {reason}", links)


def announce(registry: Registry, settings: Promotion, target: str) -> None:
    """Runs the user's command, unless it has succeeded for this champion. So one that failed is tried again."""
    version = registry.unannounced_champion(target)
    if not (version and (words := settings.words())):
        return
    # A server that it starts must neither hold a pipe of ours open, nor end with our Ctrl-C.
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.run(
                words,
                env=_users_environment() | {"ULMFIT_TARGET": target, "ULMFIT_VERSION": version},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=COMMAND_SECONDS,
                start_new_session=True,
            ).returncode
            output.seek(max(0, output.tell() - SHOWN_BYTES))
            fault = status and f"ended with status {status}. {redacted(output.read().decode(errors='replace'))}"
        except subprocess.TimeoutExpired:
            fault = f"did not end within {COMMAND_SECONDS} seconds."
        except OSError as error:
            fault = f"could not be started: {error.strerror}."
    if fault:
        raise UserError(f"{target}'s champion is version {version}, but promotion.command {fault}".strip())
    registry.mark_announced(target, version)


def promote(params: Params, target: str | None, version: int | None) -> None:
    """With a target, the user has decided, and nothing is compared."""
    if target is None and version is not None:
        raise UserError("--version needs a TARGET.")
    if target is not None and target not in params.targets:
        raise UserError(f"There is no target {target!r}. {suggestion(target, params.targets)}")
    wanted = [target] if target else list(params.targets)
    finished = wanted if version else finished_targets(params)
    with open_registry() as registry:
        for name in (name for name in wanted if name in finished):
            if target:
                registry.crown(name, chosen := str(version or _registered(registry, name)))
                tell([f"version {chosen} is the champion."], name)
            else:
                tell([str(consider(registry, params, name, asked=True))], name)
            announce(registry, params.promotion, name)
    if unfinished := [name for name in wanted if name not in finished]:
        raise UserError(f"Not up to date, and so not registered: {', '.join(unfinished)}. Run `dvc repro` first.")


def _users_environment() -> dict[str, str]:
    """Without what a schedule adds, so that the command works at night as it does by hand."""
    return {name: value for name, value in os.environ.items() if name not in (MASTER_VARIABLE, "PYTHONSAFEPATH")}


def _registered(registry: Registry, target: str) -> str:
    return registry.present_version(target) or registry.register(target, census(Prepared(PREPARED / target)))


def _contest(registry: Registry, params: Params, target: str) -> tuple[bool, str]:
    prepared = Prepared(PREPARED / target)
    challenger = Entrant(Classifier.load(MODELS / target), census(prepared))
    champion = Entrant(registry.classifier(target, CHAMPION), registry.census(target, CHAMPION))
    return contest(challenger, champion, prepared.rows("test"), params.promotion, params.hardware.activate())
