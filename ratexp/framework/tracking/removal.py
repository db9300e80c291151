"""Taking back metrics and params that later work has outdated. MLflow has no call for it."""

from __future__ import annotations

import tempfile
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ratexp.framework.tracking.address import MlflowStore
from ratexp.framework.tracking.connection import PATIENCE, artifacts_of, database_of
from ratexp.framework.tracking.time_limits import within

if TYPE_CHECKING:
    from mlflow import MlflowClient

PARENT_TAG = "mlflow.parentRunId"


def without(
    store: MlflowStore, client: MlflowClient, run: Any, metrics: Collection[str], params: Collection[str]
) -> Any:
    """Return the run less these metrics and params: itself in a database, and a copy behind a server."""
    if store.is_database:
        within(PATIENCE, store.location, lambda: _delete_rows(store, run.info.run_id, metrics, params))
        return client.get_run(run.info.run_id)
    return client.get_run(_replace_by_copy(store, client, run, metrics, params))


def _delete_rows(store: MlflowStore, run_id: str, metrics: Collection[str], params: Collection[str]) -> None:
    from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric, SqlParam
    from sqlalchemy import delete

    with database_of(store) as database:
        for table, keys in ((SqlMetric, metrics), (SqlLatestMetric, metrics), (SqlParam, params)):
            database.execute(delete(table).where(table.run_uuid == run_id, table.key.in_(list(keys))))


def _replace_by_copy(
    store: MlflowStore, client: MlflowClient, old: Any, metrics: Collection[str], params: Collection[str]
) -> str:
    """Copy all else that the run has, the user's own additions too, and move it to the deleted runs."""
    from mlflow.entities import Param, RunTag

    old_id, experiment = old.info.run_id, old.info.experiment_id
    new = client.create_run(experiment, old.info.start_time, run_name=old.info.run_name)
    new_id = new.info.run_id
    kept = [
        point for key in old.data.metrics.keys() - metrics for point in client.get_metric_history(old_id, key)
    ]
    client.log_batch(
        new_id, kept, [Param(*param) for param in old.data.params.items() if param[0] not in params]
    )
    if old.inputs.dataset_inputs:
        client.log_inputs(new_id, old.inputs.dataset_inputs)
    with tempfile.TemporaryDirectory() as folder:
        artifacts_of(store, old).download_artifacts("", folder)
        artifacts_of(store, new).log_artifacts(folder)
    # The tags come last, since one of them makes this the folder's run.
    client.log_batch(new_id, tags=[RunTag(*tag) for tag in old.data.tags.items()])
    for child in client.search_runs([experiment], f"tags.`{PARENT_TAG}` = '{old_id}'", max_results=10_000):
        client.set_tag(child.info.run_id, PARENT_TAG, new_id)
    client.delete_run(old_id)
    return new_id
