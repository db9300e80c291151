"""A source's own split into training and held-out parts, which are its subfolders or its arrays."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ratexp.errors import InputError
from ratexp.toolkit import warn

_ROLES = {
    "train": "train|training|trn",
    "test": "test|testing|tst",
    "val": "val|valid|validate|validation",
    "dev": "dev|development",
    "eval": "eval|evaluation",
    "holdout": "hold ?out|held ?out",
}
_JOINED = "(?:x|y|set|data|dataset|images|imgs|labels)?"  # as in testset and xtrain


class Name(NamedTuple):
    """The name of a folder or an array, as the part that it names, if any, and its other words.

    X_valid is ("val", ("x",)), and training_set is ("train", ("set",)).
    """

    role: str
    words: tuple[str, ...]

    @classmethod
    def of(cls, name: str) -> Name:
        spaced = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+", name)).lower()
        for role, spellings in _ROLES.items():
            if found := re.fullmatch(rf"((?:.* )?{_JOINED})(?:{spellings})({_JOINED}(?: .*)?)", spaced):
                return cls(role, tuple(f"{found[1]} {found[2]}".split()))
        return cls("", tuple(spaced.split()))

    @property
    def is_held_out(self) -> bool:
        return self.role not in ("", "train")


def usable_parts(source: Path, labels: Mapping[str, np.ndarray | None], remedy: str) -> list[str]:
    """Check that the parts of a split agree on their classes, and name those that can be used.

    `labels` has each part's labels, or None, with the training part first. A part that alone has no labels
    cannot be scored, so it is left out if another is held out. `remedy` says how to do without the split.
    """
    training, *others = labels
    classes = labels[training]
    unlabelled = [name for name in others if labels[name] is None and classes is not None]
    usable = [name for name in others if name not in unlabelled]
    if unlabelled and not usable:
        raise InputError(
            f"In {source}, {training} has classes, and {unlabelled[0]} has none. Label it, or {remedy}."
        )
    for name in usable:
        own = labels[name]
        known = set() if classes is None else set(classes.tolist())
        if own is not None and (strange := set(own.tolist()) - known):
            raise InputError(
                f"In {source}, {name} has classes that {training} lacks: {_some(strange)}. Those of "
                f"{training} are: {_some(known) or 'none'}. Name the classes alike, or {remedy}."
            )
    if unlabelled:
        warn(
            f"{source}: held out {' and '.join(usable)}. Left out, with no classes: {_some(set(unlabelled))}."
        )
    return [training, *usable]


def _some(names: set) -> str:
    shown = ", ".join(map(repr, sorted(names)[:10]))
    return shown + (", ..." if len(names) > 10 else "")
