"""A session's way to one actor, through its wait for a slot, its restarts and its end."""

from __future__ import annotations

import pickle
import threading
import time
import weakref
from typing import Any

from covey._native import Line, Ticket
from covey.remote._codec import Encoded
from covey.remote._failures import failure_of_kind, peek, unpack_failure
from covey.remote._session import Session
from covey.remote._wire import BLOB, NOTE, Note, from_note, remark, to_note
from covey.remote.exceptions import ActorLost, RemoteDeserializeError, RemoteError, ResourceError

# A line breaks a moment before the head says why.
_TIME_FOR_REASON = 2
_QUIET_WAIT = 1
_MOST_STILLBIRTHS = 5

Bases = tuple[type, ...]

_all: weakref.WeakValueDictionary[tuple[int, str], Conduit] = weakref.WeakValueDictionary()


class Connection:
    """A line to one of the actor's processes, and why it ended."""

    def __init__(self, session: Session, label: str) -> None:
        self.session = session
        self.label = label
        self.line = Line(session.inbox, False)
        self.birth: Ticket | None = None
        self.verdict: tuple[type[RemoteError], str] | None = None
        self._is_judged = threading.Event()

    def end(self, kind: type[RemoteError], reason: str) -> None:
        self.verdict = self.verdict or (kind, reason)
        self.line.close(reason)
        self._is_judged.set()

    def await_verdict(self) -> tuple[type[RemoteError], str]:
        if self.verdict is None and not self.session.is_without_head:
            self._is_judged.wait(_TIME_FOR_REASON)
        reason, _ = self.line.failure or ("", False)
        return self.verdict or (ActorLost, f"it is out of reach: {reason}")

    def result_of(self, ticket: Ticket, call: str, bases: Bases) -> Any:
        """Return the answer to a ticket that is done, or raise what went wrong."""
        answer = ticket.answer()
        if answer is None:
            raise self.loss(call, bases)
        is_success, data, buffers = answer
        if not is_success:
            text, _, pinned = peek(data)
            if text:
                raise unpack_failure(data, bases)
            data = pinned
        try:
            return pickle.loads(data, buffers=buffers)
        except Exception as error:
            text = f"the result of {self.label}.{call} could not be unpickled: {error!r}"
            raise failure_of_kind(RemoteDeserializeError, text, bases) from error

    def loss(self, call: str, bases: Bases) -> BaseException:
        if self.birth and (answer := self.birth.answer()) and not answer[0]:
            return unpack_failure(answer[1], bases)
        kind, reason = self.await_verdict()
        what = " never started" if kind is ResourceError else f".{call} lost its actor"
        return failure_of_kind(kind, f"{self.label}{what}: {reason}", bases)


class Conduit:
    """`request` and `recipe`, the call of the constructor, are for the session that owns it."""

    def __init__(
        self,
        session: Session,
        actor: str,
        label: str,
        request: Note | None = None,
        recipe: Encoded | None = None,
    ) -> None:
        self.session = session
        self.actor = actor
        self._request = request
        self._recipe = recipe
        self._lock = threading.RLock()
        self._place: Note | None = None
        self._restarts = self._stillbirths = 0
        self._has_ended = False
        self._is_followed = False
        self._waits_since = 0.0
        self._has_asked_why = False
        self.connection = Connection(session, label)
        # Closed until the first call, as a handle may only be passing through.
        self.connection.line.close("nothing has been asked")

    @classmethod
    def of(cls, session: Session, actor: str, label: str, *ownership: Any) -> Conduit:
        """Return the one conduit that the session has to the actor."""
        key = id(session), actor
        with session.lock:
            return _all.get(key) or _all.setdefault(key, cls(session, actor, label, *ownership))

    def reconnect(self) -> Connection:
        """Return a connection to use in place of a closed one, or the last if there is none."""
        with self._lock:
            if not self._is_followed:
                self._is_followed = True
                self.session.followers[self.actor] = self
                self._open()
                self.introduce()
                if self.session.ending:
                    self.hear({"type": "ended", "reason": self.session.ending, "restarts": False})
                return self.connection
        broken = self.connection
        if broken.line.failure:
            kind, reason = broken.await_verdict()
            with self._lock:
                if broken is self.connection and not self._has_ended:
                    if broken.birth and not broken.birth.answer() and not self._recipe:
                        self.end(kind, reason)  # It will never be constructed.
                    else:
                        self._open()
        return self.connection

    def await_birth(self, connection: Connection) -> None:
        """Wait for the constructor, over restarts, and raise what it raised."""
        while (birth := connection.birth) and birth.wait(None):
            if not birth.answer():
                connection.await_verdict()
                if connection.verdict and connection is not self.connection:
                    connection = self.connection
                    continue
            connection.result_of(birth, "__init__", ())
            return

    def end(self, kind: type[RemoteError], reason: str) -> None:
        self.session.kill(self.actor, reason)
        with self._lock:
            self._close(kind, reason)

    def unfinished_call(self) -> str | None:
        return self.connection.label if self.connection.line.is_busy else None

    def introduce(self) -> None:
        if self._request is None:
            self.session.tell({"type": "watch", "actor": self.actor})
        else:
            run = self._place["run"] if self._place else ""
            self.session.tell({**self._request, "run": run, "restarts": self._restarts})

    def hear(self, note: Note) -> None:
        with self._lock:
            if self._has_ended:
                return
            if note["type"] == "started":
                self._move_to(note)
            elif note["restarts"]:
                self._restart(note["reason"])
            else:
                self._close(ActorLost, note["reason"])

    def check_wait(self) -> bool:
        """Say why the actor waits for a slot, and give up in the end. False if it does not wait."""
        if self._place or self._has_ended or self._request is None:
            return False
        waited = time.monotonic() - self._waits_since
        limit = self.session.terms.slot_timeout
        is_over = limit is not None and waited > limit
        if is_over or (waited > _QUIET_WAIT and not self._has_asked_why):
            self._has_asked_why = True
            question = to_note({"type": "why", "gpus": self._request["gpus"]})
            if ticket := self.session.head.ask(NOTE, question, None, False):
                self.session.when_done(ticket, lambda: self._explain_wait(ticket, is_over))
            else:
                self._explain_wait(None, is_over)
        return not is_over

    def _explain_wait(self, ticket: Ticket | None, is_over: bool) -> None:
        answer = ticket.answer() if ticket else None
        why = from_note(answer[1]) if answer else {"reason": "the pool's head is out of reach"}
        if self._place or self._has_ended:
            return
        if self.session.is_private and not why.get("fits", True):
            self.end(ResourceError, why["reason"])
        elif is_over:
            advice = "free one, or add a machine with `covey pool join`"
            limit = self.session.terms.slot_timeout
            self.end(ResourceError, f"it had no slot in {limit:g} s: {why['reason']}; {advice}")
        else:
            remark(f"{self.connection.label} waits for a slot: {why['reason']}")

    def _open(self) -> None:
        connection = Connection(self.session, self.connection.label)
        if self._recipe and self._request:
            data, buffers, holds, _ = self._recipe
            connection.birth = connection.line.ask(BLOB, data, buffers, False)
            if self._request["maxRestarts"] == 0:
                self._recipe = None
                if holds and connection.birth:
                    self.session.keep_until(connection.birth, holds)
        self.connection = connection
        if self._place:
            self._dial(self._place)
        elif self._request:
            self._waits_since, self._has_asked_why = time.monotonic(), False
            was_idle = not self.session.unplaced
            self.session.unplaced.add(self)
            if was_idle:
                self.session.inbox.post(0)

    def _dial(self, place: Note) -> None:
        terms = self.session.terms
        host = place["host"] or terms.address.rpartition(":")[0].strip("[]")
        line = self.connection.line
        line.dial_actor(terms.key, place["name"], host, place["port"], self.session.silence)

    def _move_to(self, place: Note) -> None:
        if self._place and self._place["run"] == place["run"]:
            return
        if self._place:
            self._start_over("it was restarted")
        self._place, self._restarts = place, place["restarts"]
        self.session.unplaced.discard(self)
        self._dial(place)

    def _restart(self, reason: str) -> None:
        birth = self.connection.birth
        was_born = birth is None or (birth.wait(0) and birth.answer())
        self._stillbirths = 0 if was_born else self._stillbirths + 1
        if self._stillbirths == _MOST_STILLBIRTHS:
            self.end(ActorLost, f"{reason}, {_MOST_STILLBIRTHS} times in a row in its constructor")
        else:
            self._restarts += 1
            self._start_over(f"{reason}; it is being restarted")

    def _start_over(self, reason: str) -> None:
        # In this order, so that whoever hears of the loss finds the new connection.
        last, self._place = self.connection, None
        self._open()
        last.end(ActorLost, reason)

    def _close(self, kind: type[RemoteError], reason: str) -> None:
        self._has_ended = self._is_followed = True
        self._recipe = None
        self.session.followers.pop(self.actor, None)
        self.connection.end(kind, reason)
