"""A user's own table, in two steps.

1. `read_table` turns a file, and `read_frame` a DataFrame, into a `Table` of named cells.
2. `infer_schema` decides what each column is and gives its values, and an `Encoding` makes those bits.

The `Schema` records these decisions, and reads new rows alike.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use, so that a command's help is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
