"""The same as `ratexp analyze`."""

import sys

from ratexp.framework.cli import main

if __name__ == "__main__":
    sys.exit(main(["analyze", *sys.argv[1:]], program="python analyze.py"))
