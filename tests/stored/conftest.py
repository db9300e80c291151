import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("*.tar.xz")))
def project(request, tmp_path, monkeypatch):
    """Work in a project that a release stored. Gives the commands that made its folders, by name."""
    with tarfile.open(Path(__file__).with_name(request.param)) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return {name: command.split() for name, command in json.loads(Path("commands.json").read_text()).items()}
