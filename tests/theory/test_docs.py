import doctest
from pathlib import Path


def test_the_examples_of_the_theory_page():
    result = doctest.testfile(
        str(Path(__file__).parents[2] / "docs" / "theory.md"), module_relative=False, encoding="utf-8"
    )
    assert result.attempted > 20
    assert not result.failed
