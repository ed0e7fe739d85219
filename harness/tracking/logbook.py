"""Writing views to MLflow. It can be stopped at any moment: the next time completes what was begun."""

import tempfile
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from harness.files import atomic, files_under
from harness.sweep.records import Sweep
from harness.sweep.store import Store
from harness.tracking import database
from harness.tracking.view import RunView


class Logbook:
    def __init__(self, store: Store, tracking_uri: str | None) -> None:
        """For the home's own database, the working folder must be the home."""
        self.artifact_root = None
        if tracking_uri is None:
            if not database.database(store).exists():
                with atomic(database.database(store)) as draft:  # MLflow cannot open a half-made database
                    MlflowClient(f"sqlite:///mlruns/{draft.name}").search_experiments(max_results=1)
            database.relocate(store)
            self.artifact_root = database.artifact_root(store)
        self.client = MlflowClient(tracking_uri or database.URI)

    def write(self, sweep: Sweep, views: list[RunView]) -> None:
        experiment = self.client.get_experiment_by_name(sweep.experiment)
        if experiment and experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        experiment_id = (
            experiment.experiment_id
            if experiment
            else self.client.create_experiment(
                sweep.experiment, self.artifact_root, {"mlflow.experimentKind": "custom_model_development"}
            )
        )
        identity = {"harness.sweep": database.identity(sweep)}
        runs = self._runs(experiment_id, identity["harness.sweep"])

        def run_of(view: RunView, tags: dict[str, str]) -> Run:
            tags = identity | tags | {"harness.run": view.name, "mlflow.source.name": "harness"}
            return runs.get(view.name) or self.client.create_run(
                experiment_id, _ms(view.started), tags, view.title or view.name
            )

        parent = run_of(views[0], {})
        for view in views[1:]:
            self._update(run_of(view, {"mlflow.parentRunId": parent.info.run_id}), view)
        self._update(parent, views[0])
        for name in runs.keys() - {view.name for view in views}:
            if runs[name].info.status == "RUNNING" and runs[name].info.lifecycle_stage == "active":
                self.client.set_terminated(runs[name].info.run_id, "KILLED")

    def _runs(self, experiment_id: str, sweep: str) -> dict[str, Run]:
        runs: dict[str, Run] = {}
        token = None
        while True:
            page = self.client.search_runs(
                [experiment_id], f"tags.`harness.sweep` = '{sweep}'", ViewType.ALL, page_token=token
            )
            runs |= {run.data.tags["harness.run"]: run for run in page}
            if not (token := page.token):
                return runs

    def _update(self, run: Run, view: RunView) -> None:
        if run.data.tags.get("harness.revision") == view.revision or run.info.lifecycle_stage == "deleted":
            return
        run_id = run.info.run_id
        self.client.log_batch(
            run_id,
            metrics=[Metric(key, value, _ms(when), step) for key, value, when, step in view.points()],
            params=[Param(key, value) for key, value in view.params.items() if key not in run.data.params],
            tags=[RunTag(key, value) for key, value in view.tags.items()],
        )
        if run.data.tags.get("harness.files") != view.files:  # models are not sent again for a changed tag
            with tempfile.TemporaryDirectory() as scratch:
                for folder, destination in view.artifacts(Path(scratch)):
                    if files_under(folder):
                        self.client.log_artifacts(run_id, str(folder), destination)
            self.client.set_tag(run_id, "harness.files", view.files)
        if view.status == "RUNNING":
            self.client.update_run(run_id, "RUNNING")
        else:
            self.client.set_terminated(run_id, view.status, _ms(view.ended))
        self.client.set_tag(run_id, "harness.revision", view.revision)  # last: it says that all else is there


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
