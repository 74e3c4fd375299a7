"""The Prefect flow: a task for each trial, then the record in MLflow and the table."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from flows.ablation import worker
from flows.ablation.comparison import Comparison, Result
from flows.ablation.measures import Finished, measured
from flows.ablation.record import record_study
from flows.ablation.scratch import create_scratch
from flows.ablation.study import Study, load_study
from flows.ablation.trials import Trial, changed_kinds, plan_trials
from flows.orchestration import TaskLog, final_state, flow_session, heavy_jobs, stop_on_signals
from flows.processes import StageProcesses
from tasks.dag import cache_settings
from tasks.layout import TRIALS, link_code
from tasks.mlflow_store import open_experiment
from tasks.params import parse_params
from tasks.stage import read_params
from tasks.tracking import TRIAL_VARIABLE
from ulmfit.errors import UserError, tell
from ulmfit.files import read_json


def run_study(name: str, target: str, seeds: int, jobs: int | None, assignments: Sequence[str]) -> None:
    study, written = load_study(name), read_params()
    link_code(Path())
    trials = plan_trials(study, written, target, seeds, assignments)
    settings = [parse_params(trial.written) for trial in trials]
    if any(params.pretrain.enabled and params.pretrain.random_weights for params in settings):
        tell(["This study pretrains from random weights. If that takes too long, add --set pretrain.max_tokens=2e6."])
    jobs = jobs or min(heavy_jobs(params.hardware) for params in settings)
    with flow_session("ablate", "study.lock"):
        open_experiment()  # a store that cannot be used is reported once, and not by each trial
        TRIALS.mkdir(exist_ok=True)
        # A killed study's trials may still be at work in their folders, so these get new ones.
        folders, cache = [Path(tempfile.mkdtemp(dir=TRIALS)) for _ in trials], cache_settings()
        for trial, folder in zip(trials, folders, strict=True):
            create_scratch(folder, trial.written, cache)
        runner: Any = ThreadPoolTaskRunner(max_workers=jobs)
        named = [(f"{study.name}: {trial.name}", folder) for trial, folder in zip(trials, folders, strict=True)]
        state = ablate.with_options(task_runner=runner)(target, named, jobs, return_state=True)
        results = [_result(study, trial, folder) for trial, folder in zip(trials, folders, strict=True)]
        shutil.rmtree(TRIALS, ignore_errors=True)
        if any(result.stages for result in results):
            comparison = Comparison(study, target, results)
            print(comparison.markdown(), flush=True)
            tell([f"`ulmfit ui` shows the run {comparison.title!r} in the experiment {record_study(comparison)}."])
    if not state.is_completed():
        raise UserError(state.message or "The flow did not complete.")


@flow(name="ulmfit-ablate")
def ablate(target: str, trials: list[tuple[str, Path]], jobs: int) -> Any:
    processes = StageProcesses(jobs, jobs)
    stop_on_signals(processes)
    return final_state([run_trial.submit(name, folder, target, processes) for name, folder in trials])


@task(name="trial", task_run_name="{name}", cache_policy=NO_CACHE)
def run_trial(name: str, folder: Path, target: str, processes: StageProcesses) -> Any:
    log = TaskLog()
    # As in DVC's own experiments, DVC_ROOT leads the stages to the real workspace's runs and checkpoints.
    variables = {"DVC_ROOT": str(Path.cwd()), TRIAL_VARIABLE: name}
    done = processes.run([worker.__name__, target], log.hear, heavy=True, folder=folder, variables=variables)
    return done or log.failure(name)


def _result(study: Study, trial: Trial, folder: Path) -> Result:
    if not (folder / worker.OUTCOME).exists():
        return Result(trial, [], {})
    client, experiment = open_experiment()
    stages = []
    for stage in read_json(folder / worker.OUTCOME):
        query = f"tags.fingerprint = '{stage['fingerprint']}' and attributes.status = 'FINISHED'"
        stages.append(Finished(**stage, run=next(iter(client.search_runs([experiment], query)), None)))
    return Result(trial, stages, measured(stages, changed_kinds(study)))
