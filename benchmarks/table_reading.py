"""CPU seconds to read a long and a wide table: `python benchmarks/table_reading.py`."""

import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from ratexp.data.table import table
from ratexp.data.table.example import loans
from ratexp.tables import Encoding


@contextmanager
def timed(job: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{job:<58}{time.process_time() - start:6.1f} s")


def main() -> None:
    long = loans(1_000_000)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 1999)).round(3)).add_prefix("x")
    wide["decision"] = np.arange(len(wide)) % 200
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for frame in (long, wide):
            size, path = f"{len(frame):,} rows of {frame.shape[1]:,} columns", Path(folder, "table.csv")
            frame.to_csv(path, index=False)
            with timed(f"{size}, CSV to bits"):
                table(path, "decision")
            with timed(f"{size}, DataFrame to bits"):
                schema = Encoding.from_json(table(frame, "decision").encoding).schema
            with timed(f"{size}, DataFrame as new rows"):
                schema.read(schema.open(frame))


if __name__ == "__main__":
    main()
