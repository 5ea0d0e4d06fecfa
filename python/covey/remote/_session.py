"""A program's membership of a pool: its line to the head, and the thread that hears from it.

The head stores nothing. When the line breaks, the session dials until there is a head again and
tells it all that it knows. Whatever a finalizer calls here takes no lock.
"""

from __future__ import annotations

import itertools
import os
import socket
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from covey._native import Blob, Inbox, Line, Ticket
from covey.remote._failures import peek
from covey.remote._output import Output
from covey.remote._shipping import Shipment, Surroundings, main_script
from covey.remote._wire import BLOB, FAILURE, NOTE, PYTHON, Note, from_note, remark, to_note
from covey.remote.exceptions import PoolUnavailable

_BETWEEN_DIALS = 0.2
_TIME_FOR_LAST_OUTPUT = 5


@dataclass(frozen=True)
class Terms:
    """How to join a pool. A fork joins on its parent's."""

    address: str
    key: str
    timeout: float = 10
    slot_timeout: float | None = 300
    shows_output: bool = True
    shipment: Shipment | None = None  # None: actors see the program's own directory.
    environment: dict[str, str] | None = None  # What a private pool was started with.
    surroundings: Surroundings | None = None  # An actor hands on its own.


class Follower(Protocol):
    """What follows one actor's fate."""

    def hear(self, note: Note) -> None: ...
    def unfinished_call(self) -> str | None: ...
    def introduce(self) -> None: ...
    def check_wait(self) -> bool: ...


def new_id() -> str:
    return os.urandom(6).hex()


class Session:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.inbox = Inbox()
        self.silence = 10.0
        self.ending: str | None = None
        self.followers: dict[str, Follower] = {}
        self.unplaced: set[Follower] = set()
        self.holds: dict[str, str] = {}
        self.id = new_id()
        self._blobs: dict[str, tuple[Blob, object]] = {}
        self._callbacks: dict[int, Callable[[], object]] = {}
        self._kills: list[Note] = []  # For the next head.
        self._tokens = itertools.count(1)
        self._dials = itertools.count()
        self._output = Output()
        self._is_rejoining = False
        self._has_ended = False
        self._next_check = 0.0
        self.head = self._join(time.monotonic() + terms.timeout)
        threading.Thread(target=self._listen, name="covey-session", daemon=True).start()
        self.files = self.keep_blob(terms.shipment.files, [], None) if terms.shipment else None
        if self.files is not None:
            self.hold(self.files, new_id())

    @property
    def is_private(self) -> bool:
        return self.terms.address.startswith("@")

    @property
    def is_without_head(self) -> bool:
        """No note is to be expected. `head.failure` is set while some may still be in the inbox."""
        return self._is_rejoining and not (self.ending or self.is_private)

    def tell(self, note: Note) -> None:
        self.head.send(NOTE, 0, to_note(note), None)

    def ask(self, note: Note) -> Any:
        """Return the head's answer. Raises ValueError if it says no."""
        return from_note(self.exchange(NOTE, to_note(note))[0])

    def exchange(self, kind: int, data: bytes | Blob) -> tuple[Any, Any]:
        deadline = time.monotonic() + self.terms.timeout
        while True:
            ticket = self.head.ask(kind, data, None, True)
            # A large value may take any time, so the deadline is for a sign of life.
            while ticket and not ticket.wait(self.terms.timeout):
                if not self._head_answers():
                    silence = f"its head has not answered for {2 * self.terms.timeout:g} s"
                    raise self._unavailable(f"{silence}; `covey pool status` may say why")
            if ticket and (answer := ticket.answer()):
                if not answer[0]:
                    raise ValueError(bytes(answer[1]).decode())
                return answer[1], answer[2]
            if self.ending or time.monotonic() > deadline:
                raise self._unavailable(self.ending or "its head is out of reach")
            time.sleep(_BETWEEN_DIALS / 4)

    def kill(self, actor: str, reason: str) -> None:
        note = {"type": "kill", "actor": actor, "reason": reason}
        self.tell(note)
        if self.head.failure:
            self._kills.append(note)

    def hold(self, thing: str, token: str) -> None:
        self.holds[token] = thing
        self.tell({"type": "hold", "id": thing, "token": token})

    def drop(self, thing: str, token: str) -> None:
        self.holds.pop(token, None)
        self.tell({"type": "drop", "id": thing, "token": token})

    def keep_blob(self, data: bytes, buffers: list[Any], kept: object) -> str:
        """Give the head a value. `kept` lives as long as that does."""
        name = new_id()
        blob = Blob(name.encode(), [data, *buffers])
        self._blobs[name] = blob, kept
        try:
            self.exchange(BLOB, blob)
        except BaseException:
            del self._blobs[name]
            raise
        return name

    def when_done(self, ticket: Ticket, callback: Callable[[], object]) -> None:
        """Call back on the session's thread."""
        token = next(self._tokens)
        self._callbacks[token] = callback
        ticket.notify(self.inbox, token)

    def keep_until(self, ticket: Ticket, kept: object) -> None:
        self.when_done(ticket, lambda: kept)

    def leave(self) -> None:
        labels = {one.unfinished_call() for one in list(self.followers.values())}
        for label in sorted(filter(None, labels)):
            remark(f"the program has ended, and with it unfinished calls of {label}")
        has_left = threading.Event()
        if ticket := self.head.ask(NOTE, to_note({"type": "goodbye"}), None, False):
            # By way of the inbox, so that the output before it has been printed.
            self.when_done(ticket, has_left.set)
            has_left.wait(_TIME_FOR_LAST_OUTPUT)
        self._end("this program has disconnected")

    def _unavailable(self, reason: str) -> PoolUnavailable:
        return PoolUnavailable(f"cannot use the pool at {self.terms.address}: {reason}")

    def _head_answers(self) -> bool:
        line = Line(Inbox(), False)
        line.dial_head(self.terms.address, self.terms.key, self.silence, next(self._dials))
        ticket = line.ask(NOTE, to_note({"type": "status"}), None, True)
        has_answered = bool(ticket and ticket.wait(self.terms.timeout) and ticket.answer())
        line.close("it was only a look")
        return has_answered

    def _join(self, deadline: float) -> Line:
        hello = {"type": "hello", "role": "client", "id": self.id, "python": PYTHON}
        about = {"host": socket.gethostname(), "pid": self.pid, "script": main_script() or ""}
        while True:
            line = Line(self.inbox, True)
            line.dial_head(self.terms.address, self.terms.key, self.silence, next(self._dials))
            ticket = line.ask(NOTE, to_note(hello | about), None, True)
            patience = max(deadline - time.monotonic(), _BETWEEN_DIALS)
            answer = ticket.answer() if ticket and ticket.wait(patience) else None
            if answer and answer[0]:
                self.silence = from_note(answer[1])["silence"] / 1e6
                line.break_after(self.silence)
                return line
            line.close(bytes(answer[1]).decode() if answer else "it did not answer")
            reason, is_refusal = line.failure or ("", False)
            if "pool key" in reason:
                reason += "; set COVEY_POOL_KEY to what `covey pool key` prints on its machine"
            if answer or is_refusal or self.is_private or time.monotonic() >= deadline:
                raise self._unavailable(reason)
            time.sleep(_BETWEEN_DIALS)

    def _rejoin(self) -> None:
        while not self.ending:
            try:
                self.head = self._join(time.monotonic() + self.silence)
                break
            except PoolUnavailable:
                time.sleep(_BETWEEN_DIALS)
        if self.ending:
            self._end(self.ending)
            return
        for blob, _ in list(self._blobs.values()):
            self.head.send(BLOB, 0, blob, None)
        for follower in list(self.followers.values()):
            follower.introduce()
        while self._kills:
            self.tell(self._kills.pop())
        for token, thing in self.holds.copy().items():
            self.tell({"type": "hold", "id": thing, "token": token})
        remark("reached the pool's head again")
        self._is_rejoining = False
        self.inbox.post(0)

    def _end(self, reason: str) -> None:
        self.ending = self.ending or reason
        for follower in list(self.followers.values()):
            follower.hear({"type": "ended", "reason": self.ending, "restarts": False})
        self._blobs.clear()
        self.head.close(reason)
        self._has_ended = True
        self.inbox.post(0)

    def _listen(self) -> None:
        while not self._has_ended or self._callbacks:
            try:
                self._take_one()
            except Exception:
                traceback.print_exc()

    def _take_one(self) -> None:
        self._check_waits()
        taken = self.inbox.take(0.25 if self.unplaced else None)
        if taken is None:
            return
        _, kind, token, data, buffers = taken
        if kind == NOTE:
            self._hear(from_note(data), buffers)
        elif kind == FAILURE:
            text, pins, _ = peek(data)
            if text:
                remark(f"nobody took the result of a failed call. {text}")
            for thing, pin in pins:
                self.drop(thing, pin)
        elif callback := self._callbacks.pop(token, None):
            callback()
        elif (failure := self.head.failure) and not self._is_rejoining:
            self._lose_head(failure[0])

    def _lose_head(self, reason: str) -> None:
        self._is_rejoining = True
        if self.ending or self.is_private:
            self._end("the pool has ended")
            return
        remark(f"lost the pool's head ({reason}); running actors carry on")
        threading.Thread(target=self._rejoin, name="covey-rejoin", daemon=True).start()

    def _hear(self, note: Note, buffers: Any) -> None:
        kind = note["type"]
        if kind in ("started", "ended") and (follower := self.followers.get(note["actor"])):
            follower.hear(note)
        elif kind == "output" and self.terms.shows_output:
            self._output.show(note, bytes(buffers[0]))
        elif kind == "behind" and self.terms.shows_output:
            remark("actors print faster than it can be shown; `covey pool logs` has it all")
        elif kind == "forget":
            self._blobs.pop(note["id"], None)
        elif kind == "stopping":
            self.ending = "the pool was stopped"

    def _check_waits(self) -> None:
        if self.unplaced and time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + 0.2
            self.unplaced -= {one for one in self.unplaced.copy() if not one.check_wait()}
