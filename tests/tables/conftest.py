import warnings

import pytest

from ratexp.data.table import table
from ratexp.data.table.example import loans
from ratexp.errors import RatexpWarning


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def load():
    """`data=table`, giving its notices as one text."""

    def load(path, label="decision", **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RatexpWarning)
            dataset = table(path, label, **options)
        return dataset, "\n".join(str(warning.message) for warning in caught)

    return load


@pytest.fixture(scope="session")
def messy_loans(tmp_path_factory):
    """The example table, with a category that matters and is sometimes missing, and negative numbers."""
    frame = loans(1500)
    frame.loc[::7, "home"] = None
    frame.loc[::14, "decision"] = "review"
    frame["debt_ratio"] = ((frame["debt_ratio"] - 0.3) / 7).round(9)  # pandas 2 misreads more digits
    path = tmp_path_factory.mktemp("loans") / "loans.csv"
    frame.to_csv(path, index=False)
    return path
