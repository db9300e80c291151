"""Opening an MLflow store, and making a new SQLite one."""

from __future__ import annotations

import logging
import shlex
import sqlite3
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlparse

from filelock import FileLock, Timeout

from ratexp.errors import RatexpError, describe
from ratexp.framework.files import PARTIAL_PREFIX
from ratexp.framework.masking import masked_addresses
from ratexp.framework.tracking.address import MlflowStore, sqlite_uri
from ratexp.framework.tracking.time_limits import TimeLimited, mlflow_settings, within

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

PATIENCE = 20.0  # seconds for each call, unless training waits for it
_SECONDS_FOR_THE_LOCK = 3


def connect(store: MlflowStore, patience: float = PATIENCE) -> tuple[MlflowClient, str]:
    """Return a client and the experiment's id. Many processes may call this on an empty store at once."""
    client = open_client(store, patience)
    return client, _experiment_id(client, store)


def import_mlflow(store: MlflowStore) -> None:
    """Do the slow imports, which are no fault of the store and must not count against its time."""
    with mlflow_settings(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # for MLflow's bars, which are off
        import_module("mlflow.store.tracking.sqlalchemy_store" if store.is_database else "mlflow")
    # It logs a locked or full database with a traceback, and then raises the error that ratexp reports.
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def open_client(store: MlflowStore, patience: float = PATIENCE) -> MlflowClient:
    """Return a client whose every call raises after `patience` seconds with no answer."""
    import_mlflow(store)
    from mlflow import MlflowClient

    if store.file:
        with mlflow_settings():
            _prepare_file(store.file)

    def open_it() -> MlflowClient:
        if store.is_database:
            with database_of(store):  # fails at once where MLflow would try again for minutes
                if store.artifact_folder:
                    _follow_move(store.file, store.artifact_folder)
        return MlflowClient(store.uri)

    return cast(
        "MlflowClient", TimeLimited(within(patience, store.location, open_it), patience, store.location)
    )


@contextmanager
def database_of(store: MlflowStore) -> Iterator[Any]:
    """A transaction in the store's own tables, for what MLflow has no call to do."""
    from sqlalchemy import NullPool, create_engine

    with create_engine(store.uri, poolclass=NullPool).begin() as transaction:
        yield transaction


def artifacts_of(store: MlflowStore, run: Any) -> ArtifactRepository:
    """Return a run's artifacts. Files may be large, so these calls have no time limit of ours."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    uri = run.info.artifact_uri
    address = urlparse(uri)
    if store.is_database and address.scheme == "mlflow-artifacts" and not address.netloc:
        if not store.artifact_folder:
            raise RatexpError(
                "this experiment keeps its artifacts behind an MLflow server. Give that server's address"
            )
        uri = (store.artifact_folder / address.path.lstrip("/")).as_uri()
    repository = within(PATIENCE, store.location, partial(get_artifact_repository, uri, store.uri))
    return cast("ArtifactRepository", TimeLimited(repository, None, store.location))


def summarised(error: Exception, store: MlflowStore) -> str:
    """Put a store's failure in one line, with no password."""
    driver_error = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
    text = masked_addresses(describe(driver_error))
    if "API request to" in text and "failed with exception" in text:
        return "the server does not answer"
    if "out-of-date database schema" in text:
        command = f"mlflow db upgrade {shlex.quote(masked_addresses(store.uri))}"
        return (
            f"another version of MLflow wrote its tables. If that was an older one, back the store up and "
            f"run `{command}`. Otherwise upgrade MLflow"
        )
    return text.splitlines()[0][:300].rstrip(".")


def _prepare_file(file: Path) -> None:
    """Make the store if it is new. Migrations that race, or are cut short, leave one that never opens."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with _locked(file):
        if file.exists():
            return
    with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=file.parent) as scratch:
        fresh = Path(scratch, "new.db")
        _write_empty_store(fresh)  # takes seconds, so nobody should wait for the lock meanwhile
        with _locked(file):
            if not file.exists():
                fresh.replace(file)


def _write_empty_store(file: Path) -> None:
    from mlflow import MlflowClient

    MlflowClient(sqlite_uri(file)).search_experiments(max_results=1)


def _locked(file: Path) -> Any:
    try:
        return FileLock(f"{file}.lock").acquire(timeout=_SECONDS_FOR_THE_LOCK)
    except Timeout:
        raise RatexpError(f"another process holds {file.name}.lock") from None


def _follow_move(file: Path | None, here: Path) -> None:
    """Correct the absolute paths of artifacts in a store that was moved together with them."""
    if not file or not here.is_dir():
        return
    with closing(sqlite3.connect(file, timeout=PATIENCE)) as database, database:
        query = "select distinct artifact_location from experiments where artifact_location like ?"
        for (before,) in database.execute(query, [f"file:%/{here.name}"]).fetchall():
            if before != here.as_uri() and _has_run_of(database, before, here):
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    change = f"update {table} set {column} = replace({column}, ?, ?)"
                    database.execute(change, [before, here.as_uri()])


def _has_run_of(database: sqlite3.Connection, location: str, folder: Path) -> bool:
    """Whether the artifacts came along, or only the database moved."""
    runs = database.execute("select run_uuid from runs where instr(artifact_uri, ?) = 1", [location])
    return any((folder / run_id).is_dir() for (run_id,) in runs.fetchall())


def _experiment_id(client: MlflowClient, store: MlflowStore) -> str:
    from mlflow.exceptions import MlflowException

    experiment = client.get_experiment_by_name(store.experiment)
    if experiment is None:
        artifacts = store.artifact_folder.as_uri() if store.artifact_folder else None
        try:
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(store.experiment, artifacts, kind)
        except MlflowException:
            experiment = client.get_experiment_by_name(store.experiment)  # another worker was quicker
            if experiment is None:
                raise
    if experiment.lifecycle_stage == "deleted":
        raise RatexpError(
            f"The experiment {store.experiment!r} was deleted and MLflow keeps its name. "
            f"Set tracking.experiment, or run `mlflow experiments restore -x {experiment.experiment_id}`"
        )
    return experiment.experiment_id
