"""Hydra's composition, with plugins on the search path and errors in plain words."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra import version

# hydra.main would print tracebacks, exit by itself and skip the end of a sweep in which a job failed.
# These are the parts that it is made of; pyproject.toml pins the minor version.
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ratexp.errors import InputError
from ratexp.plugins.discovery import CONF, find_plugins, refuse_clashes

_ALWAYS_TEXT = (
    "run",
    "data.path",
    "data.root",
    "data.label",
    "tracking.uri",
    "hydra.run.dir",
    "hydra.sweep.dir",
)
_PACKAGES = {"submitit_local": "slurm", "submitit_slurm": "slurm", "optuna": "optuna"}


class Composer:
    def __init__(self, config_name: str, arguments: argparse.Namespace) -> None:
        plugins = find_plugins()
        refuse_clashes(plugins)
        version.setbase("1.3")
        search_path = create_config_search_path(f"file://{CONF}")
        confs = [plugin.folder / "conf" for plugin in plugins if plugin.folder and not plugin.problem]
        if arguments.config_dir:
            if not Path(arguments.config_dir).is_dir():
                raise InputError(f"--config-dir {arguments.config_dir} is not a folder. Check the path.")
            confs.append(Path(arguments.config_dir).resolve())
        for conf in confs:  # Hydra wants its schemas last
            search_path.prepend("plugin", f"file://{conf}", anchor=SearchPathQuery(provider="schema"))
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("ratexp", search_path)
        self.config_name = config_name
        self.overrides = [_as_meant(text, arguments.multirun) for text in arguments.overrides]
        self._arguments = arguments
        self._unusable = [f"The plugin {p.name} was left out: {p.problem}." for p in plugins if p.problem]

    def show_if_asked(self) -> bool:
        """Answer --cfg or --info."""
        asked = self._arguments
        with self.plain_errors():
            if asked.cfg:
                self.hydra.show_cfg(self.config_name, self.overrides, asked.cfg, asked.package, asked.resolve)
            elif asked.info:
                self.hydra.show_info(asked.info, self.config_name, self.overrides)
        return bool(asked.cfg or asked.info)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        with self.plain_errors():
            return self.hydra.compose_config(self.config_name, list(overrides), mode)

    def hydra_settings(self) -> DictConfig:
        """Hydra's own section, which can be read before the other keys are known to be right."""
        deciding = [text for text in self.overrides if text.lstrip("+").startswith(("hydra", "experiment="))]
        return self.compose(deciding, RunMode.MULTIRUN).hydra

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
        """Each job's overrides, in the order of Hydra's own sweeper."""
        with self.plain_errors():
            return BasicSweeper.split_arguments(self.parse(overrides), None)[0]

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


def plain_config(config: DictConfig) -> dict[str, Any]:
    """Everything but Hydra's own section, resolved. A value still to be given becomes None."""
    try:
        return {
            str(key): _plain_value(OmegaConf.select(config, str(key))) for key in config if key != "hydra"
        }
    except OmegaConfBaseException as error:
        raise InputError(_plain(error)) from error


def _plain_value(node: Any) -> Any:
    value = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
    if isinstance(value, dict):
        return {key: _plain_value(inner) for key, inner in value.items()}
    return None if value == "???" else value


def quoted(key: str, text: object) -> str:
    return f"{key}={_quoted(str(text))}"


def _quoted(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _as_meant(override: str, multirun: bool) -> str:
    """Quote what Hydra's grammar would refuse or misread: accents, brackets, a run id such as 12e34."""
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise InputError(f"Cannot read {override!r}. Write key=value, with no spaces around the =.")
    try:
        parsed = OverridesParser.create().parse_override(override)
    except HydraException:
        if names := re.fullmatch(r"\[([^][{}'\"]+)\]", value):  # as in data.ignore=[région,net income (€)]
            return f"{key}=[{','.join(_quoted(name.strip()) for name in names[1].split(','))}]"
        if value.startswith(("[", "{")) and key not in _ALWAYS_TEXT:
            raise InputError(
                f"Cannot read {override!r}. Close the bracket, and quote a list that has spaces."
            ) from None
        return quoted(key, value)
    is_literal = not value.startswith(("'", '"', "${")) and value not in ("null", "")
    if key in _ALWAYS_TEXT and is_literal and not (multirun and parsed.is_sweep_override()):
        return quoted(key, value)
    return override


def _plain(error: Exception) -> str:
    text = str(error)
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{ambiguous[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
    if isinstance(error, ConfigCompositionException) and isinstance(error.__cause__, OmegaConfBaseException):
        text = f"{text.splitlines()[0]}: {error.__cause__}"
    return text.splitlines()[0] + (f" ({key})" if (key := getattr(error, "full_key", None)) else "")
