"""Finding and opening an MLflow store."""

from __future__ import annotations

import logging
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ratexp.errors import InputError, RatexpError
from ratexp.files import atomic

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_EXPERIMENT = "ratexp"
_ARTIFACTS = "mlartifacts"
_SCHEMES = ("sqlite", "http", "https", "postgresql", "mysql", "mssql", "databricks")


@dataclass(frozen=True)
class MlflowStore:
    """`location` is an SQLite file's absolute path, or the URI of a server or another database."""

    location: str
    experiment: str = DEFAULT_EXPERIMENT

    @classmethod
    def at(cls, uri: str | None, experiment: str | None = None) -> MlflowStore:
        """The store at `uri`, else at MLFLOW_TRACKING_URI, else mlflow.db in the working folder."""
        uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
        scheme = re.split(r"[:+]", uri)[0]
        if scheme == "sqlite" and ":///" in uri:
            from sqlalchemy.engine import make_url

            uri = make_url(uri).database or "mlflow.db"
        elif scheme in _SCHEMES[1:]:
            return cls(uri, experiment or DEFAULT_EXPERIMENT)
        elif ":" in uri.split("/")[0] or Path(uri).is_dir():
            raise InputError(
                f"MLflow cannot track at {without_password(uri)}. "
                "Give an SQLite file (sqlite:///runs.db) or a server (http://host:5000)."
            )
        return cls(str(Path(uri).expanduser().resolve()), experiment or DEFAULT_EXPERIMENT)

    @property
    def file(self) -> Path | None:
        return Path(self.location) if Path(self.location).is_absolute() else None

    @property
    def uri(self) -> str:
        return _sqlite_uri(self.file) if self.file else self.location

    @property
    def is_server(self) -> bool:
        return self.location.startswith("http")

    def __str__(self) -> str:
        return without_password(self.location)


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^\s]*@", r"\1:***@", text)


@cache
def connect(store: MlflowStore) -> tuple[MlflowClient, str]:
    """A client and the experiment's id. Many processes may call this on an empty store at once."""
    from mlflow import MlflowClient

    # It logs a locked or full database with a traceback, and then raises the error that ratexp reports.
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
    if not store.file:
        client = MlflowClient(store.uri)
        return client, _experiment_id(client, store)
    store.file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{store.file}.lock"):
        if not store.file.exists():
            # Migrations that race, or that Ctrl-C cuts short, leave a store that never opens again.
            with atomic(store.file) as partial:
                MlflowClient(_sqlite_uri(partial)).search_experiments(max_results=1)
        _follow_move(store.file)
        client = MlflowClient(store.uri)
        return client, _experiment_id(client, store)


def _follow_move(file: Path) -> None:
    """MLflow stores where artifacts are as absolute paths, and has no call to change them."""
    here = file.with_name(_ARTIFACTS)
    if not here.is_dir():
        return
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        query = "select distinct artifact_location from experiments where artifact_location like ?"
        for (before,) in database.execute(query, [f"file:%/{_ARTIFACTS}"]).fetchall():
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
        artifacts = store.file.with_name(_ARTIFACTS).as_uri() if store.file else None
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


def _sqlite_uri(file: Path) -> str:
    from sqlalchemy.engine import URL

    return URL.create("sqlite", database=str(file)).render_as_string()
