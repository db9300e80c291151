"""Fetching one of torchvision's data sets, with the time-out that its own download lacks."""

from __future__ import annotations

import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from ratexp.errors import RatexpError


def download(name: str, files: Sequence[str], folder: Path, mirror: str | None, timeout: float) -> None:
    """Put the named archives of `torchvision.datasets.<name>` into `folder`.

    Those from torchvision's own mirrors must match its checksums. Another mirror may have packed them anew.
    """
    from torchvision import datasets

    source = getattr(datasets, name)
    mirrors = [mirror.rstrip("/") + "/"] if mirror else source.mirrors
    checksums = {} if mirror else dict(source.resources)
    for file in files:
        failures = []
        for url in (base + file for base in mirrors):
            print(f"Downloading {url}", file=sys.stderr)
            try:
                with _socket_timeout(timeout):
                    datasets.utils.download_url(url, folder, file, checksums.get(file))
                break
            except (OSError, RuntimeError, HTTPException, ValueError) as error:
                failures.append(f"{url}: {error}")
        else:
            raise RatexpError("; ".join(failures))


@contextmanager
def _socket_timeout(seconds: float) -> Iterator[None]:
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(seconds)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)
