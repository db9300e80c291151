"""`python -m signal_in_write STATEMENT SECONDS ARGUMENTS...` is ratexp, sent SIGTERM amid that SQL statement.

SECONDS between curve uploads, 0 or inf, decides whether metrics are first written in training or after it.
"""

import signal
import sys

from sqlalchemy import Engine, event

from ratexp.framework.cli import main
from ratexp.framework.jobs import mirror

statement, seconds, *arguments = sys.argv[1:]
mirror._SECONDS_BETWEEN_CURVE_UPLOADS = float(seconds)
unsent = [signal.SIGTERM]


@event.listens_for(Engine, "after_cursor_execute")
def interrupt(connection, cursor, sql, *_):
    if sql.startswith(statement) and unsent:
        signal.raise_signal(unsent.pop())


sys.exit(main([*arguments, "trainer.threads=1"]))  # so that this process is the one that writes
