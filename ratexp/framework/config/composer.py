"""Hydra's composition, with plugins on the search path and errors in plain words."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict, read_write
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from ratexp.errors import InputError
from ratexp.framework.config.hydra_private import expand_sweep, own_hydra
from ratexp.framework.config.overrides import as_meant, key_of, with_secrets_hidden
from ratexp.framework.hiding import VARIABLE, hidden, revealed, with_marks
from ratexp.framework.plugins.declarations import traits_of
from ratexp.framework.plugins.discovery import CONF, find_plugins, refuse_clashes

_FRAMEWORKS_KEYS = ("seed", "trainer", "objective", "tracking", "run")
_PACKAGES = {"submitit_local": "slurm", "submitit_slurm": "slurm", "optuna": "optuna"}


@contextmanager
def composing(
    config_name: str, overrides: Sequence[str], multirun: bool = False, config_dir: str | None = None
) -> Iterator[Composer]:
    """Yield a Composer for conf/`config_name`.yaml with a user's overrides."""
    plugins = find_plugins()
    refuse_clashes(plugins)
    confs = [plugin.folder / "conf" for plugin in plugins if plugin.folder and not plugin.problem]
    confs = [conf for conf in confs if conf.is_dir()]
    if config_dir:
        if not Path(config_dir).is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder. Check the path.")
        confs.append(Path(config_dir).resolve())
    unusable = [f"The plugin {p.name} was left out: {p.problem}." for p in plugins if p.problem]
    with own_hydra(CONF, confs) as hydra:
        meant = [with_secrets_hidden(as_meant(text, multirun)) for text in overrides]
        yield Composer(hydra, config_name, meant, unusable)


class Composer:
    """`overrides` starts as the user's, and gains what ratexp settles for them, such as the folder."""

    def __init__(self, hydra: Any, config_name: str, overrides: list[str], unusable: Sequence[str]) -> None:
        self.hydra, self.config_name, self.overrides = hydra, config_name, overrides
        self._unusable = unusable
        self._composed = lru_cache(4)(  # several steps ask for the same config
            lambda overrides, mode: hydra.compose_config(config_name, list(overrides), mode)
        )

    def show_config(self, part: str, package: str | None, resolve: bool) -> None:
        with self.plain_errors():
            self.hydra.show_cfg(self.config_name, self.overrides, part, package, resolve)

    def show_info(self, topic: str) -> None:
        with self.plain_errors():
            self.hydra.show_info(topic, self.config_name, self.overrides)

    def compose(self, overrides: Sequence[str], sweep: bool = False) -> DictConfig:
        with self.plain_errors():
            mode = RunMode.MULTIRUN if sweep else RunMode.RUN
            return self._composed(tuple(overrides), mode)

    def hydra_settings(self) -> DictConfig:
        """Hydra's own section, which can be read before the other keys are known to be right."""
        deciding = [text for text in self.overrides if text.lstrip("+").startswith(("hydra", "experiment="))]
        return self.compose(deciding, sweep=True).hydra

    @property
    def asks_for_a_sweep(self) -> bool:
        """Whether the config itself does, as experiment=label_cost."""
        try:
            settings = self.compose(self.overrides).hydra
        except InputError:  # as for seed=0,1, which only a sweep accepts
            settings = self.hydra_settings()
        return settings.mode == RunMode.MULTIRUN

    @property
    def typed_keys(self) -> list[str]:
        return [key_of(text) for text in self.overrides]

    def is_group(self, key: str) -> bool:
        """Whether the key chooses config files, as `model` does, rather than a value."""
        return bool(self.hydra.config_loader.get_group_options(key))

    def accept_new_keys(self, overrides: Sequence[str]) -> list[str]:
        """Add the + that Hydra asks for. The key is then checked against the signature that receives it."""
        while True:
            try:
                self.compose(overrides)
            except InputError as error:
                wanted = re.match(r"Could not override '((?!hydra)[^']+)'", str(error.__cause__))
                if not wanted or not any(text.startswith(f"{wanted[1]}=") for text in overrides):
                    raise
                overrides = [f"+{text}" if text.startswith(f"{wanted[1]}=") else text for text in overrides]
            else:
                return list(overrides)

    def parse(self, overrides: Sequence[str]) -> list[Override]:
        with self.plain_errors():
            return OverridesParser.create(self.hydra.config_loader).parse_overrides(list(overrides))

    def expand(self, overrides: Sequence[str]) -> list[list[str]]:
        """Each job's overrides in a sweep."""
        with self.plain_errors():
            return expand_sweep(self.parse(overrides))

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            group, _, option = (error.missing_cfg_file or "").rpartition("/")
            remedy = f"Choose from: {', '.join(error.options or ())}."
            if option in _PACKAGES:
                remedy = f"Install it with: pip install 'ratexp[{_PACKAGES[option]}]'"
            raise InputError(" ".join([f"There is no {group}={option}.", remedy, *self._unusable])) from error
        except yaml.YAMLError as error:
            raise InputError(f"A config file is not valid YAML: {' '.join(str(error).split())}") from error
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_plain(error)) from error


def foreseen_config(config: DictConfig, job_number: int | None = None) -> dict[str, Any]:
    """Return `plain_config` as a run or a sweep's job will see it, once Hydra has set ${hydra:...} for it."""
    folder = output_folder(config, job_number is not None)
    with read_write(config.hydra), open_dict(config.hydra):
        if job_number is not None:
            config.hydra.job.num = config.hydra.job.id = job_number
            with _plain_lookup_errors():
                folder /= str(config.hydra.sweep.subdir)
        config.hydra.runtime.output_dir = str(folder.absolute())
    with _as_hydra_config(config):
        return plain_config(config)


def output_folder(config: DictConfig, sweep: bool) -> Path:
    with _as_hydra_config(config), _plain_lookup_errors():
        return Path(str(config.hydra.sweep.dir if sweep else config.hydra.run.dir)).expanduser()


def plain_config(config: DictConfig) -> dict[str, Any]:
    """Return everything but Hydra's own section, resolved. A value still to be given becomes None.

    In the options of components, text from the environment stays a `${oc.env:NAME}`.
    """
    with _plain_lookup_errors():
        plain = {
            str(key): _plain_value(OmegaConf.select(config, str(key))) for key in config if key != "hydra"
        }
    if "seed" in plain and OmegaConf.is_interpolation(config, "seed"):  # it is no secret, nor what follows it
        config = OmegaConf.merge(config, {"seed": plain["seed"]})  # type: ignore[assignment]
    with _environment_unresolved():
        return {
            key: revealed(value) if key in _FRAMEWORKS_KEYS else _as_recorded(config, key, value)
            for key, value in plain.items()
        }


def choices_of(hydra: Any) -> dict[str, str]:
    return {group: str(hydra.runtime.choices.get(group)) for group in ("data", "model", "experiment")}


def _as_recorded(section: DictConfig, key: str, value: Any) -> Any:
    """A resolved value without its text from the environment. Call it within `_environment_unresolved`."""
    if value is None or key == "_target_":
        return value
    try:
        node = section[key]
        written = None if OmegaConf.is_dict(node) else _plain_value(node)
    except OmegaConfBaseException:  # another resolver needs the variable's value
        return hidden(value)
    if OmegaConf.is_dict(node):
        options = {name: _as_recorded(node, name, inner) for name, inner in value.items()}
        return with_marks(options, traits_of(options).ignored) if "_target_" in options else options
    is_faithful = repr(written) == repr(value) or revealed(written) == revealed(value)
    return written if is_faithful else hidden(value)


@contextmanager
def _environment_unresolved() -> Iterator[None]:
    """Within the block, a variable that is set resolves to its own `${oc.env:NAME}`."""

    def env(name: str, *default: Any) -> Any:
        return f"${{oc.env:{name}}}" if name in os.environ else oc.env(name, *default)

    def decode(text: str | None, _parent_: Any, _node_: Any) -> Any:
        return f"${{oc.decode:{text}}}" if VARIABLE.search(str(text)) else oc.decode(text, _parent_, _node_)

    try:
        OmegaConf.register_new_resolver("oc.env", env, replace=True)
        OmegaConf.register_new_resolver("oc.decode", decode, replace=True)
        yield
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)
        OmegaConf.register_new_resolver("oc.decode", oc.decode, replace=True)


@contextmanager
def _as_hydra_config(config: DictConfig) -> Iterator[None]:
    """Let ${hydra:...} read this config."""
    current = HydraConfig.instance()
    before = current.cfg
    current.set_config(config)
    try:
        yield
    finally:
        current.cfg = before


@contextmanager
def _plain_lookup_errors() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        raise InputError(_plain(error)) from error


def _plain_value(node: Any) -> Any:
    value = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
    if isinstance(value, dict):
        return {key: _plain_value(inner) for key, inner in value.items()}
    return None if value == "???" else value


def _plain(error: Exception) -> str:
    text = str(error)
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{ambiguous[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
    if unset := re.search("Environment variable '(.*)' not found", text):
        return f"The config reads the environment variable {unset[1]}, which is not set. Set it."
    if isinstance(error, ConfigCompositionException) and isinstance(error.__cause__, OmegaConfBaseException):
        text = f"{text.splitlines()[0]}: {error.__cause__}"
    return text.splitlines()[0] + (f" ({key})" if (key := getattr(error, "full_key", None)) else "")
