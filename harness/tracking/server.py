"""MLflow's own server, as `harness ui` runs it: with no accounts and with artifacts on disk."""

import sys
from typing import Any

from mlflow.server.fastapi_app import app as mlflow_app
from starlette.responses import JSONResponse

# The UI asks whether there is a user, and a cloud store. MLflow says no with errors, which fill the browser's console.
PROBES = ("/mlflow/users/current", "/mlflow/artifacts/presigned-download-url")

# MLflow tries to import its accounts anew in many requests, and others that meet the half-made module fail.
sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]


class _App:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        is_probe = scope["type"] == "http" and scope["path"].endswith(PROBES)
        await (JSONResponse({}) if is_probe else mlflow_app)(scope, receive, send)


app = _App()
