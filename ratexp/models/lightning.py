"""The Lightning module that trains one layer."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from pytorch_lightning import LightningModule
from tqdm import tqdm

from ratexp.models import engines
from ratexp.models.learner import Learner
from ratexp.models.quiet_trainer import QuietTrainer, progress_bar
from ratexp.models.recipe import Recipe


class RBMModule(LightningModule):
    """Trains learners that are equally far. A Lightning batch is a range of minibatches.

    Lightning spends more on a step than a narrow RBM's whole update takes, so each step covers many.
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
        return range(0, self.recipe.steps(self.rows), self.engine.steps_at_once)

    def on_train_epoch_start(self) -> None:
        rates = self.recipe.rates(self.rows, self.learners[0].epochs_done + 1)
        self.engine.start_epoch([learner.next_shuffle() for learner in self.learners], rates)

    def training_step(self, first: int) -> None:
        steps = range(first, min(first + self.engine.steps_at_once, self.recipe.steps(self.rows)))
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
    """Run the learners' remaining epochs."""
    training, done = learners[0].training, learners[0].epochs_done
    steps = recipe.steps(len(learners[0].inputs))
    with progress_bar(title, training, done * steps, recipe.epochs * steps) as bar, ExitStack() as cleanup:
        trainer.fit(RBMModule(learners, recipe, bar, cleanup), recipe.epochs - done)
