"""What Python and the command line share of a probe's options. Checking them needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

Pool = Literal["mean", "first", "last", "none"]
ComponentCount = Literal["auto"] | Annotated[int, Field(ge=1, le=256)] | None


@dataclass(frozen=True)
class ProbeOptions:
    """As `ratexp.probe` describes them."""

    layers: Sequence[str] = ()
    pool: Pool = "mean"
    components: ComponentCount = "auto"
    batch_size: PositiveInt = 256
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
