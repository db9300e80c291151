"""Keeping one MLflow run in step with one folder."""

from __future__ import annotations

import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ratexp.store import RunFolder, SweepFolder
from ratexp.store.manifest import Manifest, Status
from ratexp.tracking.address import MlflowStore
from ratexp.tracking.connection import PATIENCE, artifacts_of, connect, open_client, summarised
from ratexp.tracking.contents import Contents, Point, curve_points, run_contents, sweep_contents
from ratexp.tracking.description import description_tags
from ratexp.tracking.outdated import PARENT_TAG, without_metrics
from ratexp.tracking.patience import NoAnswer

if TYPE_CHECKING:
    from mlflow import MlflowClient

ID_TAG, FOLDER_TAG = "ratexp.id", "ratexp.folder"
_STATUS = {
    "waiting": "SCHEDULED",
    "running": "RUNNING",
    "finished": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}
_SECONDS_BETWEEN_CURVE_UPLOADS = 5
_SHORT_PATIENCE = 4.0


class Mirror:
    """Syncing twice changes nothing, and a store's failure never raises: it is left in `problem`.

    The MLflow run is found by a tag that holds the folder's id, so no crash can separate the two.
    `metrics` names the keys that ratexp has logged there. All others are the user's, and are left alone.
    """

    def __init__(self, store: MlflowStore | None, folder: RunFolder | SweepFolder) -> None:
        self.store, self.folder = store, folder
        self.run_id: str | None = None
        self.problem: str | None = None
        self.metrics: set[str] = set()
        self._stored: dict[str, set[tuple[int, float]]] = {}
        self._waiting: list[Mapping[str, float]] = []
        self._last_upload = time.monotonic()

    def sync(self, *, files: bool = True, status: Status | None = None) -> None:
        """Send whatever the folder holds now, and last its status, or the one that it could not record."""
        if self.store is None:
            return
        contents = (
            run_contents(self.folder) if isinstance(self.folder, RunFolder) else sweep_contents(self.folder)
        )
        manifest = self.folder.manifest
        status = status or manifest.status
        self.metrics |= {key for key, _, _ in contents.points}
        self.metrics |= set(manifest.tracking.metrics if manifest.tracking else ())
        in_a_hurry = status in ("running", "killed") or self.problem is not None
        with self._guarded(self.store):
            client, experiment = connect(self.store, _SHORT_PATIENCE if in_a_hurry else PATIENCE)
            run = self._open(client, experiment, manifest)
            try:
                if files and (outdated := self._outdated(contents.points)):
                    run = without_metrics(self.store, client, run, outdated)
                    self._read_history(client, run)
                self._describe(client, run, contents)
                self._send(client, contents.points)
                if files:
                    self._upload(self.store, run, contents)
            finally:
                if not isinstance(sys.exception(), NoAnswer):  # other failures leave the status due
                    _set_status(client, run.info.run_id, status, manifest.ended_ms)

    def log_curve(self, point: Mapping[str, float]) -> None:
        """Send training's progress, in batches. After a failure the store is left alone until a sync."""
        self._waiting.append(point)
        is_due = time.monotonic() - self._last_upload > _SECONDS_BETWEEN_CURVE_UPLOADS
        if self.store and self.run_id and is_due and not self.problem:
            with self._guarded(self.store):
                self._send(open_client(self.store, _SHORT_PATIENCE), curve_points(self._waiting))
            self._waiting, self._last_upload = [], time.monotonic()

    @contextmanager
    def _guarded(self, store: MlflowStore) -> Iterator[None]:
        try:
            yield
            self.problem = None
        except Exception as error:  # drivers, HTTP and MLflow each have their own
            self.problem = summarised(error, store)

    def _open(self, client: MlflowClient, experiment: str, manifest: Manifest) -> Any:
        """Find or create the MLflow run."""
        run = _find(client, experiment, self.folder.mirror_id)
        if run is None:
            tags = {ID_TAG: self.folder.mirror_id, "mlflow.source.name": "ratexp"}
            run = client.create_run(experiment, manifest.started_ms, tags, manifest.name[:240])
        if run.info.run_id != self.run_id or self.problem:  # a call that was given up may have arrived
            self._read_history(client, run)
        return run

    def _read_history(self, client: MlflowClient, run: Any) -> None:
        self._stored = {
            key: {(point.step, point.value) for point in client.get_metric_history(run.info.run_id, key)}
            for key in run.data.metrics
        }
        self.run_id = run.info.run_id

    def _outdated(self, points: Iterable[Point]) -> set[str]:
        """Those of ratexp's metrics whose chart has a point that the folder no longer has."""
        current = defaultdict(set)
        for key, step, value in points:
            current[key].add((step, value))
        return {key for key in self.metrics & self._stored.keys() if self._stored[key] - current[key]}

    def _describe(self, client: MlflowClient, run: Any, contents: Contents) -> None:
        from mlflow.entities import Param, RunTag

        tags = {FOLDER_TAG: str(self.folder.path), **contents.tags}
        tags |= description_tags(contents.description, run.data.tags)
        sweep = SweepFolder.around(self.folder) if isinstance(self.folder, RunFolder) else None
        if sweep and (parent := _find(client, run.info.experiment_id, sweep.mirror_id)):
            tags[PARENT_TAG] = parent.info.run_id
        params = [Param(key, value) for key, value in contents.params.items() if key not in run.data.params]
        client.log_batch(run.info.run_id, params=params, tags=[RunTag(*tag) for tag in tags.items()])

    def _send(self, client: MlflowClient, points: Iterable[Point]) -> None:
        from mlflow.entities import Metric

        new = [
            (key, step, value)
            for key, step, value in dict.fromkeys(points)
            # MLflow would turn an infinity into 1.8e308.
            if math.isfinite(value) and (step, value) not in self._stored.get(key, ())
        ]
        if new and self.run_id:
            now = int(time.time() * 1000)
            client.log_batch(self.run_id, metrics=[Metric(key, value, now, step) for key, step, value in new])
            for key, step, value in new:
                self._stored.setdefault(key, set()).add((step, value))

    def _upload(self, store: MlflowStore, run: Any, contents: Contents) -> None:
        artifacts = artifacts_of(store, run)
        for file in contents.files:
            inside = file.parent.relative_to(self.folder.path).as_posix()
            artifacts.log_artifact(str(file), None if inside == "." else inside)


def _set_status(client: MlflowClient, run_id: str, status: Status, ended_ms: int | None) -> None:
    if status in ("waiting", "running"):
        client.update_run(run_id, _STATUS[status])
    else:
        client.set_terminated(run_id, _STATUS[status], ended_ms)


def _find(client: MlflowClient, experiment: str, folder_id: str) -> Any:
    runs = client.search_runs([experiment], f"tags.`{ID_TAG}` = '{int(folder_id, 16):032x}'", max_results=1)
    return runs[0] if runs else None
