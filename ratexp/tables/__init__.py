"""A user's own table, in two steps: a file or a DataFrame to a Table, and a Table to named bits."""

from ratexp.tables.encoding import Encoding
from ratexp.tables.formats import read_frame, read_table
from ratexp.tables.source import Source, Table

__all__ = ["Encoding", "Source", "Table", "read_frame", "read_table"]
