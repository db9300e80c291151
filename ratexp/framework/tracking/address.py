"""Where an MLflow store is."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ratexp.errors import InputError
from ratexp.framework.hiding import revealed
from ratexp.framework.masking import masked_addresses, masked_config

DEFAULT_EXPERIMENT = "ratexp"
_REMOTE_SCHEMES = ("http", "https", "postgresql", "mysql", "mssql", "databricks")


@dataclass(frozen=True)
class MlflowStore:
    """`location` is an SQLite file's absolute path, or the URI of a server or another database."""

    location: str
    experiment: str = DEFAULT_EXPERIMENT

    def __getstate__(self) -> dict[str, str]:
        """A launcher may write its workers' store to a file, which must hold no password."""
        return masked_config(vars(self))

    def __setstate__(self, state: dict[str, str]) -> None:
        vars(self).update(revealed(state))

    @classmethod
    def at(cls, uri: str | None, experiment: str | None = None) -> MlflowStore:
        """The store at `uri`, else at MLFLOW_TRACKING_URI, else mlflow.db in the working folder."""
        experiment = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
        uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
        scheme = re.split(r"[:+]", uri)[0]
        if scheme == "sqlite" and ":///" in uri:
            from sqlalchemy.engine import make_url

            uri = make_url(uri).database or "mlflow.db"
        elif scheme in _REMOTE_SCHEMES:
            return cls(uri, experiment)
        elif re.match(r"[^/\\:]{2,}:", uri) or Path(uri).is_dir():  # one letter and a colon are a drive
            raise InputError(
                f"MLflow cannot track at {masked_addresses(uri)}. "
                "Give an SQLite file (sqlite:///runs.db) or a server (http://host:5000)."
            )
        return cls(str(Path(uri).expanduser().resolve()), experiment)

    @property
    def file(self) -> Path | None:
        return Path(self.location) if Path(self.location).is_absolute() else None

    @property
    def artifact_folder(self) -> Path | None:
        """Where an SQLite store keeps artifacts, also those of an experiment that was made in the UI."""
        return self.file and self.file.with_name("mlartifacts")

    @property
    def uri(self) -> str:
        return sqlite_uri(self.file) if self.file else self.location

    @property
    def is_remote(self) -> bool:
        return self.location.startswith(_REMOTE_SCHEMES)

    @property
    def is_server(self) -> bool:
        return self.location.startswith("http")

    @property
    def is_database(self) -> bool:
        return not self.location.startswith(("http", "databricks"))

    def __str__(self) -> str:
        return masked_addresses(self.location)


def sqlite_uri(file: Path) -> str:
    from sqlalchemy.engine import URL

    return URL.create("sqlite", database=str(file)).render_as_string()
