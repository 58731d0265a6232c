"""MLflow: a SQLite file, or the user's server."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from gnnfair.runs.store import replace_file
from gnnfair.tracking.options import Tracking
from gnnfair.tracking.protocol import Outcome
from gnnfair.tracking.secrets import without_credentials
from gnnfair.tracking.snapshot import Snapshot, key_part

_ID = "gnnfair.id"
_METRICS_A_REQUEST = 1000
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # the default keeps trying for minutes
    "MLFLOW_TRUNCATE_LONG_VALUES": "true",
}


class MlflowTracker:
    def __init__(self, tracking: Tracking) -> None:
        assert tracking.mlflow_uri
        self._file, self._experiment = tracking.mlflow_file, tracking.mlflow_experiment
        self.is_remote = self._file is None
        self._uri = f"sqlite:///{self._file}" if self._file else without_credentials(tracking.mlflow_uri)
        os.environ.update(_ENVIRONMENT)
        if self.is_remote and (address := urlsplit(tracking.mlflow_uri)).username:
            # The client copies its address into errors and artifacts' locations.
            os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(address.username)
            if address.password:
                os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(address.password)
        import mlflow

        self._mlflow = mlflow
        if self._file:
            import_module("mlflow.store.tracking.sqlalchemy_store")  # now, while the model trains

    def put(self, run: Snapshot, tags: list[str], step: Callable[[], None]) -> Outcome:
        with FileLock(f"{self._file}.lock") if self._file else nullcontext():
            if self._file and not self._file.exists():
                # A store whose making was cut short never opens again.
                replace_file(self._file, lambda draft: self._mlflow.MlflowClient(f"sqlite:///{draft}"))
            step()
            client = self._mlflow.MlflowClient(self._uri)
            experiment = self._experiment_id(client)
            step()
            known = client.search_runs([experiment], f"tags.`{_ID}` = '{run.id}'", max_results=1)
            copy = (known[0] if known else client.create_run(experiment, None, {_ID: run.id}, run.name)).info
            if tags:
                step()
                client.log_batch(copy.run_id, tags=self._tags({f"tags/{key_part(tag)}": tag for tag in tags}))
            if copy.status == "FINISHED":
                return "present", copy.run_id
            self._fill(client, copy, run, step)
            return "sent", copy.run_id

    def _experiment_id(self, client: Any) -> str:
        if found := client.get_experiment_by_name(self._experiment):
            return found.experiment_id
        # The default for a file is under whichever folder the command is typed in.
        files = Path(f"{self._file}.artifacts").as_uri() if self._file else None
        return client.create_experiment(self._experiment, files)

    def _fill(self, client: Any, copy: Any, run: Snapshot, step: Callable[[], None]) -> None:
        entities = self._mlflow.entities
        texts = {key: str(value) for key, value in run.results.items() if isinstance(value, str | bool)}
        curves = {key: {0: float(value)} for key, value in run.results.items() if key not in texts}
        # With one timestamp, what a try that broke off has stored is not stored twice.
        metrics = [
            entities.Metric(key, value, copy.start_time, epoch)
            for key, curve in (curves | run.curves).items()
            for epoch, value in curve.items()
        ]
        step()
        params = [entities.Param(key, str(value)) for key, value in run.settings.items()]
        client.log_batch(copy.run_id, params=params, tags=self._tags(texts))
        for start in range(0, len(metrics), _METRICS_A_REQUEST):
            step()
            client.log_batch(copy.run_id, metrics=metrics[start : start + _METRICS_A_REQUEST])
        for file in run.files:
            step()
            client.log_artifact(copy.run_id, str(file))
        step()
        client.set_terminated(copy.run_id)

    def _tags(self, texts: dict[str, str]) -> list[Any]:
        return [self._mlflow.entities.RunTag(key, text) for key, text in texts.items()]
