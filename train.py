"""The same as `ratexp train`."""

import sys

from ratexp.framework.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]], program="python train.py"))
