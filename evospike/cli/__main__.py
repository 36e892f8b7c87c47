"""`python -m evospike.cli`, for where the command is not on the path."""

import sys

from evospike.cli import main

if __name__ == "__main__":
    sys.exit(main())
