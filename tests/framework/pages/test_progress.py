import io
import sys

import pytest

from ratexp.framework.notices import progress_bar


def shown_on(monkeypatch, is_terminal, is_shown):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with progress_bar("layer 2/3", 1500, "batches", is_shown=is_shown, done=300) as bar:
        bar.update(1200)
        bar.refresh()
    return stream.getvalue()


def test_a_log_gets_one_line_for_a_stage_and_a_terminal_a_bar(monkeypatch):
    assert shown_on(monkeypatch, False, True) == "layer 2/3: 1,200 batches to go\n"
    assert "\rlayer 2/3: 100%" in shown_on(monkeypatch, True, True)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_can_be_switched_off(monkeypatch, is_terminal):
    assert shown_on(monkeypatch, is_terminal, False) == ""
