"""Prints the versions of this Python and of the named packages, without importing them."""

import importlib.util
import sys

print("Python", ".".join(map(str, sys.version_info[:3])))
for name in filter(importlib.util.find_spec, sys.argv[1:]):
    from importlib import metadata

    # TensorFlow, XGBoost and others also come under such names.
    names = (name + ending for ending in ("", "_cpu", "_gpu", "paddle", "paddle_gpu"))
    found = next((one for each in names for one in metadata.distributions(name=each)), None)
    print(name, found.version if found else "")
