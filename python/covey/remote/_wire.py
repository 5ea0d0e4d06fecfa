"""What both ends of a line agree on, beyond the packets."""

import json
import sys
from typing import Any

# The kinds of message, as in packet.h. EVENT is an inbox's own. To an actor, a NOTE is about
# an attribute, and a BLOB is its recipe.
EVENT, NOTE, BLOB, CALL, REPLY, FAILURE = range(-1, 5)

# The exit code that tells a worker not to restart the actor, as in run.cc.
CONSTRUCTOR_FAILED = 97

# Pickled code does not carry over from one of these to another.
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

Note = dict[str, Any]


def to_note(note: Note) -> bytes:
    # The pool takes only valid Unicode, and a path may have other bytes.
    return json.dumps(note, ensure_ascii=False).encode(errors="replace")


def from_note(data: Any) -> Any:
    return json.loads(bytes(data))


def remark(text: str) -> None:
    print(f"covey: {text}", file=sys.stderr, flush=True)
