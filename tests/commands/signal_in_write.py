"""`python -m signal_in_write STATEMENT ARGUMENTS...` is ratexp, sent SIGTERM amid that SQL statement."""

import signal
import sys

from sqlalchemy import Engine, event

from ratexp.cli import main

statement, *arguments = sys.argv[1:]
unsent = [signal.SIGTERM]


@event.listens_for(Engine, "after_cursor_execute")
def interrupt(connection, cursor, sql, *_):
    if sql.startswith(statement) and unsent:
        signal.raise_signal(unsent.pop())


sys.exit(main(arguments))
