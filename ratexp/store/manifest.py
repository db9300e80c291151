"""What manifest.json and sweep.json hold."""

from __future__ import annotations

import uuid
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SkipValidation

from ratexp.store.migrations import FORMAT_VERSION

Status = Literal["waiting", "running", "finished", "failed", "killed"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")  # a key that this release does not know is kept


class Mirrored(_Record):
    """Where a folder last went in MLflow. `metrics` are the keys that ratexp logged there."""

    location: str
    experiment: str
    folder: str | None = None
    run_id: str | None = None
    problem: str | None = None
    metrics: list[str] = []


class SweepPlace(_Record):
    """A job's sweep, its number there, and its values of the swept keys."""

    id: str
    job: int
    swept: dict[str, str]


class Manifest(_Record):
    """What runs and sweeps share. `first_format` is the format that the folder was begun in."""

    format_version: int
    first_format: int
    id: str
    name: str
    status: Status
    created: str
    reason: str | None = None
    started_ms: int | None = None
    ended_ms: int | None = None
    mirror_id: str | None = None
    tracking: Mirrored | None = None


class RunManifest(Manifest):
    """A file or an analysis is listed only once it is whole.

    `data_hash` covers the rows and labels, and `names_hash` what they are called, thresholds included.
    `analysis_options` repeats each analysis's options, so that one whose file is damaged can be run again.
    """

    seed: SkipValidation[int]  # a job whose seed is refused still gets a folder, to hold the reason
    data_hash: str | None = None
    names_hash: str | None = None
    versions: dict[str, str]
    sweep: SweepPlace | None = None
    choices: dict[str, str]
    config: dict[str, Any]
    checksums: dict[str, str] = {}
    report_checksum: str | None = None
    analyses: list[str] = []
    analysis_options: dict[str, dict[str, Any]] = {}
    warnings: list[str] = []


class SweepManifest(Manifest):
    """`planned` holds each job's swept values, where the sweeper knows them beforehand."""

    fingerprint: str
    planned: list[dict[str, str]]


def new_header(name: str, first_format: int = FORMAT_VERSION) -> dict[str, Any]:
    """The fields that every new manifest starts with."""
    return {
        "format_version": FORMAT_VERSION,
        "first_format": first_format,
        "id": uuid.uuid4().hex,
        "name": name,
        "status": "waiting",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
