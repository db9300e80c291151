"""Fetching one of torchvision's data sets, with the time-out that its own download lacks."""

from __future__ import annotations

import socket
import sys
from collections.abc import Iterable
from http.client import HTTPException
from pathlib import Path

from ratexp.errors import MissingData


def download(name: str, archives: Iterable[Path], mirror: str | None, timeout: float) -> None:
    """Fetch archives of `torchvision.datasets.<name>` to the given paths, which bear their names.

    Those from torchvision's own mirrors must match its checksums. Another mirror may have packed them anew.
    """
    for path in archives:
        from torchvision import datasets  # it loads torch, so only once there is something to fetch

        source, failures, usual_timeout = getattr(datasets, name), [], socket.getdefaulttimeout()
        checksum = None if mirror else dict(source.resources)[path.name]
        for url in (f"{base.rstrip('/')}/{path.name}" for base in ([mirror] if mirror else source.mirrors)):
            print(f"Downloading {url}", file=sys.stderr)
            socket.setdefaulttimeout(timeout)
            try:
                datasets.utils.download_url(url, path.parent, path.name, checksum)
                break
            except (OSError, RuntimeError, HTTPException, ValueError) as error:
                failures.append(f"{url}: {error}")
            finally:
                socket.setdefaulttimeout(usual_timeout)
        else:
            raise MissingData("; ".join(failures))
