"""`dvc.yaml` and the checkout's `params.yaml` say what the code does."""

from pathlib import Path

import grimp
import pytest
from ruamel.yaml import YAML

from flows.params_file import render
from flows.presets import DEMO
from tasks.dag import needed_stages, upstream_stages
from tasks.params import Params
from tests.pipeline.workspaces import CHECKOUT
from ulmfit.errors import UserError
from ulmfit.nn.encoder import Architecture
from ulmfit.settings import override

STAGES = {
    name: stage.get("do", stage) for name, stage in YAML(typ="safe").load(CHECKOUT / "dvc.yaml")["stages"].items()
}

# These find, check or record things. No output's contents depend on them.
PLUMBING = {
    "ulmfit.pretrained",
    "ulmfit.task",
    "ulmfit.text.limits",
    "tasks.credentials",
    "tasks.layout",
    "tasks.orphans",
    "tasks.stage",
    "tasks.tracking",
    "ulmfit.errors",
    "ulmfit.files",
    "ulmfit.settings",
}
IMPORTED_BUT_NOT_RUN = {"evaluate": ("ulmfit.training",), "glue": ("ulmfit.",)}


@pytest.mark.parametrize("kind", [kind for kind in STAGES if kind != "check"])
def test_a_stage_lists_the_code_that_it_imports(kind):
    graph, reached, pending = grimp.build_graph("tasks", "ulmfit", cache_dir=None), set(), {f"tasks.{kind}"}
    while pending:
        reached.add(module := pending.pop())
        imported = graph.find_modules_directly_imported_by(module) - reached - PLUMBING
        pending |= {name for name in imported if not name.startswith(IMPORTED_BUT_NOT_RUN.get(kind, ()))}
    files = [Path(*module.split(".")).with_suffix(".py") for module in reached]
    assert [file for file in files if not any(map(file.is_relative_to, STAGES[kind]["deps"]))] == []


def test_no_command_holds_a_variable():
    assert [stage["cmd"] for stage in STAGES.values()] == [f"python -P -m tasks {kind}" for kind in STAGES]


def test_the_checkouts_params_are_the_demo_preset():
    small = {"pretrain": {"architecture": vars(Architecture(width=256, hidden=512))}}
    assert (CHECKOUT / "params.yaml").read_text() == render(override(override(Params(), DEMO), small))


def test_the_graph_leads_through_the_check_and_both_directions(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    graph = upstream_stages()
    assert graph["finetune_classifier@tickets"] == {
        "prepare@tickets",
        "encode@tickets",
        "finetune_lm@tickets-forward",
        "finetune_lm@tickets-backward",
    }
    assert all("check" in needed_stages(graph, [stage]) for stage in graph)
    assert needed_stages(graph, ["summary"]) == graph
    assert set(needed_stages(graph, ["pretrain"])) == {
        "check",
        "prepare_corpus",
        "tokenize",
        "pretrain@forward",
        "pretrain@backward",
    }
    with pytest.raises(UserError, match="Did you mean 'summary'"):
        needed_stages(graph, ["sumary"])
