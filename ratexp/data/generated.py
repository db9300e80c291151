"""Drawing a data set's rows block by block, so that only their packed bits are held."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ratexp.contracts import Samples
from ratexp.errors import InputError

MAX_BITS = 2**33  # 1 GiB once packed
MAX_ROWS = 50_000_000
_BLOCK_BITS = 2**21


def check_size(rows: int, width: int) -> None:
    """Refuse to make so many rows of `width` bits if they pass MAX_ROWS or MAX_BITS."""
    if rows > MAX_ROWS or rows * width > MAX_BITS:
        raise InputError(
            f"{rows:,} rows of {width:,} bits are past the limit of {MAX_ROWS:,} rows and {MAX_BITS:,} bits "
            "in all. Ask for fewer samples or narrower rows."
        )


def draw_rows(
    draw: Callable[[int], tuple[np.ndarray, np.ndarray]], rows: int, width: int
) -> tuple[Samples, np.ndarray]:
    """Collect `rows` rows and their labels from `draw(count)`, which gives a block of each."""
    step = max(1, _BLOCK_BITS // width)
    labels = []

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, rows, step):
            bits, block_labels = draw(min(step, rows - start))
            labels.append(block_labels)
            yield bits

    samples = Samples.from_bits(blocks())
    return samples, np.concatenate(labels)
