"""Prints this Python's version and frameworks. Importing them would take seconds."""

import importlib.util
import sys

NAMES = "torch tensorflow jax xgboost lightgbm mpi4py ray paddle mxnet covey"
print(*sys.version_info[:2], sep=".", end=" ")
print(*filter(importlib.util.find_spec, NAMES.split()))
