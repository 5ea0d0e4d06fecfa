"""The `__main__.py` of a parcel. Whatever Python an image has can read it, and be refused."""

import importlib
import json
import os
import sys

if __name__ == "__main__":
    parcel = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(parcel, "settings.json")) as file:
        settings = json.load(file)
    found = ".".join(map(str, sys.version_info[:2]))
    if found != settings["python"]:
        refusal = (
            "covey.run was called from Python {0}, and its function cannot run in {1}, which is "
            "Python {2}; use an image that has {0}, or name that interpreter with python=\n"
        )
        sys.stderr.write(refusal.format(settings["python"], sys.executable, found))
        sys.exit(126)  # As for a command that cannot be run, so `unlimited` retries give up.
    importlib.import_module("_covey.jobs._rank").main(parcel, settings)
