"""Prints what actors print, each line with the actor's name."""

import codecs
import contextlib
import re
import sys

from covey.remote._wire import Note

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")
_LONGEST_LINE = 1 << 16


class Output:
    def __init__(self) -> None:
        self._unfinished: dict[tuple[str, str], tuple[codecs.IncrementalDecoder, str]] = {}

    def show(self, note: Note, piece: bytes) -> None:
        """Print the lines that `piece` completes. An empty one ends the stream."""
        key = note["actor"], note["stream"]
        decoder, text = self._unfinished.pop(key, (_new_decoder(), ""))
        text += decoder.decode(piece, final=not piece)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        lines, rest = _LINE.findall(text, 0, end), text[end:]
        if rest and (not piece or len(rest) > _LONGEST_LINE):
            lines, rest = [*lines, rest + "\n"], ""
        if piece:
            self._unfinished[key] = decoder, rest
        prefix = f"[{note['class']} {note['name'] or note['actor']}] "
        stream = sys.stdout if note["stream"] == "stdout" else sys.stderr
        # The stream may be closed or absent, which must not end the session's thread.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            encoding = stream.encoding or "utf-8"
            shown = "".join(prefix + line for line in lines)
            stream.write(shown.encode(encoding, "replace").decode(encoding))
            stream.flush()


def _new_decoder() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")("replace")
