"""A user's own table: reading it, and turning its cells into named bits."""

from ratexp.data.table.component import table
from ratexp.data.table.encoding import Encoding
from ratexp.data.table.formats import read_table
from ratexp.data.table.source import Source, Table

__all__ = ["Encoding", "Source", "Table", "read_table", "table"]
