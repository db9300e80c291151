"""A command reads its config files once, and must still compose what Hydra alone would."""

from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.types import RunMode
from omegaconf import OmegaConf

from ratexp.framework.config.composer import composing

COMMANDS = [
    [],
    ["seed=3", "model.widths=[5,4]", "+model.extra=1"],
    ["experiment=mnist", "~analysis.tradeoff"],
    ["experiment=song", "model.epochs=2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=3"],
    ["model=rules", "data=table", "analysis=[adequacy]"],
    ["experiment=mnist", "analysis=[]"],
]


def test_no_composition_leaves_a_trace_in_the_next():
    with composing("config", []) as composer:
        ours = composer.hydra.config_loader
        plain = ConfigLoaderImpl(ours.get_search_path())
        for overrides in COMMANDS * 2:
            got, wanted = (
                each.load_configuration("config", overrides, RunMode.RUN) for each in (ours, plain)
            )
            assert OmegaConf.to_container(got) == OmegaConf.to_container(wanted)
            assert OmegaConf.get_type(got.hydra.launcher) is OmegaConf.get_type(wanted.hydra.launcher)
            got.model = None


def test_the_next_command_sees_an_edited_file():
    Path("conf/experiment").mkdir(parents=True)
    for seed in (4, 5):
        Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\nseed: {seed}\n")
        with composing("config", [], config_dir="conf") as composer:
            assert composer.compose(["experiment=mine"]).seed == seed
