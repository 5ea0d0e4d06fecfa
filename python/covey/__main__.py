"""`python -m covey` is the `covey` program, with this interpreter for a pool's actors."""

import os
import sys

from covey._binary import find_binary

if __name__ == "__main__":
    if not os.environ.get("XPARL_PYTHON"):
        os.environ.setdefault("COVEY_PYTHON", sys.executable)
    try:
        os.execv(find_binary(), ["covey", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"covey: {error}")
