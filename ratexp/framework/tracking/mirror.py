"""Keeping one MLflow run in step with one folder."""

from __future__ import annotations

import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ratexp.contracts.result import HEADLINE
from ratexp.framework.store import RunFolder, SweepFolder
from ratexp.framework.store.manifest import Status
from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.connection import PATIENCE, artifacts_of, connect, open_client, summarised
from ratexp.framework.tracking.contents import Contents, run_contents, sweep_contents
from ratexp.framework.tracking.description import description_tags, jobs_link
from ratexp.framework.tracking.metrics import NO_VALUE, Point, curve_points
from ratexp.framework.tracking.removal import PARENT_TAG, without
from ratexp.framework.tracking.time_limits import NoAnswer

if TYPE_CHECKING:
    from mlflow import MlflowClient

ID_TAG, FOLDER_TAG = "ratexp.id", "ratexp.folder"
_OWN_NAME_TAG = "mlflow.ratexp.name"  # the UI hides tags that start with mlflow.
_DROPPED_TAG = "ratexp.dropped"
_BEST_ID_TAG = "best_run_id"
_NAME_LENGTH = 240
_STATUS = {
    "waiting": "SCHEDULED",
    "running": "RUNNING",
    "finished": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}
_SHORT_PATIENCE = 4.0
_DIGEST_LENGTH = 12

History = dict[str, set[tuple[int, float]]]  # the steps and values that MLflow has of each metric


@dataclass(frozen=True)
class Mirror:
    """What is known of a folder's MLflow run. Each call returns what is known after it.

    A call that is repeated changes nothing, and a store's failure never raises: it is left in `problem`.
    The MLflow run is found by a tag that holds the folder's id, so no crash can separate the two.
    `metrics` names the keys that ratexp has logged there. All others are the user's, and are left alone.
    """

    store: MlflowStore
    folder: RunFolder | SweepFolder
    run_id: str | None = None
    problem: str | None = None
    metrics: frozenset[str] = frozenset()
    is_whole: bool = False

    def synced(self, *, files: bool = True, status: Status | None = None) -> Mirror:
        """Send whatever the folder holds now, and last its status, or the one given."""
        folder, manifest = self.folder, self.folder.manifest
        status = status or manifest.status
        contents = run_contents(folder) if isinstance(folder, RunFolder) else sweep_contents(folder, status)
        metrics = self.metrics.union(
            (key for key, _, _ in contents.points), manifest.tracking.metrics if manifest.tracking else ()
        )
        in_a_hurry = status in ("running", "killed") or self.problem is not None
        run_id, problem = self.run_id, None
        try:
            client, experiment = connect(self.store, _SHORT_PATIENCE if in_a_hurry else PATIENCE)
            run = _find(client, experiment, folder.mirror_id) or self._restore_or_create(client, experiment)
            run_id = run.info.run_id
            try:
                wanted = metrics if files else {key for key, _, _ in contents.points}
                history = _history(client, run_id, wanted & run.data.metrics.keys())
                outdated = _outdated(history, contents.points)
                if self.store.is_database and _lacks_headlines(history, contents.points):
                    outdated = set(history)  # a run's overview lists metrics as they came, so all go in again
                params = {key for key, value in run.data.params.items() if contents.is_outdated(key, value)}
                if files and (outdated or params):
                    run = without(self.store, client, run, outdated, params)
                    run_id, history = (
                        run.info.run_id,
                        {key: history[key] for key in history.keys() - outdated},
                    )
                self._describe(client, run, contents)
                _unlist(client, experiment, contents.dropped)
                _name_datasets(client, run, contents.datasets)
                _send(client, run_id, contents.points, history)
                if files:
                    self._upload(run, contents)
            finally:
                if not isinstance(sys.exception(), NoAnswer):  # other failures leave the status due
                    _set_status(client, run, status, manifest.ended_ms)
        except Exception as error:  # drivers, HTTP and MLflow each have their own
            problem = summarised(error, self.store)
        return replace(self, run_id=run_id, problem=problem, metrics=metrics, is_whole=files and not problem)

    def with_curves(self, curves: Iterable[Mapping[str, float]]) -> Mirror:
        """Send training's progress. After a failure the store is left alone until a sync."""
        if self.run_id and not self.problem:
            points = list(curve_points(curves))
            try:
                client = open_client(self.store, _SHORT_PATIENCE)
                _send(client, self.run_id, points, _history(client, self.run_id, {p[0] for p in points}))
            except Exception as error:
                return replace(self, problem=summarised(error, self.store))
        return self

    def _restore_or_create(self, client: MlflowClient, experiment: str) -> Any:
        """Bring back the folder's run if `ratexp drop` deleted it. One that the user deleted stays so."""
        from mlflow.entities import ViewType

        dropped = _find(client, experiment, self.folder.mirror_id, ViewType.DELETED_ONLY)
        if dropped and _DROPPED_TAG in dropped.data.tags:
            client.restore_run(dropped.info.run_id)
            client.delete_tag(dropped.info.run_id, _DROPPED_TAG)
            return client.get_run(dropped.info.run_id)
        manifest = self.folder.manifest
        name = manifest.name[:_NAME_LENGTH]
        tags = {ID_TAG: self.folder.mirror_id, _OWN_NAME_TAG: name}
        return client.create_run(experiment, manifest.started_ms, tags, name)

    def _describe(self, client: MlflowClient, run: Any, contents: Contents) -> None:
        from mlflow.entities import Param, RunTag

        name = self.folder.manifest.name[:_NAME_LENGTH]
        tags = {**contents.tags, ID_TAG: self.folder.mirror_id, FOLDER_TAG: str(self.folder.path)}
        if run.data.tags.get(_OWN_NAME_TAG, name) != name:  # a name given in the UI stays until then
            tags["mlflow.runName"] = name
        tags[_OWN_NAME_TAG] = name
        if contents.best:
            tags |= _mark_best(client, run, contents.best)
        link = jobs_link(run) if isinstance(self.folder, SweepFolder) else ""
        tags |= description_tags(link + contents.description, run.data.tags)
        sweep = SweepFolder.around(self.folder) if isinstance(self.folder, RunFolder) else None
        if sweep and (parent := _find(client, run.info.experiment_id, sweep.mirror_id)):
            tags[PARENT_TAG] = parent.info.run_id
        params = [Param(key, value) for key, value in contents.params.items() if key not in run.data.params]
        new_tags = [RunTag(key, value) for key, value in tags.items() if run.data.tags.get(key) != value]
        client.log_batch(run.info.run_id, params=params, tags=new_tags)

    def _upload(self, run: Any, contents: Contents) -> None:
        artifacts = artifacts_of(self.store, run)
        for file in contents.files:
            inside = file.parent.relative_to(self.folder.path).as_posix()
            artifacts.log_artifact(str(file), None if inside == "." else inside)


def _mark_best(client: MlflowClient, parent: Any, best: RunFolder) -> dict[str, str]:
    """Tag the winner of a search as `best`, in place of any earlier one. Returns the parent's tag for it."""
    winner = _find(client, parent.info.experiment_id, best.mirror_id)
    if winner is None:
        return {}
    if parent.data.tags.get(_BEST_ID_TAG) not in (None, winner.info.run_id):
        client.set_tag(parent.data.tags[_BEST_ID_TAG], "best", "false")
    client.set_tag(winner.info.run_id, "best", "true")
    return {_BEST_ID_TAG: winner.info.run_id}


def _unlist(client: MlflowClient, experiment: str, folder_ids: Iterable[str]) -> None:
    """Move these folders' runs to MLflow's deleted runs, from where they can be restored."""
    for folder_id in folder_ids:
        if run := _find(client, experiment, folder_id):
            client.set_tag(run.info.run_id, _DROPPED_TAG, "true")
            client.delete_run(run.info.run_id)


def _name_datasets(client: MlflowClient, run: Any, datasets: Mapping[str, str]) -> None:
    """Fill the UI's Dataset column. The digest is the start of ratexp's hash, which covers every row."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    named = {each.dataset.digest for each in run.inputs.dataset_inputs}
    inputs = [
        DatasetInput(
            Dataset(
                name[:200], data_hash[:_DIGEST_LENGTH], "code", json.dumps({"tags": {"data_hash": data_hash}})
            ),
            [InputTag("mlflow.data.context", "training")],
        )
        for data_hash, name in datasets.items()
        if data_hash[:_DIGEST_LENGTH] not in named
    ]
    if inputs:
        client.log_inputs(run.info.run_id, inputs)


def _history(client: MlflowClient, run_id: str, keys: Iterable[str]) -> History:
    histories = {key: client.get_metric_history(run_id, key) for key in keys}
    return {
        key: {(each.step, NO_VALUE if math.isnan(each.value) else each.value) for each in points}
        for key, points in histories.items()
    }


def _outdated(history: History, points: Iterable[Point]) -> set[str]:
    """The metrics whose chart has a point that the folder no longer has."""
    current = defaultdict(set)
    for key, step, value in points:
        current[key].add((step, value))
    return {key for key, stored in history.items() if stored - current[key]}


def _lacks_headlines(history: History, points: Iterable[Point]) -> bool:
    """Whether a headline is among the points that MLflow has yet to get."""
    sent = (key for key, _, value in points if math.isfinite(value))
    return any(key.startswith(HEADLINE) and key not in history for key in sent)


def _send(client: MlflowClient, run_id: str, points: Iterable[Point], history: History) -> None:
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    new = [
        Metric(key, math.nan if value == NO_VALUE else float(value), now, step)
        for key, step, value in dict.fromkeys(points)
        # MLflow would turn an infinity into 1.8e308.
        if math.isfinite(value) and (step, value) not in history.get(key, ())
    ]
    if new:
        client.log_batch(run_id, metrics=new)


def _set_status(client: MlflowClient, run: Any, status: Status, ended_ms: int | None) -> None:
    if status not in ("waiting", "running"):
        client.set_terminated(run.info.run_id, _STATUS[status], ended_ms)
    elif run.info.status != _STATUS[status]:
        client.update_run(run.info.run_id, _STATUS[status])


def _find(client: MlflowClient, experiment: str, folder_id: str, view: int = 1) -> Any:
    """The folder's newest run in one of MLflow's ViewTypes, where 1 has the active runs, or None."""
    query = f"tags.`{ID_TAG}` = '{int(folder_id, 16):032x}'"
    runs = client.search_runs([experiment], query, view, max_results=1)
    return runs[0] if runs else None
