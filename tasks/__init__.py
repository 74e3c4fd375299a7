"""One module for each stage of `dvc.yaml`, and what they share.

Importing this package sets up the libraries' environment, so it happens before any of them is loaded.
"""

import os

from tasks.credentials import separate_logins

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",  # `datasets` would report even a local file's loading
    "ITERATIVE_DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
# MLflow would wait minutes for a server that is gone. The outbox tries again instead.
IMPATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}

for _name, _value in (NO_TELEMETRY | IMPATIENCE).items():
    os.environ.setdefault(_name, _value)
separate_logins()
