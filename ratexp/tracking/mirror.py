"""Keeping one MLflow run in step with one folder."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from ratexp.errors import describe
from ratexp.interrupts import postponed_interrupts
from ratexp.store import RunFolder, SweepFolder
from ratexp.tracking.connection import MlflowStore, connect, without_password
from ratexp.tracking.contents import Contents, Point, curve_points, run_contents, sweep_contents

ID_TAG, FOLDER_TAG = "ratexp.id", "ratexp.folder"
_STATUS = {
    "waiting": "SCHEDULED",
    "running": "RUNNING",
    "finished": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}
_SECONDS_BETWEEN_CURVE_UPLOADS = 5


class Mirror:
    """Syncing twice changes nothing, and a store's failure never raises: it is left in `problem`.

    The MLflow run is found by a tag that holds the folder's id, so no crash can separate the two.
    """

    def __init__(self, store: MlflowStore | None, folder: RunFolder | SweepFolder) -> None:
        self.store, self.folder = store, folder
        self.run_id: str | None = None
        self.problem: str | None = None
        self._sent: dict[tuple[str, int], float] = {}
        self._waiting: list[Mapping[str, float]] = []
        self._last_upload = time.monotonic()

    def sync(self, *, files: bool = True, status: str | None = None) -> None:
        """Send whatever the folder holds now, and last its status, or the one that it could not record."""
        if self.store is None:
            return
        contents = (
            run_contents(self.folder) if isinstance(self.folder, RunFolder) else sweep_contents(self.folder)
        )
        manifest = self.folder.manifest | ({"status": status} if status else {})
        with self._guarded():
            self._sync(self.store, manifest, contents, files)

    def log_curve(self, point: Mapping[str, float]) -> None:
        """Live progress, in batches. After a failure the store is left alone until the next sync."""
        self._waiting.append(point)
        if (
            self.run_id
            and not self.problem
            and time.monotonic() - self._last_upload > _SECONDS_BETWEEN_CURVE_UPLOADS
        ):
            with self._guarded():
                self._send(curve_points(self._waiting))
            self._waiting, self._last_upload = [], time.monotonic()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        # An SQLite write that is cut short keeps its lock, and the run could not be marked as killed.
        with postponed_interrupts() if self.store and self.store.file else nullcontext():
            try:
                yield
                self.problem = None
            except Exception as error:  # drivers, HTTP and MLflow each have their own
                self.problem = _summarised(error)

    def _sync(self, store: MlflowStore, manifest: Mapping[str, Any], contents: Contents, files: bool) -> None:
        from mlflow.entities import Param, RunTag

        client, _ = connect(store)
        known_params = self._open(store, manifest)
        assert self.run_id
        tags = {
            FOLDER_TAG: str(self.folder.path),
            "mlflow.note.content": contents.description,
            **contents.tags,
        }
        if parent := self._parent(store):
            tags["mlflow.parentRunId"] = parent
        params = [Param(key, value) for key, value in contents.params.items() if key not in known_params]
        client.log_batch(self.run_id, params=params, tags=[RunTag(key, value) for key, value in tags.items()])
        self._send(contents.points)
        for file in contents.files if files else ():
            within = file.parent.relative_to(self.folder.path).as_posix()
            client.log_artifact(self.run_id, str(file), None if within == "." else within)
        if manifest["status"] in ("waiting", "running"):
            client.update_run(self.run_id, _STATUS[manifest["status"]])
        else:
            client.set_terminated(self.run_id, _STATUS[manifest["status"]], manifest.get("ended_ms"))

    def _open(self, store: MlflowStore, manifest: Mapping[str, Any]) -> set[str]:
        """Find or create the run, and learn what it already has. Returns its params' keys."""
        client, experiment = connect(store)
        run = _find(store, self.folder.mirror_id)
        if run is None:
            tags = {ID_TAG: self.folder.mirror_id, "mlflow.source.name": "ratexp"}
            run = client.create_run(experiment, manifest.get("started_ms"), tags, manifest["name"][:240])
        if run.info.run_id != self.run_id:
            self.run_id, self._sent = run.info.run_id, {}
            for key in run.data.metrics:
                history = sorted(client.get_metric_history(run.info.run_id, key), key=lambda m: m.timestamp)
                self._sent |= {(key, metric.step): metric.value for metric in history}
        return set(run.data.params)

    def _parent(self, store: MlflowStore) -> str | None:
        sweep = SweepFolder.around(self.folder) if isinstance(self.folder, RunFolder) else None
        parent = _find(store, sweep.mirror_id) if sweep else None
        return parent.info.run_id if parent else None

    def _send(self, points: Iterable[Point]) -> None:
        from mlflow.entities import Metric

        assert self.store and self.run_id
        # MLflow would turn an infinity into 1.8e308.
        finite = {(key, step): value for key, step, value in points if math.isfinite(value)}
        new = {place: value for place, value in finite.items() if self._sent.get(place) != value}
        if new:
            now = int(time.time() * 1000)
            metrics = [Metric(key, value, now, step) for (key, step), value in new.items()]
            connect(self.store)[0].log_batch(self.run_id, metrics=metrics)
            self._sent |= new


def _find(store: MlflowStore, folder_id: str) -> Any:
    client, experiment = connect(store)
    runs = client.search_runs([experiment], f"tags.`{ID_TAG}` = '{int(folder_id, 16):032x}'", max_results=1)
    return runs[0] if runs else None


def _summarised(error: Exception) -> str:
    cause = getattr(error.__cause__, "orig", error)  # the driver's own words, under SQLAlchemy's and MLflow's
    text = without_password(describe(cause))
    if "API request to" in text and "failed with exception" in text:
        return "the server does not answer"
    return text.splitlines()[0][:300].rstrip(".")
