import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import tasks  # noqa: F401  (switches telemetry off)
from tests import tiny

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tests run side by side


@pytest.fixture(scope="session", autouse=True)
def private_homes(tmp_path_factory):
    """Nothing is read from the user's own settings and servers, or left in their home folder."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PREFECT_HOME", "HF_HOME", "DVC_SITE_CACHE_DIR", "DVC_GLOBAL_CONFIG_DIR", "TRITON_CACHE_DIR"):
            patch.setenv(name, str(home / name.lower()))
        for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
            patch.delenv(name, raising=False)
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("ULMFIT_TEST_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder).resolve()
    excuse = pytest.fail if os.environ.get("CI") else pytest.skip
    return excuse("needs the benchmark data: set ULMFIT_TEST_DATA to its folder")


@pytest.fixture(scope="session")
def tiny_start(tmp_path_factory):
    """A language model's folder, with both directions, that trains in moments."""
    folder = tmp_path_factory.mktemp("tiny") / "model"
    for direction in ("forward", "backward"):
        tiny.language_model(direction).save(folder)
    return folder
