"""The message that tells a new actor what it is."""

from __future__ import annotations

import dis
import inspect
import pickle
import types
import weakref
from collections.abc import Iterator
from typing import Any

from covey.remote._codec import Encoded, encode
from covey.remote._script import FromScript, from_script
from covey.remote._session import Session
from covey.remote._shipping import surroundings_of_this_program
from covey.remote._wire import remark
from covey.remote.exceptions import RemoteSerializeError
from covey.remote.values import with_values

_names: weakref.WeakKeyDictionary[type, tuple[list[str], list[str]]] = weakref.WeakKeyDictionary()

_explained: weakref.WeakSet[type] = weakref.WeakSet()

_METHODS = (
    types.FunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    staticmethod,
    classmethod,
)


def names_of(kind: type) -> tuple[list[str], list[str]]:
    """Return the methods that no attribute hides, and the attributes that the methods assign."""
    if kind not in _names:
        members = {name: one for base in kind.__mro__[-2::-1] for name, one in vars(base).items()}
        methods = {name for name, one in members.items() if isinstance(one, _METHODS)}
        functions = (one for base in kind.__mro__ for one in vars(base).values())
        assigned = {name for one in functions for name in _assigned_by(one, {*methods, "destroy"})}
        _names[kind] = sorted(methods - assigned), sorted(assigned)
    return _names[kind]


def _assigned_by(member: object, names: set[str]) -> Iterator[str]:
    if isinstance(member, types.FunctionType):
        code = getattr(inspect.unwrap(member), "__code__", member.__code__)
        if not names.isdisjoint(code.co_names):
            stores = (one for one in dis.get_instructions(code) if one.opname == "STORE_ATTR")
            yield from (one.argval for one in stores if one.argval in names)


def write_recipe(
    session: Session,
    actor: str,
    kind: type,
    args: Any,
    kwargs: Any,
    is_reused: bool,
    source: FromScript | None,
) -> Encoded:
    args, kwargs, refs = with_values(args, kwargs)
    try:
        try:
            inner = encode((source or kind, args, kwargs), bound_for=actor)
        except Exception as error:
            if source or not (source := from_script(kind)):
                raise
            inner = encode((source, args, kwargs), bound_for=actor)
            _explain_script(kind, error)
    except Exception as error:
        text = f"{kind.__name__} or its constructor's arguments cannot be pickled: {error}"
        raise RemoteSerializeError(text) from error
    terms = session.terms
    around = terms.surroundings or surroundings_of_this_program(
        session.files, terms.shipment.home if terms.shipment else "", terms.environment
    )
    # The caller may change its arrays before a restart.
    buffers = [pickle.PickleBuffer(bytes(one.raw())) for one in inner.buffers if is_reused]
    return Encoded(
        pickle.dumps(("construct", (around, inner.data), {})),
        buffers or inner.buffers,
        [*inner.holds, *(ref._hold for ref in refs)],
        inner.pins,
    )


def _explain_script(kind: type, error: Exception) -> None:
    if kind not in _explained:
        _explained.add(kind)
        remark(
            f"{kind.__name__} uses a global that cannot be pickled ({error}), "
            "so its actors run the script up to the end of the class"
        )
