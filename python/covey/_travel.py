"""How an exception crosses processes.

Pickle rebuilds an exception by calling its class with `args`, which fails or garbles the message
for any class with a constructor of its own. Here the fields are copied into a bare instance.

This file is shipped to ranks, so it imports only the standard library and cloudpickle.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import pickle
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any, Optional

import cloudpickle

# The builtin bases' names, nearest first; the pickled type and state, or None for one that cannot
# be pickled; and the packed members of an exception group.
Pieces = tuple[tuple[str, ...], Optional[bytes], Optional[bytes], tuple[Any, ...]]
# The type's name, the message, the formatted traceback with its causes, and the pieces.
Packed = tuple[str, str, str, Pieces]

# `args`, `__dict__`, and the fields that are kept outside it.
_State = tuple[tuple[Any, ...], dict[str, Any], dict[str, Any]]
_Kind = type[BaseException]

if sys.version_info < (3, 11):

    class BaseExceptionGroup(BaseException):
        """Nothing is one of these."""


# An AttributeError's `obj` may be anything, and a group's fields come from its constructor.
_FIELDS_LEFT_BEHIND = {
    (AttributeError, "obj"),
    (BaseException, "__suppress_context__"),
    (BaseExceptionGroup, "message"),
    (BaseExceptionGroup, "exceptions"),
}


def pack(error: BaseException, dumps: Callable[[Any], bytes] = cloudpickle.dumps) -> Packed:
    """Describe an exception in builtin values. Never raises."""
    bases, own = _parts_of(type(error))
    name = own.__qualname__
    if own.__module__ not in ("builtins", "__main__"):
        name = f"{own.__module__}.{name}"
    message = _attempt(lambda: str.__str__(str(error)))
    if message is None:
        message = "<exception str() failed>"
    lines = _attempt(lambda: traceback.format_exception(type(error), error, error.__traceback__))
    text = "".join(lines) if lines else f"{name}: {message}\n"
    lineage = tuple(base.__name__ for base in own.__mro__ if _is_builtin(base))
    members = None
    if isinstance(error, BaseExceptionGroup):
        members = _attempt(lambda: tuple(pack(member, dumps) for member in error.exceptions))
    kind = _attempt(lambda: dumps((bases, own)))
    state = _attempt(lambda: dumps(_state_of(error)))
    return name, message, text, (lineage, kind, state, members or ())


def unpack(
    packed: Packed, bases: tuple[type, ...] = (), loads: Callable[[bytes], Any] = pickle.loads
) -> BaseException:
    """Rebuild an exception as its own type, and also as each of `bases`. Never raises.

    Failing that it is the nearest builtin type that works, and at last just `bases` or a
    RuntimeError. It has no traceback: that is the text in `packed`.
    """
    name, message, _, (lineage, pickled_kind, pickled_state, packed_members) = packed
    members = [unpack(member, (), loads) for member in packed_members]
    kind = _attempt(lambda: loads(pickled_kind)) if pickled_kind else None
    state = _attempt(lambda: loads(pickled_state)) if pickled_state else None

    def build(extra: tuple[type, ...], own: _Kind, state: _State) -> BaseException | None:
        return _attempt(lambda: _build(_blend(extra, own), state, members))

    if kind is not None and state is not None:
        earlier_bases, own = kind
        if (error := build((*bases, *earlier_bases), own, state)) is not None:
            return error
    summary = f"{name}: {message}" if message else name
    for builtin in (getattr(builtins, base) for base in lineage if hasattr(builtins, base)):
        if builtin is Exception and not members:
            break
        text = message if builtin.__name__ == name else summary
        # The state keeps the likes of `errno`, but is no good if the message needs the lost type.
        plain: _State = ((text,), {}, {})
        for candidate in (state, plain):
            error = build(bases, builtin, candidate) if candidate is not None else None
            if error is not None and _says(error, message):
                return error
    last = build(bases, Exception, ((summary,), {}, {})) if bases else None
    return RuntimeError(summary) if last is None else last


def add_note(error: BaseException, note: str) -> None:
    """Add a line to an exception's traceback. Before Python 3.11, which shows none, print it."""
    if sys.version_info >= (3, 11):
        error.add_note(note)
    else:
        vars(error).setdefault("__notes__", []).append(note)
        print(note, file=sys.stderr)


def _attempt(action: Callable[[], Any]) -> Any:
    """Return None if `action` fails. It may run a user's code, or import a script that exits."""
    try:
        return action()
    except (Exception, SystemExit):
        return None


def _says(error: BaseException, message: str) -> bool:
    # A KeyError shows its argument's repr, which may escape the message.
    shown = [_attempt(lambda: str(error)), *(error.args if isinstance(error, KeyError) else ())]
    return any(isinstance(text, str) and message in text for text in shown)


def _is_builtin(kind: type) -> bool:
    return getattr(builtins, kind.__name__, None) is kind and issubclass(kind, BaseException)


def _fields_of(error: BaseException) -> Iterator[tuple[str, Any]]:
    """Yield what is in `__slots__` and in builtin types' C fields, such as `errno`."""
    for kind in type(error).__mro__:
        for name, field in vars(kind).items():
            if type(field) is types.MemberDescriptorType and (
                (kind, name) not in _FIELDS_LEFT_BEHIND
            ):
                with contextlib.suppress(AttributeError):
                    value = field.__get__(error)
                    # An unset C field reads as None, but is not printed as one.
                    if value is not None or not _is_builtin(kind):
                        yield name, value
    if isinstance(error, OSError) and hasattr(error, "characters_written"):
        yield "characters_written", getattr(error, "characters_written", None)


def _state_of(error: BaseException) -> _State:
    args = (error.message,) if isinstance(error, BaseExceptionGroup) else error.args
    return args, dict(vars(error)), dict(_fields_of(error))


def _build(kind: _Kind, state: _State, members: list[BaseException]) -> BaseException:
    args, attributes, fields = state
    # Only the builtin that gave the class its memory layout may allocate it.
    layout: Any = kind
    while not _is_builtin(layout):
        layout = layout.__base__
    if issubclass(kind, BaseExceptionGroup):
        error: BaseException = layout.__new__(kind, *args, members)
    else:
        error = layout.__new__(kind)
        vars(BaseException)["args"].__set__(error, args)
    vars(error).update(attributes)
    for name, value in fields.items():
        # The type may be a stand-in, or hide the field behind a property.
        with contextlib.suppress(AttributeError):
            object.__setattr__(error, name, value)
    return error


def _parts_of(kind: _Kind) -> tuple[tuple[type, ...], _Kind]:
    """Undo `_blend`."""
    return vars(kind).get("_blend_of", ((), kind))


def _blend(bases: tuple[type, ...], own: Any) -> _Kind:
    """Return a class that is `own` and each of `bases`."""
    wanted = [base for base in dict.fromkeys(bases) if not issubclass(own, base)]
    # A class may not come before one that derives from it.
    needed = (a for a in wanted if not any(a is not b and issubclass(b, a) for b in wanted))
    return _subclass(tuple(needed), own) if wanted else own


@functools.cache
def _subclass(bases: tuple[type, ...], own: _Kind) -> _Kind:
    # With no type of its own to show, it goes by the name of its base.
    namesake = bases[0] if own is Exception else own
    body = {
        "__module__": namesake.__module__,
        "__qualname__": namesake.__qualname__,
        # Pickle cannot find this class by its name.
        "__reduce_ex__": lambda error, _: (unpack, (pack(error),)),
        "_blend_of": (bases, own),
    }
    return types.new_class(namesake.__name__, (*bases, own), exec_body=lambda ns: ns.update(body))
