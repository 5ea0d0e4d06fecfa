"""Turns Covey's exceptions into PARL's."""

from __future__ import annotations

import sys

from covey._travel import pack, unpack
from covey.parl.remote import exceptions
from covey.remote import exceptions as coveys

_COUNTERPARTS = {
    coveys.ResourceError: exceptions.ResourceError,
    coveys.RemoteAttributeError: exceptions.RemoteAttributeError,
    coveys.RemoteSerializeError: exceptions.RemoteSerializeError,
    coveys.RemoteDeserializeError: exceptions.RemoteDeserializeError,
}


def error_of_kind(kind: type[Exception], text: str) -> BaseException:
    """Return one that is PARL's own class too, for programs that import it from there."""
    namesake = getattr(sys.modules.get("parl.remote.exceptions"), kind.__name__, None)
    return unpack(pack(kind(text)), (namesake,)) if namesake else kind(text)


def translate(error: coveys.RemoteError, waits: bool) -> BaseException:
    if not waits:
        return error_of_kind(exceptions.FutureFunctionError, str(error))
    kinds = (kind for own, kind in _COUNTERPARTS.items() if isinstance(error, own))
    return error_of_kind(next(kinds, exceptions.RemoteError), str(error))
