"""`data=table`. Run folders name it by this path, so it stays here while `ratexp.tables` does the work."""

from ratexp.tables import Encoding, Source, Table, read_table
from ratexp.tables.dataset import table

__all__ = ["Encoding", "Source", "Table", "read_table", "table"]
