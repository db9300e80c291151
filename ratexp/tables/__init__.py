"""A user's own table, in two steps.

1. `read_table` turns a file, and `read_frame` a DataFrame, into a `Table` of named cells.
2. `infer_schema` decides what each column is and gives its values, and an `Encoding` makes those bits.

The `Schema` records these decisions, and reads new rows alike.
"""

from ratexp.tables.encoding import Encoding, describe_columns, find_thresholds
from ratexp.tables.formats import read_table
from ratexp.tables.kinds import infer_schema
from ratexp.tables.new_rows import match_labels
from ratexp.tables.schema import Reading, Schema
from ratexp.tables.source import Source
from ratexp.tables.table import Table, read_frame

__all__ = [
    "Encoding",
    "Reading",
    "Schema",
    "Source",
    "Table",
    "describe_columns",
    "find_thresholds",
    "infer_schema",
    "match_labels",
    "read_frame",
    "read_table",
]
