"""Training with Lightning: a Trainer that keeps to itself, and the module that trains one layer's RBMs."""

from __future__ import annotations

import logging
import os
import random
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from tqdm import tqdm

from ratexp.contracts import Training
from ratexp.models import engines
from ratexp.models.learner import Learner
from ratexp.models.recipe import Recipe
from ratexp.toolkit import progress_bar

# One of Lightning's imports draws a random number, and a layer whose training does that is not shared.
_random_state = random.getstate()
with warnings.catch_warnings():
    # Lightning imports transformers if it is installed, and that asks a notebook for bars we never show.
    warnings.filterwarnings("ignore", "IProgress not found")
    from pytorch_lightning import Callback, LightningModule, Trainer
    from pytorch_lightning.plugins.environments import LightningEnvironment
random.setstate(_random_state)


class QuietTrainer:
    """Lightning's Trainer, made to print nothing, touch no file and leave the process's signals alone.

    It fits modules that log and checkpoint by themselves, one after another. One serves all layers of a
    network, since making a Trainer reads every installed package's entry points.
    """

    def __init__(self, training: Training, callbacks: Sequence[Callback] = ()) -> None:
        with _quiet():
            self.trainer = Trainer(
                accelerator=training.accelerator,
                devices=1,
                callbacks=[_KeepSigterm(), *callbacks],
                plugins=[LightningEnvironment()],  # under Slurm, too, a job is one process with its signals
                default_root_dir=os.devnull,  # under Slurm it would resume from any hpc_ckpt_*.ckpt there
                num_sanity_val_steps=0,
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )

    def fit(self, module: LightningModule, epochs: int, **arguments: Any) -> None:
        """Train the module for so many epochs, counting a checkpoint's. `arguments` go to `Trainer.fit`."""
        self.trainer.fit_loop.max_epochs = self.trainer.current_epoch + epochs
        with _quiet(), _interrupts_kept():
            self.trainer.fit(module, **arguments)


class RBMModule(LightningModule):
    """Trains learners that are equally far. A Lightning batch is a range of minibatches.

    Lightning spends more on a step than a narrow RBM's whole update takes, so each step covers many.
    `bar` counts minibatches, and `cleanup` is given the engine to close.
    """

    def __init__(self, learners: Sequence[Learner], recipe: Recipe, bar: tqdm, cleanup: ExitStack) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.learners, self.recipe, self.bar, self.cleanup = learners, recipe, bar, cleanup
        self.rows = len(learners[0].inputs)

    def configure_optimizers(self) -> None:
        """The engine updates the weights itself."""

    def on_fit_start(self) -> None:
        # No earlier: Lightning's set-up frees the cuBLAS workspaces that a recorded graph points to.
        self.engine = self.cleanup.enter_context(closing(engines.create(self.learners, self.recipe)))

    def train_dataloader(self) -> range:
        """The number of the first minibatch of each range."""
        return range(0, self.recipe.steps(self.rows), self.engine.steps_at_once)

    def on_train_epoch_start(self) -> None:
        rates = self.recipe.rates(self.rows, self.learners[0].epochs_done + 1)
        self.engine.start_epoch([learner.next_shuffle() for learner in self.learners], rates)

    def training_step(self, first: int) -> None:
        stop = min(first + self.engine.steps_at_once, self.recipe.steps(self.rows))
        steps = range(first, stop)
        self.engine.run(steps)
        self.bar.update(len(steps))

    def on_train_epoch_end(self) -> None:
        rbms, chains = zip(*self.engine.results(), strict=True)
        if len(self.learners) == 1:
            self.learners[0].finish_epoch(rbms[0], chains[0])
        else:  # a GPU would wait longer for these than it takes for the epoch
            with ThreadPoolExecutor(engines.thread_count(self.learners[0].training)) as pool:
                list(pool.map(Learner.finish_epoch, self.learners, rbms, chains))
        for learner in self.learners:
            learner.log(learner.epochs_done)


def train_layer(trainer: QuietTrainer, learners: Sequence[Learner], recipe: Recipe, title: str) -> None:
    """Run the remaining epochs of learners that are equally far. `title` stands beside the progress bar."""
    training, done = learners[0].training, learners[0].epochs_done
    steps = recipe.steps(len(learners[0].inputs))
    bar = progress_bar(title, recipe.epochs * steps, "batches", is_shown=training.progress, done=done * steps)
    with bar, ExitStack() as cleanup:
        trainer.fit(RBMModule(learners, recipe, bar, cleanup), recipe.epochs - done)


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
    """Put back a signal's handler, where Python allows it: in the main thread, and if Python had set it."""
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(number, handler)
