"""Lightning's Trainer, made to print nothing, touch no file and leave the process's signals alone."""

from __future__ import annotations

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from tqdm import tqdm

from ratexp.contracts import Training


class QuietTrainer:
    """Fits modules that log and checkpoint by themselves, one after another.

    One serves all layers of a network, since making a Trainer reads every installed package's entry points.
    """

    def __init__(self, training: Training) -> None:
        with _quiet():
            self.trainer = Trainer(
                accelerator=training.accelerator,
                devices=1,
                callbacks=[_KeepSigterm()],
                plugins=[LightningEnvironment()],  # under Slurm, too, a job is one process with its signals
                default_root_dir=os.devnull,  # under Slurm it would resume from any hpc_ckpt_*.ckpt there
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )

    def fit(self, module: LightningModule, epochs: int) -> None:
        self.trainer.fit_loop.max_epochs = self.trainer.current_epoch + epochs
        with _quiet(), _interrupts_kept():
            self.trainer.fit(module)


def progress_bar(title: str, training: Training, done: int, total: int) -> tqdm:
    """A bar over minibatches. It is plain text, so a notebook shows it without ipywidgets."""
    return tqdm(
        desc=title, total=total, initial=done, unit=" batches", leave=False, disable=not training.progress
    )


class _KeepSigterm(Callback):
    """Take out Lightning's handler, which would turn SIGTERM into exit code 0."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _restore(signal.SIGTERM, self.handler)
        if trainer.received_sigterm:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Lightning's banners and its advice, none of which a user of ratexp could act on."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Undo Lightning's answer to Ctrl-C, which is to ignore the signal from then on and to exit."""
    on_sigint = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as ending:
        if isinstance(ending.__context__, KeyboardInterrupt):
            _restore(signal.SIGINT, on_sigint)
            raise ending.__context__ from None
        raise


def _restore(number: int, handler: signal._HANDLER) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)
