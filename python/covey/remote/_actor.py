"""An actor's process: it runs one call at a time, in the order in which each caller sent them."""

import dataclasses
import inspect
import pickle
import sys
from collections.abc import Callable
from typing import Any

from covey._native import Inbox, Line, is_plain
from covey.remote import client
from covey.remote._codec import dumps, encode
from covey.remote._failures import CALLING, DECODING, ENCODING, pack_failure, pack_pinned
from covey.remote._session import Terms
from covey.remote._shipping import Surroundings, settle_in
from covey.remote._wire import BLOB, CALL, CONSTRUCTOR_FAILED, FAILURE, REPLY
from covey.remote.values import fetch

_TIME_FOR_LAST_REPLY = 5


class Actor:
    def __init__(self, inbox: Inbox, label: str, terms: Terms, room: str) -> None:
        self._inbox = inbox
        self._label = label
        self._terms = terms
        self._room = room
        self._instance: Any = None
        self._run_coroutine: Callable[[Any], Any] | None = None

    def serve(self) -> None:
        early = self._await_recipe()
        while early:
            self._answer(*early.pop(0))
        take: Any = self._inbox.take
        answer = self._answer
        while True:
            answer(*take())

    def let_go(self) -> None:
        self._instance = None

    def _await_recipe(self) -> list[Any]:
        """Construct the instance, and return the calls of those who were quicker than its owner."""
        early: list[Any] = []
        while taken := self._inbox.take():
            line, kind, request, data, buffers = taken
            if kind == BLOB:
                self._construct(line, request, pickle.loads(data)[1], buffers)
                break
            early.append(taken)
        return early

    def _construct(
        self, line: Line, request: int, recipe: tuple[Surroundings, bytes], buffers: Any
    ) -> None:
        around, inner = recipe
        stage = DECODING
        try:
            client.join_when_needed(dataclasses.replace(self._terms, surroundings=around))
            settle_in(around, self._room, fetch)
            kind, args, kwargs = pickle.loads(inner, buffers=buffers)
            stage = CALLING
            self._instance = kind(*args, **kwargs)
        except Exception as error:
            line.send(FAILURE, request, self._failure(error, stage, "__init__"), None)
            line.drain(_TIME_FOR_LAST_REPLY)
            sys.exit(CONSTRUCTOR_FAILED)
        line.send(REPLY, request, pickle.dumps(None), None)

    def _answer(self, line: Line, kind: int, request: int, data: Any, buffers: Any) -> None:
        stage, name = DECODING, None
        try:
            name, args, kwargs = pickle.loads(data, buffers=buffers)
            stage = CALLING
            if kind == CALL:
                result = getattr(self._instance, name)(*args, **kwargs)
            else:
                operation, name = name, args[0] if args else None
                result = self._operate(operation, *args)
            if is_plain(result):
                kind, reply, attached = REPLY, pickle.dumps(result, 5), None
            else:
                if inspect.iscoroutine(result):
                    result = self._finish(result)
                stage = ENCODING
                reply, attached, _, pins = encode(result, bound_for="")
                kind, reply = (FAILURE, pack_pinned(pins, reply)) if pins else (REPLY, reply)
            # The caller's shared memory is free again by the time that it has the answer.
            del args, kwargs
            if buffers:
                buffers.clear()
            line.send(kind, request, reply, attached)
        except SystemExit:
            raise
        except BaseException as error:
            line.send(FAILURE, request, self._failure(error, stage, name), None)

    def _operate(self, operation: str, *args: Any) -> Any:
        if operation == "get":
            value = getattr(self._instance, args[0])
            is_own = args[0] in getattr(self._instance, "__dict__", ())
            declared = inspect.getattr_static(self._instance, args[0], None)
            is_method = (
                inspect.isroutine(value) and not is_own and not isinstance(declared, property)
            )
            return is_method, None if is_method else value
        if operation == "apply":
            return args[1](self._instance, args[0])
        if operation == "set":
            setattr(self._instance, *args)
        elif operation == "delete":
            delattr(self._instance, *args)
        # What is left is a barrier, or the recipe once more.
        return None

    def _finish(self, coroutine: Any) -> Any:
        if self._run_coroutine is None:
            import asyncio  # Few actors need it.

            self._run_coroutine = asyncio.new_event_loop().run_until_complete
        return self._run_coroutine(coroutine)

    def _failure(self, error: BaseException, stage: int, name: object) -> bytes:
        call = f"{self._label}.{name}" if name else f"a call to {self._label}"
        return pack_failure(error, stage, call, dumps)
