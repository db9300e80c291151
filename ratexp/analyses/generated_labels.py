"""Giving generated rows a label, and comparing the labels' frequencies with those of real rows."""

from __future__ import annotations

import math
import warnings

import numpy as np

from ratexp.contracts import Dataset
from ratexp.theory.information import kl_divergence

MAX_LABELS = 100
_TRAINING_VALUES = 2**24  # rows times features
_MIN_UPDATES = 800
_BATCH = 200
_RESAMPLES = 1000


class Judge:
    """A classifier that sees real training rows only, and nothing of the model that it judges.

    `real` counts its labels for the held-out rows. Comparing with those, not the true ones, cancels its bias.
    On those rows, `confidence` is its mean probability for its own answer, `accuracy` the share that it gets
    right, and `majority` the share of the commonest label.
    """

    def __init__(self, dataset: Dataset, rng: np.random.Generator) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        assert dataset.train_labels is not None and dataset.test_labels is not None
        chosen = rng.permutation(len(dataset.train_labels))[: max(_BATCH, _TRAINING_VALUES // dataset.width)]
        epochs = math.ceil(_MIN_UPDATES / math.ceil(len(chosen) / _BATCH))
        self._network = MLPClassifier(
            (100,), learning_rate_init=0.003, max_iter=epochs, random_state=int(rng.integers(2**32))
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("error", "Training interrupted")  # scikit-learn swallows Ctrl-C
            try:
                rows = dataset.train_samples.take(chosen).astype(np.float32)
                self._network.fit(rows, dataset.train_labels[chosen])
            except UserWarning:
                raise KeyboardInterrupt from None

        self._labels = len(dataset.label_names)
        answers = [self.label(chunk) for chunk in dataset.test_samples.chunks()]
        labels, confidence = map(np.concatenate, zip(*answers, strict=True))
        self.real = self.count(labels)
        self.confidence = float(confidence.mean())
        self.accuracy = float((labels == dataset.test_labels).mean())
        self.majority = float(self.count(dataset.test_labels).max() / len(labels))

    @property
    def beats_guessing(self) -> bool:
        """Whether its accuracy is two standard errors above that of always giving the commonest label."""
        error = math.sqrt(self.majority * (1 - self.majority) / self.real.sum())
        return self.accuracy - self.majority > 2 * error

    def label(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's likeliest label, and that label's probability."""
        probabilities = self._network.predict_proba(rows.astype(np.float32))
        return self._network.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)

    def count(self, labels: np.ndarray) -> np.ndarray:
        """How often each of the data set's labels occurs among these."""
        return np.bincount(labels, minlength=self._labels)


def total_variation(counts: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The share of labels that would have to change for the frequencies to agree, along the last axis."""
    shares = [each / each.sum(axis=-1, keepdims=True) for each in (counts, real)]
    return np.abs(shares[0] - shares[1]).sum(axis=-1) / 2


def compare(counts: np.ndarray, real: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """The distance, its standard error from both samples' sizes, and the divergence where that is finite."""
    resampled = total_variation(_resampled(counts, counts.sum(), rng), _resampled(real, real.sum(), rng))
    divergence = kl_divergence(counts / counts.sum(), real / real.sum())
    return {
        "label_distance": float(total_variation(counts, real)),
        "label_distance_error": float(resampled.std()),
        "label_divergence": divergence if math.isfinite(divergence) else math.nan,
    }


def noise_floor(real: np.ndarray, samples: int, rng: np.random.Generator) -> float:
    """The distance that a perfect generator of `samples` rows stays under 95% of the time."""
    distances = total_variation(_resampled(real, samples, rng), _resampled(real, real.sum(), rng))
    return float(np.quantile(distances, 0.95))


def memory(first: np.ndarray, last: np.ndarray) -> float:
    """Cohen's kappa between chains' first and last labels: 0 if they forget their start, 1 if they stay."""
    by_chance = (first[:, None] == last).mean()
    return float(((first == last).mean() - by_chance) / (1 - by_chance)) if by_chance < 1 else 0.0


def _resampled(counts: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Many draws of `size` labels with these counts' frequencies, as counts: (resamples, labels)."""
    return rng.multinomial(size, counts / counts.sum(), _RESAMPLES)
