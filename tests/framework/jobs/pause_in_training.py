"""`python -m pause_in_training ARGUMENTS...` is ratexp, waiting for a signal after the second epoch."""

import sys
import time
from pathlib import Path

from ratexp.framework.cli import main
from ratexp.models.learner import Learner


def log_and_pause(learner, epoch, log=Learner.log):
    log(learner, epoch)
    while epoch == 2:
        Path("paused").touch()
        time.sleep(0.02)


Learner.log = log_and_pause
sys.exit(main(sys.argv[1:]))
