import heapq
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import mutual_info_score

from ratexp.errors import InputError
from ratexp.theory.codes import huffman_code
from ratexp.theory.information import (
    choice_probabilities,
    entropy,
    kl_divergence,
    mutual_information,
    relevance,
    resolution,
    spectrum,
)

distributions = (
    st.lists(st.integers(0, 1000), min_size=1, max_size=30).filter(any).map(lambda k: np.divide(k, sum(k)))
)


def test_reference_values():
    assert entropy([0.7, 0.2, 0.1]) == pytest.approx(1.156780, abs=1e-6)
    assert kl_divergence([0, 0.1, 0.9], [0.1, 0.1, 0.8]) == pytest.approx(0.152933, abs=1e-6)
    assert kl_divergence([0.1, 0.1, 0.8], [0, 0.1, 0.9]) == math.inf
    assert resolution([4, 2, 2, 1, 1]) == pytest.approx(2.121928, abs=1e-6)
    assert relevance([4, 2, 2, 1, 1]) == pytest.approx(1.521928, abs=1e-6)


@given(distributions)
def test_entropy_and_divergence_agree_with_scipy(p):
    q = (p[::-1] + 0.01) / (p + 0.01).sum()
    assert entropy(p) == pytest.approx(stats.entropy(p, base=2), abs=1e-12)
    assert kl_divergence(p, q) == pytest.approx(stats.entropy(p, q, base=2), abs=1e-12)
    assert kl_divergence(p, p) == 0


def test_choice_probabilities_survive_large_and_impossible_utilities():
    utilities = [1000.0, 998.0, -math.inf]
    assert choice_probabilities(utilities) == pytest.approx(special.softmax(utilities))


def test_mutual_information_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.integers(-5, 40, 2000) * 10**15
    y = np.array(list("abcdefg"))[(x // 10**15 + rng.integers(2, size=2000)) % 7]
    assert mutual_information(x, y) == pytest.approx(mutual_info_score(x, y) / math.log(2))


def test_the_spectrum_ignores_order_and_unseen_states():
    k, m_k = spectrum([1, 0, 4, 2, 1, 2])
    assert (k.tolist(), m_k.tolist()) == ([1, 2, 4], [2, 2, 1])


@given(distributions)
def test_huffman_codes_are_prefix_free_and_within_a_bit_of_the_entropy(p):
    code = huffman_code(p)
    assert [word is None for word in code.words] == (p == 0).tolist()
    words = [word for word in code.words if word is not None]
    assert sum(other.startswith(word) for word in words for other in words) == len(words)
    assert code.mean_length == pytest.approx(p[p > 0] @ [len(word) for word in words])
    assert entropy(p) - 1e-12 <= code.mean_length < entropy(p) + 1


@pytest.mark.parametrize("seed", range(20))
def test_huffman_breaks_ties_like_a_heap_that_takes_older_nodes_first(seed):
    counts = np.random.default_rng(seed).zipf(1.5, 3 + 10 * seed)
    p = counts / counts.sum()
    heap = sorted((weight, outcome, {outcome: ""}) for outcome, weight in enumerate(p / p.sum()))
    for node in range(len(p), 2 * len(p) - 1):
        pair = {"1": heapq.heappop(heap), "0": heapq.heappop(heap)}
        words = {outcome: bit + word for bit, child in pair.items() for outcome, word in child[2].items()}
        heapq.heappush(heap, (pair["1"][0] + pair["0"][0], node, words))
    assert dict(enumerate(huffman_code(p).words)) == heap[0][2]


def test_huffman_finds_the_optimum_where_splitting_in_halves_does_not():
    assert huffman_code(np.array([15, 7, 6, 6, 5]) / 39).mean_length == pytest.approx(87 / 39)


def test_a_code_can_be_deeper_than_the_recursion_limit():
    assert max(map(len, huffman_code(0.5 ** np.arange(1, 1051)).words)) == 1049


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: entropy([3, 1]), "sums to 4"),
        (lambda: entropy([1.5, -0.5]), "negative"),
        (lambda: entropy([math.nan, 1]), "NaN"),
        (lambda: entropy([]), "not empty"),
        (lambda: entropy([[0.5, 0.5]]), "one-dimensional"),
        (lambda: entropy(["yes"]), "numbers"),
        (lambda: kl_divergence([1], [0.5, 0.5]), "same outcomes"),
        (lambda: choice_probabilities([math.inf, 0]), "finite"),
        (lambda: resolution([0.5, 0.5]), "whole numbers"),
        (lambda: resolution([0, 0]), "at least 1"),
        (lambda: mutual_information([1, 2], [1]), "both states"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
