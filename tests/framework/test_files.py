from pathlib import Path

import pytest

from ratexp.framework import files
from ratexp.framework.store.folder import read_json


def test_a_file_that_another_process_holds_on_windows_is_waited_for(tmp_path, monkeypatch):
    def refuse(method, times):
        refusals, real = iter(range(times)), getattr(Path, method)

        def held(*paths):
            if next(refusals, None) is not None:
                raise PermissionError
            return real(*paths)

        monkeypatch.setattr(Path, method, held)

    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    path = tmp_path / "run.json"
    refuse("replace", 2)
    files.write_json(path, {"version": 1})
    refuse("replace", 3)
    with pytest.raises(PermissionError):
        files.write_json(path, {"version": 2})
    refuse("read_bytes", 2)
    assert read_json(path, ()) == {"version": 1} and list(tmp_path.iterdir()) == [path]
