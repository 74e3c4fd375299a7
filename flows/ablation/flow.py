"""The Prefect flow: a task for each trial, then the record in MLflow and the table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.states import Cancelled, Failed

from flows.ablation.cluster import Cluster
from flows.ablation.comparison import Comparison, Result
from flows.ablation.measures import Finished, measured
from flows.ablation.record import record_study
from flows.ablation.site import Errand, Site, ThisMachine
from flows.ablation.study import Study, load_study
from flows.ablation.trials import Trial, changed_kinds, plan_trials
from flows.orchestration import STOPPED, alone, ended, failures_of, require_completed
from flows.prefect_server import prefect_server
from flows.slots import Slots
from tasks.layout import link_code
from tasks.mlflow_store import explaining_mlflow, open_experiment
from tasks.outbox import Outbox
from tasks.params import parse_params
from tasks.stage import read_params
from ulmfit.errors import UserError, tell


def run_study(
    name: str, target: str, seeds: int, jobs: int | None, cluster: str | None, assignments: Sequence[str]
) -> None:
    if jobs and cluster:
        raise UserError("A cluster runs a trial on each thread of its workers. Leave --jobs out.")
    study, written = load_study(name), read_params()
    link_code(Path())
    trials = plan_trials(study, written, target, seeds, assignments)
    settings = [parse_params(trial.written) for trial in trials]
    if any(params.pretrain.enabled and params.pretrain.random_weights for params in settings):
        tell(["This study pretrains from random weights. If that takes too long, add --set pretrain.max_tokens=2e6."])
    slots = min((Slots.of(params.hardware, jobs) for params in settings), key=lambda slots: slots.count)
    with alone("ablate"):
        open_experiment()  # a store that cannot be used is reported once, and not by each trial
        state, states = _run_flow(study, target, trials, Cluster(cluster, trials) if cluster else ThisMachine(slots))
        if not state.is_cancelled() and any(each.is_completed() for each in states):
            with explaining_mlflow():
                Outbox().deliver_or_tell()
                comparison = Comparison(
                    study, target, [_result(study, *pair) for pair in zip(trials, states, strict=True)]
                )
                print(comparison.markdown(), flush=True)
                tell([f"`ulmfit ui` shows the run {comparison.title!r} in the experiment {record_study(comparison)}."])
    require_completed(state)


def _run_flow(study: Study, target: str, trials: list[Trial], site: Site) -> tuple[State[Any], list[State[Any]]]:
    """The flow's state, and each trial's."""
    errands, states = [Errand(f"{study.name}: {trial.name}", trial.written) for trial in trials], list[State[Any]]()

    # Prefect stores a flow's parameters, so the site, which may hold passwords, is not among them.
    @flow(name="ulmfit-ablate", flow_run_name="{study} on {target}", task_runner=site.task_runner())
    def ablate(study: str, target: str) -> Any:
        with site.working():
            for batch in [*site.preludes(trials), errands]:
                futures = [run_trial.submit(errand.name, errand, site) for errand in batch]
                states[:] = map(ended, futures)
        failures = failures_of(states)
        if STOPPED in failures:
            return Cancelled(message=STOPPED)
        if not all(state.is_completed() for state in states):
            return Failed(message="\n".join(failures) or "A trial's worker ended each time that it was tried.")
        return None

    with prefect_server():
        return ablate(study.name, target, return_state=True), states


@task(name="trial", task_run_name="{name}", cache_policy=NO_CACHE)
def run_trial(name: str, errand: Errand, site: Site) -> Any:
    return site.run(errand)


def _result(study: Study, trial: Trial, state: State[Any]) -> Result:
    if not state.is_completed():
        return Result(trial, [], {})
    client, experiment = open_experiment()
    stages = []
    for stage in state.result():
        query = f"tags.fingerprint = '{stage['fingerprint']}' and attributes.status = 'FINISHED'"
        stages.append(Finished(**stage, run=next(iter(client.search_runs([experiment], query)), None)))
    return Result(trial, stages, measured(stages, changed_kinds(study)))
