"""What runs many stages: workspaces and their presets, the Prefect flow, and the `ulmfit` command."""

import tasks  # noqa: F401  (switches telemetry off before DVC, Prefect or MLflow is loaded)
