"""The order of an update's parts, and how threads share them.

An update is a list of phases, and a phase is a set of tasks that do not depend on one another. Each thread
claims the tasks of its own share first, whose data its cache holds, and then any that are left. A thread
that the system has put aside therefore holds up at most one task. No result depends on who runs what.
"""

from typing import Any

import numpy as np

from ratexp.compiled.compiling import inlined
from ratexp.compiled.intrinsics import atomic_add, atomic_load, atomic_max
from ratexp.models.engines.fast import dense, gibbs
from ratexp.models.engines.fast import labels as labelling
from ratexp.models.engines.fast.workspace import LabelSpace, RealSpace, Workspace
from ratexp.models.recipe import Recipe

# What a task does: to a block of rows, ...
LOAD_DATA, LIST_HIDDEN, LIST_DREAMT, WEIGH_LABELS = 1, 2, 4, 8
# ... to a visible tile, ...
DREAM, LIST_ROWS = 16, 32
# ... or to a hidden tile.
DATA_UP, START_CHAINS, SCORE_LABELS, CHAINS_UP, FOLLOW_LABELS, LEARN = 64, 128, 256, 512, 1024, 2048

COUNTER_SPACING = 8  # int64s, so that each counter has a cache line to itself
_LEAST_PATIENCE = 500_000  # looks at the counter, about 0.2 ms


def plan(space: Workspace, recipe: Recipe, threads: int) -> np.ndarray:
    """A row for each task of one update: its actions, and its phase's first task, size and number."""
    blocks, hidden = threads, len(space.hidden)
    visible = min(space.inputs.shape[1] + 1, len(space.visible))  # one task takes all label tiles
    weighs = space.extra_label_weight != 0
    data_up = DATA_UP | (SCORE_LABELS if weighs else 0)
    learn = CHAINS_UP | LEARN | (FOLLOW_LABELS if weighs else 0)
    if recipe.method == "cd":
        phases = [(LOAD_DATA, blocks), (data_up | START_CHAINS, hidden), (LIST_HIDDEN, blocks)]
    elif weighs:
        phases = [(LOAD_DATA | LIST_HIDDEN, blocks), (data_up, hidden)]
    else:  # nothing needs the data's activity before the end, so it saves a phase to wait until then
        phases, learn = [(LOAD_DATA | LIST_HIDDEN, blocks)], learn | DATA_UP
    for _ in range(recipe.gibbs_steps - 1):
        phases += [(DREAM, visible), (LIST_DREAMT, blocks), (CHAINS_UP, hidden), (LIST_HIDDEN, blocks)]
    phases += [
        (DREAM | LIST_ROWS, visible),
        (LIST_DREAMT | (WEIGH_LABELS if weighs else 0), blocks),
        (learn, hidden),
    ]
    tasks: list[tuple[int, int, int, int]] = []
    for phase, (actions, count) in enumerate(phases):
        tasks += [(actions, len(tasks), count, phase)] * count
    return np.array(tasks, np.int64)


def work(
    space: Workspace,
    labels: LabelSpace | None,
    real: RealSpace | None,
    tasks: Any,
    counters: Any,
    key: int,
    stop: int,
    thread: int,
    threads: int,
) -> bool:
    """Help with the epoch's steps before `stop`. False means that the thread should sleep and call again.

    `counters` holds the number of tasks finished, then for each task the number of steps that claimed it.
    """
    patience = _LEAST_PATIENCE + space.batch * space.weights.shape[1] * 8  # longer than a task takes
    if real is not None:
        patience *= 4
    while True:
        finished = atomic_load(counters, 0)
        step, place = finished // len(tasks), finished % len(tasks)
        if step >= stop:
            return True
        actions, first, count, phase = tasks[place, 0], tasks[place, 1], tasks[place, 2], tasks[place, 3]
        for turn in range(count):
            part = (thread * count // threads + turn) % count
            if atomic_max(counters, (1 + first + part) * COUNTER_SPACING, step + 1) <= step:
                _run(space, labels, real, actions, step, part, count, key, first_draw(step, phase, part))
                atomic_add(counters, 0, 1)
        looks = 0
        while atomic_load(counters, 0) < step * len(tasks) + first + count:
            looks += 1
            if looks > patience:
                return False


@inlined
def first_draw(step: int, phase: int, tile: int) -> int:
    """The limits on Gibbs steps, widths and batch sizes keep these fields apart."""
    return step << 37 | phase << 25 | tile << 15


@inlined
def _run(
    space: Workspace,
    labels: LabelSpace | None,
    real: RealSpace | None,
    actions: int,
    step: int,
    part: int,
    parts: int,
    key: int,
    draw: int,
) -> None:
    """One task. Numba leaves out the branches for `labels` or `real` where that is None."""
    size = min(space.batch, len(space.order) - step * space.batch)
    start, stop = part * space.batch // parts, (part + 1) * space.batch // parts
    if actions & LOAD_DATA:
        gibbs.load_data(space, step, size, start, stop)
        if real is not None:
            dense.load_values(space, real, step, size, start, stop)
        if labels is not None:
            labelling.load_labels(space, labels, step, start, min(stop, size))
        if part == 0:
            gibbs.choose_grid(space, step)
    if actions & LIST_HIDDEN:
        gibbs.list_units(space.hidden, space.hidden_on, space.hidden_counts, start, stop)
    if actions & (LOAD_DATA | LIST_DREAMT):
        first = 0 if actions & LOAD_DATA else space.first_chain
        gibbs.list_units(space.visible, space.visible_on, space.visible_counts, first + start, first + stop)
    if labels is not None and actions & WEIGH_LABELS:
        labelling.weigh_labels(space, labels, start, min(stop, size))

    is_labels = part == space.inputs.shape[1]
    if actions & DREAM and not is_labels:
        gibbs.dream_features(space, real, step, size, part, key, draw)
    if labels is not None and actions & DREAM and is_labels:
        labelling.sample_labels(space, labels, step, size, key, draw)
    if actions & LIST_ROWS:
        for tile in range(part, len(space.visible) if is_labels else part + 1):
            gibbs.list_rows(space, tile)
        if real is not None and not is_labels:
            dense.pair_rows(space, real, part)

    for chains in range(0 if actions & DATA_UP else 1, 2 if actions & CHAINS_UP else 1):
        sampled = chains or actions & START_CHAINS
        gibbs.hidden_activity(
            space, real, step, size, part, chains * space.first_chain, key, draw if sampled else -1
        )
    if labels is not None and actions & SCORE_LABELS:
        labelling.score_labels(space, labels, step, size, part)
    if labels is not None and actions & FOLLOW_LABELS:
        labelling.follow_labels(space, labels, real, step, size, part)
    if actions & LEARN:
        gibbs.update_weights(space, real, step, part)
        gibbs.update_biases(space, step, size, part)
