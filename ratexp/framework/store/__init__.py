"""Writing and reading run folders and sweep folders, which are the record."""

from pathlib import Path

from ratexp.errors import InputError
from ratexp.framework.store.run_folder import RunFolder
from ratexp.framework.store.sweep_folder import SweepFolder

__all__ = ["RunFolder", "SweepFolder", "open_folder"]


def open_folder(path: str | Path) -> RunFolder | SweepFolder:
    for folder in (RunFolder(path), SweepFolder(path)):
        if folder.exists:
            return folder
    cause = "has no manifest.json or sweep.json" if Path(path).is_dir() else "is not a folder"
    raise InputError(f"{path} {cause}. Give a run's folder (under outputs/) or a sweep's (under multirun/).")
