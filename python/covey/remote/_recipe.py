"""The message that tells a new actor what it is."""

import dis
import inspect
import pickle
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

from covey.remote import _here
from covey.remote._codec import Encoded, encode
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
    session: Session, actor: str, kind: type, args: Any, kwargs: Any, is_reused: bool
) -> Encoded:
    args, kwargs, refs = with_values(args, kwargs)
    try:
        try:
            inner = encode((kind, args, kwargs), bound_for=actor)
        except Exception as error:
            inner = encode((_FromScript(kind, error), args, kwargs), bound_for=actor)
    except Exception as error:
        text = f"{kind.__name__} or its constructor's arguments cannot be pickled: {error}"
        raise RemoteSerializeError(text) from error
    around = session.terms.surroundings or surroundings_of_this_program(
        session.files, session.terms.environment
    )
    # The caller may change its arrays before a restart.
    buffers = [pickle.PickleBuffer(bytes(one.raw())) for one in inner.buffers if is_reused]
    return Encoded(
        pickle.dumps(("construct", (around, inner.data), {})),
        buffers or inner.buffers,
        [*inner.holds, *(ref._hold for ref in refs)],
        inner.pins,
    )


class _FromScript:
    """For a class whose globals cannot be pickled. As in PARL, the script runs up to its end."""

    def __init__(self, kind: type, error: Exception) -> None:
        if kind.__module__ != "__main__" or "<locals>" in kind.__qualname__:
            raise error
        try:
            own_lines, first = inspect.getsourcelines(kind)
            lines, _ = inspect.findsource(kind)
        except (OSError, TypeError):
            raise error from None
        source = "".join(lines[: first - 1 + len(own_lines)])
        if kind not in _explained:
            _explained.add(kind)
            remark(
                f"{kind.__name__} uses a global that cannot be pickled ({error}), "
                "so its actors run the script up to the end of the class"
            )
        self.parts = source, inspect.getfile(kind), kind.__qualname__

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_script, self.parts


def _run_script(source: str, file: str, name: str) -> Any:
    # Under this name `if __name__ == "__main__"` is false, and the classes still go by value.
    script = _here.script = sys.modules["__mp_main__"] = types.ModuleType("__mp_main__")
    script.__file__ = file
    try:
        exec(compile(source, file, "exec"), vars(script))
    finally:
        del sys.modules["__mp_main__"]
    return getattr(script, name)
