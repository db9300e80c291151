"""Every use of what Hydra keeps private. pyproject.toml pins its minor version.

hydra.main would print tracebacks, exit by itself and skip the end of a sweep in which a job failed, so ratexp
calls the parts that it is made of.
"""

from __future__ import annotations

import copy
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, IConfigRepository
from hydra._internal.core_plugins import basic_sweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.sweeper import Sweeper
from omegaconf import DictConfig, OmegaConf

from ratexp.framework.masking import masked_config


@dataclass(frozen=True)
class _ConfigFiles:
    """The config files that have been `read`, and for each choice of them the `merged` config."""

    read: dict[str, ConfigResult | None] = field(default_factory=dict)
    merged: dict[str, DictConfig] = field(default_factory=dict)


@lru_cache(1)
def _config_files(command: uuid.UUID, search_path: tuple[str, ...]) -> _ConfigFiles:
    """What this process knows of the files on this search path, during this command."""
    return _ConfigFiles()


class _Loader(ConfigLoaderImpl):
    """Composes configs that hold no secret, since Hydra and its launchers write them to disk.

    Hydra would read and merge the files anew for each job. Here, within a command, a process does so only
    for a choice of files that it has not met.
    """

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self._command = uuid.uuid4()  # a launcher sends each job a copy of this loader

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        parsed, repo = super()._parse_overrides_and_create_caching_repo(config_name, overrides)
        repo.cache = self._files_of(repo).read
        return parsed, repo

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        merged, key = self._files_of(repo).merged, repr(defaults)
        if key not in merged:
            assert isinstance(repo, CachingConfigRepository)
            repo.cache = {}  # merging changes the nodes that it is given
            merged[key] = super()._compose_config_from_defaults_list(defaults, repo)
        return copy.deepcopy(merged[key])

    def _files_of(self, repo: IConfigRepository) -> _ConfigFiles:
        return _config_files(self._command, tuple(source.full_path() for source in repo.get_sources()))

    def load_configuration(self, *arguments: Any, **options: Any) -> DictConfig:
        config = super().load_configuration(*arguments, **options)
        written = OmegaConf.to_container(config)
        assert isinstance(written, dict)
        for key in written.keys() - {"hydra"}:
            if (masked := masked_config(written[key], str(key))) != written[key]:
                config[key] = masked
        for name in config.hydra.job.env_copy:
            config.hydra.job.env_set[name] = f"${{oc.env:{name}}}"
        return config


@contextmanager
def own_hydra(main: Path, further: Sequence[Path]) -> Iterator[Hydra]:
    """Yield a Hydra that searches these folders. A caller's own Hydra program gets its state back after."""
    shared: tuple[type, ...] = (version.VersionBase, JobRuntime, HydraConfig)
    callers = {kind: Singleton._instances.pop(kind) for kind in shared if kind in Singleton._instances}
    try:
        version.setbase("1.3")
        search_path = create_config_search_path(f"file://{main}")
        for folder in further:  # Hydra wants its schemas last
            search_path.prepend("plugin", f"file://{folder}", anchor=SearchPathQuery(provider="schema"))
        yield Hydra("ratexp", _Loader(search_path))
    finally:
        for kind in shared:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(callers)


@contextmanager
def launching_only(jobs: list[list[str]]) -> Iterator[None]:
    """Have Hydra's own sweeper launch the jobs with these overrides, and any sweeper start them at once.

    Otherwise it composes every job before it starts the first, which can take minutes.
    """
    Plugins.instance()  # its first call runs the sweeper's module again, which makes a new class
    sweeper: Any = Sweeper
    basic: Any = basic_sweeper.BasicSweeper
    before = sweeper.validate_batch_is_legal, basic.split_arguments
    sweeper.validate_batch_is_legal = lambda self, batch: None
    basic.split_arguments = staticmethod(lambda _, size: list(basic.split_overrides_to_chunks(jobs, size)))
    try:
        yield
    finally:
        sweeper.validate_batch_is_legal, basic.split_arguments = before[0], staticmethod(before[1])


def expand_sweep(overrides: list[Override]) -> list[list[str]]:
    """Expand a sweep's overrides into each job's, in the order of Hydra's own sweeper."""
    return basic_sweeper.BasicSweeper.split_arguments(overrides, None)[0]
