"""What manifest.json and sweep.json hold."""

from __future__ import annotations

import uuid
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SkipValidation

from ratexp.framework.store.migrations import FORMAT_VERSION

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
    is_whole: bool = False  # the last upload had the files, and was answered


class SweepPlace(_Record):
    """A job's sweep, its number there, its values of the swept keys, and the `launch` that began it."""

    id: str
    job: int
    swept: dict[str, str]
    launch: str | None = None  # the start of its fingerprint
    is_later_seed: bool = False  # an earlier job differs from it in seed alone


class Commit(_Record):
    """A git commit, and whether the working folder differed from it."""

    commit: str
    dirty: bool

    def __str__(self) -> str:
        return self.commit[:12] + (", with uncommitted changes" if self.dirty else "")


class Provenance(_Record):
    """The circumstances of a command. Earlier releases recorded only the `versions`."""

    command: str | None = None
    git: Commit | None = None
    versions: dict[str, str] = {}
    platform: str | None = None
    threads: int | None = None


class DataHashes(_Record):
    """How a run knows its data.

    `data_hash` covers the rows and labels, and `names_hash` what they are called, thresholds included.
    `source_hash` covers the file or the DataFrame that they were read from, if they have one such source.
    """

    data_hash: str | None = None
    names_hash: str | None = None
    source_hash: str | None = None


class Manifest(Provenance):
    """What runs and sweeps share. Its provenance is that of the command that began the work.

    `later` are the commands that added to it. `outputs` has, for the page and Hydra's files, the checksums
    of what ratexp last wrote there, so that an edit can be told.
    """

    format_version: int
    id: str
    name: str
    status: Status
    created: str
    reason: str | None = None
    started_ms: int | None = None
    ended_ms: int | None = None
    mirror_id: str | None = None
    tracking: Mirrored | None = None
    tags: dict[str, str] = {}
    later: list[Provenance] = []
    outputs: dict[str, list[str | None]] = {}


class RunManifest(Manifest, DataHashes):
    """A file or an analysis is listed only once it is whole.

    `inputs` has what the "data" and the "model" read, and `code` a hash of each. `analysis_options`
    repeats each analysis's options, so that one whose file is damaged can be run again. `newer_defaults` has
    today's default for each key whose default has changed since the run began.
    """

    seed: SkipValidation[int]  # a job whose seed is refused still gets a folder, to hold the reason
    sweep: SweepPlace | None = None
    choices: dict[str, str]
    config: dict[str, Any]
    newer_defaults: dict[str, Any] = {}
    code: dict[str, str] = {}
    inputs: dict[str, dict[str, Any]] = {}
    copies: dict[str, bool] = {}  # each file in code/, and whether git tracks its original
    states_hash: str | None = None
    checksums: dict[str, str] = {}
    analyses: list[str] = []
    analysis_options: dict[str, dict[str, Any]] = {}
    warnings: list[str] = []
    headlines: dict[str, float] | None = None  # None until the results' presentations are stored

    @property
    def hashes(self) -> DataHashes:
        return DataHashes(**{name: getattr(self, name) for name in DataHashes.model_fields})


class Search(_Record):
    """What a sweeper such as Optuna looks for."""

    metric: str
    layer: int | None
    direction: str


class Launch(_Record):
    """One command that asked a sweep for jobs.

    `name` has its swept overrides, and `overrides` all that were typed, for a rerun. `fingerprint` covers the
    jobs' configs, and is None where an earlier release took it. Where the sweeper knows its jobs beforehand,
    `swept` has each one's values, and `numbers` its number in the sweep.
    """

    name: str
    overrides: list[str] | None
    fingerprint: str | None
    swept: list[dict[str, str]]
    numbers: list[int]


class SweepManifest(Manifest):
    """`dropped` has the jobs that were taken out, each with its MLflow tag if it had a folder.

    A folder that `ratexp summarize` wrote has no jobs of its own, and the paths to its `sources` instead.
    """

    launches: list[Launch] = []
    dropped: dict[int, str | None] = {}
    sources: list[str] = []
    search: Search | None = None

    @property
    def planned(self) -> dict[int, dict[str, str]]:
        """The swept values of each job that a command has asked for, by its number."""
        jobs = (zip(launch.numbers, launch.swept, strict=True) for launch in reversed(self.launches))
        return {number: swept for launch in jobs for number, swept in launch}


def new_header(name: str, provenance: Provenance) -> dict[str, Any]:
    """The fields that every new manifest starts with."""
    return {
        "format_version": FORMAT_VERSION,
        "id": uuid.uuid4().hex,
        "name": name,
        "status": "waiting",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **dict(provenance),
    }
