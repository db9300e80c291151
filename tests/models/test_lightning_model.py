from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from ratexp import Dataset, InputError, LightningModel, RatexpError, RatexpWarning, Training
from ratexp.testing import example_dataset

pytestmark = pytest.mark.slow

DATA = example_dataset()


class Demanding(LightningModel):
    """It depends on all that a checkpoint must keep: chance, buffers, counters, moments and a schedule."""

    def __init__(self, schedule="plateau", snapshots=None, rate=0.05):
        super().__init__(epochs=5, batch_size=500, snapshots=snapshots)
        self.schedule, self.rate = schedule, rate

    def build(self, inputs, classes):
        self.hidden = nn.Sequential(nn.Linear(inputs, 6), nn.BatchNorm1d(6), nn.Dropout(0.2))
        self.output = nn.Linear(6, classes)
        self.steps_taken = 0

    def states(self, rows):
        return [self.hidden(rows) > 0]

    def training_step(self, batch):
        rows, labels = batch
        self.steps_taken += 1
        loss = nn.functional.cross_entropy(self.output(self.hidden(rows).tanh()), labels)
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss * (1 + self.current_epoch) + self.global_step * self.output.bias.square().sum()

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.rate)
        schedulers = torch.optim.lr_scheduler
        if self.schedule == "plateau":
            scheduler = schedulers.ReduceLROnPlateau(optimizer, "max", factor=0.5, patience=0)
            return [optimizer], [{"scheduler": scheduler, "monitor": "loss"}]
        scheduler = schedulers.ExponentialLR(optimizer, 0.9)
        return [optimizer], [{"scheduler": scheduler, "interval": self.schedule}]


class Validating(Demanding):
    def validation_step(self, batch):
        rows, labels = batch
        self.log("accuracy", (self.output(self.hidden(rows).tanh()).argmax(1) == labels).float().mean())


def fitted(model, dataset=DATA, **training):
    points = []
    model.fit(dataset, Training(threads=1, log=lambda *point: points.append(point), **training))
    return model, points


def same_weights(first, second):
    return all(torch.equal(tensor, second.state_dict()[name]) for name, tensor in first.state_dict().items())


@pytest.mark.parametrize("kind", [Demanding, Validating])
@pytest.mark.parametrize("schedule", ["plateau", "epoch", "step"])
def test_a_run_broken_twice_ends_like_an_unbroken_one(kind, schedule, tmp_path):
    whole, curves = fitted(kind(schedule, [0, 2]))
    for last in (1, 3):

        def log(layer, epoch, scores, last=last):
            if epoch == last:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            kind(schedule, [0, 2]).fit(DATA, replace(Training(threads=1, checkpoints=tmp_path), log=log))
    for steps_left in (6, 0):
        model, points = fitted(kind(schedule, [0, 2]), checkpoints=tmp_path)
        assert model.steps_taken == steps_left
        assert same_weights(model, whole) and points == curves


def test_only_the_seed_decides_the_weights_and_the_caller_s_generator_is_left_alone():
    before = torch.get_rng_state()
    model, _ = fitted(Demanding())
    assert same_weights(model, fitted(Validating(snapshots=[0, 1, 2]))[0])
    assert not same_weights(model, fitted(Demanding(), seed=1)[0])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_class_that_only_held_out_rows_have_gets_no_unit_and_counts_as_wrong():
    unseen = np.where(np.arange(300) < 150, 0, DATA.test_labels + 1)
    model, points = fitted(Validating("epoch"), Dataset(DATA.train, DATA.test, DATA.train_labels + 1, unseen))
    assert model.output.out_features == 3 and 0.45 < points[-1][2]["accuracy"] <= 0.5


def test_mistakes_are_named(tmp_path):
    class Unthresholded(Demanding):
        def states(self, rows):
            return [self.hidden(rows)]

    class Bare(LightningModel):
        def build(self, inputs, classes):
            self.other = nn.Linear(inputs, 2)

    fitted(Demanding(), checkpoints=tmp_path)[0].save(tmp_path)
    for attempt, message in [
        (lambda: fitted(Demanding(), checkpoints=tmp_path, seed=1), "other options, data or seed"),
        (lambda: fitted(Demanding(rate=0.1), checkpoints=tmp_path), "other options, data or seed"),
        (lambda: fitted(Demanding(rate=1e37)), "diverged"),
        (lambda: fitted(Unthresholded()), "bool tensors"),
        (lambda: fitted(Bare()), "needs a method states"),
        (lambda: Bare().load(tmp_path), "does not hold"),
        (lambda: Demanding().encode(DATA.test), "fit or load"),
    ]:
        with pytest.raises(RatexpError, match=message):
            attempt()
    checkpoint = tmp_path / LightningModel.CHECKPOINT_FILE
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        fitted(Demanding(), checkpoints=tmp_path)


def test_a_checkpoint_runs_no_code(tmp_path):
    marker = tmp_path / "ran"

    class Loud:
        def __reduce__(self):
            return open, (str(marker), "w")

    class Hoarding(Demanding):
        def on_save_checkpoint(self, checkpoint):
            checkpoint["mine"] = Loud()

    with pytest.warns(RatexpWarning, match="cannot be resumed"):
        fitted(Hoarding(), checkpoints=tmp_path)
    with pytest.raises(InputError, match="more than plain data"):
        fitted(Hoarding(), checkpoints=tmp_path)
    assert not marker.exists()
