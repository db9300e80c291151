"""The order of an update's parts, and how threads share them.

An update is a list of *phases*, and a phase is a set of *tasks* that do not depend on one another. All tasks
of a phase take the same *actions*, each on its own *part*: a block of rows, a visible tile or a hidden tile.

Each thread claims the tasks of its own share first, whose data its cache holds, and then any that are left.
So a thread that the system has put aside holds up at most one task. No result depends on who runs what.
"""

from typing import Any

import numpy as np

from ratexp.compiled.compiling import inlined
from ratexp.compiled.intrinsics import atomic_add, atomic_load, atomic_max
from ratexp.models.engines.fast import dense, gibbs
from ratexp.models.engines.fast import labels as labelling
from ratexp.models.engines.fast.workspace import LabelSpace, RealSpace, Workspace, aligned
from ratexp.models.recipe import Recipe

# The actions are bits, so that a task can have several. These work on a block of rows:
LOAD_DATA = 1 << 0  # fetch the data, and list its visible units that are on
LIST_HIDDEN = 1 << 1  # list the chains' hidden units that are on
LIST_DREAMT = 1 << 2  # list the chains' visible units that are on
WEIGH_LABELS = 1 << 3  # find P(y | v) from the labels' scores
# These work on a visible tile:
DREAM = 1 << 4  # set the chains' visible units from their hidden ones
LIST_ROWS = 1 << 5  # list the rows in which each unit is on
# These work on a hidden tile:
DATA_UP = 1 << 6  # find P(h | v) for the data,
START_CHAINS = 1 << 7  # and start the chains at a sample from it
SCORE_LABELS = 1 << 8  # score each label for each row of data
CHAINS_UP = 1 << 9  # find P(h | v) for the chains, and sample their hidden units
FOLLOW_LABELS = 1 << 10  # follow the extra gradient of log P(y | v)
LEARN = 1 << 11  # follow the gradient of the likelihood

_COUNTER_SPACING = 8  # int64s, so that each counter has a cache line to itself
_FINISHED = 0  # the index of the counter of finished tasks
_LEAST_PATIENCE = 500_000  # looks at that counter, about 0.2 ms


def plan(space: Workspace, recipe: Recipe, threads: int) -> np.ndarray:
    """The tasks of one update, in order, as int64 of shape (tasks, 4).

    A task's row holds its actions, the index of its phase's first task, the number of tasks in its phase,
    and the phase's number.
    """
    row_blocks = threads
    hidden_tiles = len(space.hidden)
    visible_parts = min(space.inputs.shape[1] + 1, len(space.visible))  # one task takes all label tiles
    data_up, list_dreamt, learn = DATA_UP, LIST_DREAMT, CHAINS_UP | LEARN
    follows_labels = space.extra_label_weight != 0
    if follows_labels:
        data_up |= SCORE_LABELS
        list_dreamt |= WEIGH_LABELS
        learn |= FOLLOW_LABELS

    # Each phase is (its actions, its number of parts).
    if recipe.method == "cd":
        phases = [(LOAD_DATA, row_blocks), (data_up | START_CHAINS, hidden_tiles), (LIST_HIDDEN, row_blocks)]
    elif follows_labels:
        phases = [(LOAD_DATA | LIST_HIDDEN, row_blocks), (data_up, hidden_tiles)]
    else:  # nothing needs the data's activity before the end, so it saves a phase to wait until then
        phases = [(LOAD_DATA | LIST_HIDDEN, row_blocks)]
        learn |= DATA_UP
    for _ in range(recipe.gibbs_steps - 1):
        phases += [(DREAM, visible_parts), (LIST_DREAMT, row_blocks)]
        phases += [(CHAINS_UP, hidden_tiles), (LIST_HIDDEN, row_blocks)]
    phases += [(DREAM | LIST_ROWS, visible_parts), (list_dreamt, row_blocks), (learn, hidden_tiles)]

    tasks: list[tuple[int, int, int, int]] = []
    for phase, (actions, parts) in enumerate(phases):
        first_task = len(tasks)
        tasks += [(actions, first_task, parts, phase)] * parts
    return np.array(tasks, np.int64)


def new_counters(tasks: np.ndarray) -> np.ndarray:
    """The int64 counters through which threads share these tasks. They must be 0 when an epoch starts.

    The first counts the tasks finished in the epoch. Then each task has one, for the steps that claimed it.
    """
    return aligned(((1 + len(tasks)) * _COUNTER_SPACING,), np.int64)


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
    """Help with the epoch's steps before `stop`, as number `thread` of so many `threads`.

    `tasks` comes from `plan`, `counters` from `new_counters`, and `key` seeds the epoch's random numbers.
    Returns True once those steps are done. False means that the thread has waited too long for another's
    task, and should sleep and call again.
    """
    patience = _LEAST_PATIENCE + space.batch * space.weights.shape[1] * 8  # longer than a task takes
    if real is not None:
        patience *= 4
    while True:
        finished = atomic_load(counters, _FINISHED)
        step, task = finished // len(tasks), finished % len(tasks)
        if step >= stop:
            return True
        actions, first_task, parts, phase = tasks[task, 0], tasks[task, 1], tasks[task, 2], tasks[task, 3]
        own_first_part = thread * parts // threads
        for turn in range(parts):
            part = (own_first_part + turn) % parts
            claims_before = atomic_max(counters, (1 + first_task + part) * _COUNTER_SPACING, step + 1)
            if claims_before <= step:  # so no other thread has it in this step
                _run(space, labels, real, actions, step, part, parts, key, first_draw(step, phase, part))
                atomic_add(counters, _FINISHED, 1)
        end_of_phase = step * len(tasks) + first_task + parts
        looks = 0
        while atomic_load(counters, _FINISHED) < end_of_phase:
            looks += 1
            if looks > patience:
                return False


@inlined
def first_draw(step: int, phase: int, part: int) -> int:
    """The counter of the random numbers for a task's first row. No two rows of an epoch share a counter.

    The limits in `options` keep the fields apart: 15 bits for the row, 10 for the part, 12 for the phase.
    """
    return (step << 37) | (phase << 25) | (part << 15)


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
    """Take one task's actions, on number `part` of so many `parts`.

    Numba leaves out the branches for `labels` or `real` where that is None. Each kernel is pasted in where
    it is called, so each is called in as few places as can be.
    """
    size = min(space.batch, len(space.order) - step * space.batch)

    # Where the part is a block of rows.
    start = part * space.batch // parts
    stop = (part + 1) * space.batch // parts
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
        if real is not None and (real.data if first == 0 else real.chains):
            dense.mark_pairs(real, first + start, first + stop)
    if labels is not None and actions & WEIGH_LABELS:
        labelling.weigh_labels(space, labels, start, min(stop, size))

    # Where the part is a tile of features, or all the labels' tiles.
    is_labels = part == space.inputs.shape[1]
    if actions & DREAM and not is_labels:
        gibbs.dream_features(space, real, step, size, part, key, draw)
    if labels is not None and actions & DREAM and is_labels:
        labelling.sample_labels(space, labels, step, size, key, draw)
    if actions & LIST_ROWS:
        end_tile = len(space.visible) if is_labels else part + 1
        for visible_tile in range(part, end_tile):
            gibbs.list_rows(space, visible_tile)
        if real is not None and not is_labels:
            dense.pair_rows(space, real, part)

    # Where the part is a hidden tile. Half 0 of the rows is the data's, and half 1 the chains'.
    first_half = 0 if actions & DATA_UP else 1
    last_half = 1 if actions & CHAINS_UP else 0
    for half in range(first_half, last_half + 1):
        sets_chains = half == 1 or (actions & START_CHAINS) != 0
        own_draw = draw if sets_chains else gibbs.NO_DRAW
        gibbs.hidden_activity(space, real, step, size, part, half * space.first_chain, key, own_draw)
    if labels is not None and actions & SCORE_LABELS:
        labelling.score_labels(space, labels, step, size, part)
    if labels is not None and actions & FOLLOW_LABELS:
        labelling.follow_labels(space, labels, real, step, size, part)
    if actions & LEARN:
        gibbs.update_weights(space, real, step, part)
        gibbs.update_biases(space, step, size, part)
