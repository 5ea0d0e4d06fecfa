"""Starts the process that forks actors, or tells on descriptor 3 why this Python cannot."""

import json
import os
import sys

sys.path[:] = [*filter(None, sys.path), *sys.argv[1:]]
try:
    from covey.remote.fork_server import serve
except Exception as error:
    remedy = "install the package, or set COVEY_PYTHON"
    reason = f"{sys.executable} cannot import covey ({error}); {remedy}"
    os.write(3, json.dumps({"type": "unfit", "reason": reason}).encode())
else:
    serve(3)
