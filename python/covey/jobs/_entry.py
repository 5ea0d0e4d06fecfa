"""The `__main__.py` of a parcel. Whatever Python an image has can read it, and be refused."""

import importlib
import json
import os
import sys

parcel = os.path.dirname(os.path.abspath(__file__))

if __name__ == "__main__":
    with open(os.path.join(parcel, "settings.json")) as file:
        settings = json.load(file)
    found = ".".join(map(str, sys.version_info[:2]))
    if found != settings["python"]:
        refusal = (
            "the function was sent from Python {0}, and cannot run in {1}, which is "
            "Python {2}; use an image that has {0}, or name that interpreter with python=\n"
        )
        sys.stderr.write(refusal.format(settings["python"], sys.executable, found))
        sys.exit(126)  # As for a command that cannot be run, so `unlimited` retries give up.
    importlib.import_module("_covey.jobs._rank").main(parcel, settings)
elif __name__ == "__mp_main__":  # A process that a rank has spawned.
    importlib.import_module("_covey.jobs._frozen").install(parcel)

    def __getattr__(name: str) -> object:
        return importlib.import_module("_covey.jobs._rank").name_in_main(parcel, name)
