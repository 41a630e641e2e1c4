"""The thread that empties an outbox, and what it does when the receiver does not take a message."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Protocol

from pydantic import Field

from oddframe import core
from oddframe_plugins.alerts.outbox import Outbox

log = logging.getLogger(__name__)

_MOST_PROVEN_REPEATS = 3  # of an unanswered message, each after the receiver has accepted another
_POLL_S = 1.0  # for what another process has left
_REJECTIONS_BEFORE_NEXT = 5  # of the oldest message, before later ones are tried
_LONGEST_CLOSE = 5  # times the wait for one message


class Retries(core.Config):
    """An unanswered message may have arrived, so it is repeated far less often than a failed one is retried."""

    timeout_s: float = Field(default=10, gt=0, le=3600, description="How long an answer may hold up the next alert.")
    late_timeouts: int = Field(default=12, ge=1, le=1000, description="An answer counts up to this times timeout_s.")
    retry_s: float = Field(default=0.5, ge=0.01, le=3600, description="The first pause after a failure; it doubles.")
    longest_retry_s: float = Field(default=30, ge=0.01, le=3600, description="The longest such pause.")
    repeat_s: float = Field(default=2, ge=0.01, le=3600, description="The first pause after no answer; it quadruples.")
    most_sends: int = Field(default=9, ge=1, le=100, description="Of an unanswered alert, until another is accepted.")


class RefusedError(Exception):
    """The receiver will never take this message."""


class RejectedError(Exception):
    """The receiver said no. The fault may be in this message, or may be one that someone will fix, like a password."""


class BusyError(RejectedError):
    """The receiver said that it cannot take it now."""


class ThrottledError(Exception):
    """The receiver wants no message at all for now."""


class Transport(Protocol):
    def send(self, message: bytes) -> Callable[[], None]:
        """Raises if the receiver cannot be reached. The result, which another thread calls, waits for the answer.

        That returns once the receiver has the message. With any error but those above, it may have it or not.
        """

    def disconnect(self) -> None:
        """Close any idle connection: there is nothing more to send for now."""


@dataclass
class _Unanswered:
    """A message that the receiver may have. It stays in the outbox, and the others go past it."""

    answer: Future[None] | None
    """While one may still come."""
    accepted_before: int
    """How many messages the receiver had taken when this was sent."""
    proven_repeats: int = 0
    due_s: float = math.inf


class Sender:
    def __init__(self, outbox: Outbox, transport: Transport, url: core.Url, retries: Retries) -> None:
        self._outbox, self._transport, self._url = outbox, transport, url
        self._retries, self._timeout_s = retries, retries.timeout_s
        self._added, self._hurry, self._stopped = threading.Event(), threading.Event(), False
        self._rejections, self._failure, self._pause_s = 0, "", 0.0
        self._overtaker = ""  # the latest message that was accepted while an earlier one was being rejected
        self._unanswered: dict[str, _Unanswered] = {}
        self._accepted, self._silent, self._listening = 0, False, False
        self.damaged = 0
        self._thread = threading.Thread(target=self._work, name="oddframe-alerts", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._added.set()

    def stop(self, wait_s: float) -> int:
        """Goes on for a while if messages are being taken, or an answer may come. Gives how many are left."""
        self._timeout_s = min(self._timeout_s, wait_s or math.inf)
        self._hurry.set()
        self._added.set()
        began_s = moved_s = time.monotonic()
        left = len(self._outbox.names())
        while left and time.monotonic() < min(moved_s + wait_s, began_s + _LONGEST_CLOSE * wait_s):
            time.sleep(0.02)
            before, left = left, len(self._outbox.names())
            moved_s = time.monotonic() if left < before or self._awaiting() else moved_s
        self._stopped = True
        self._added.set()
        self._thread.join(0.2)  # it may be connecting
        return len(self._outbox.names())

    def _awaiting(self) -> bool:
        return self._listening or any(each.answer for each in list(self._unanswered.values()))

    def _work(self) -> None:
        while not self._stopped:
            self._added.clear()
            try:
                self._send_due()
            except Exception as error:  # whatever a receiver or a library does, the messages stay
                self._log_failure(error)
                self._pause_s = min(2 * self._pause_s or self._retries.retry_s, self._retries.longest_retry_s)
                if self._hurry.wait(self._pause_s) and not self._stopped:
                    time.sleep(self._retries.retry_s / 2)
            else:
                self._added.wait(_POLL_S)
        self._read_late_answers()
        self._transport.disconnect()

    def _send_due(self) -> None:
        self._outbox.save()
        try:
            if self._due():
                with self._outbox.send_lock() as mine:
                    while mine and not self._stopped and (names := self._due()):
                        self._in_order(names)
        finally:
            self._transport.disconnect()

    def _due(self) -> list[str]:
        """Oldest first; but while the receiver gives no answers, those that it cannot have yet come before repeats."""
        self._read_late_answers()
        names = self._outbox.names()
        self._unanswered = {name: self._unanswered[name] for name in names if name in self._unanswered}
        due = list(filter(self._is_due, names))
        return sorted(due, key=lambda name: self._outbox.sends(name) > 0) if self._silent else due

    def _is_due(self, name: str) -> bool:
        if (sent := self._unanswered.get(name)) is None:
            return self._accepted > 0 or self._outbox.sends(name) < self._retries.most_sends
        return sent.answer is None and (self._accepted > sent.accepted_before or time.monotonic() >= sent.due_s)

    def _in_order(self, names: list[str]) -> None:
        """A message that is rejected again and again, though a later one is taken, is itself at fault."""
        silent = self._silent
        for index, name in enumerate(names):
            if self._stopped or self._silent != silent:
                return
            try:
                self._deliver(name)
            except RejectedError as error:
                self._rejections += 1
                if name < self._overtaker and (self._rejections > _REJECTIONS_BEFORE_NEXT or name in self._unanswered):
                    self._pass_rejected(name, error)
                elif self._rejections >= _REJECTIONS_BEFORE_NEXT and (later := names[index + 1 :]):
                    # An event's end may fail as its start did, so each try takes another.
                    if self._deliver(other := later[(self._rejections - _REJECTIONS_BEFORE_NEXT) % len(later)]):
                        self._overtaker = other
                    return
                else:
                    raise
            self._rejections = 0
            if self._silent:  # a new alert may have come meanwhile
                return

    def _deliver(self, name: str) -> bool:
        """Whether the receiver took it in time. Unless this raises, the message is out of the way of the others."""
        try:
            message = self._outbox.read(name)
        except ValueError:
            log.warning("a queued alert for %s was damaged on disk, and is lost", self._url)
            self.damaged += 1
            self._outbox.remove(name)
            return False
        if message is None:
            return False
        answer = self._answer_to(message)
        error = answer.exception() if (done := answer.done()) else TimeoutError("it does not answer in time")
        if isinstance(error, RejectedError | ThrottledError):
            raise error
        if error is None:
            self._on_accepted(name)
        elif isinstance(error, RefusedError):
            self._give_up(name, error)
        else:
            self._silent = True
            self._defer(name, answer)
            self._log_failure(error)
            if not done:
                answer.add_done_callback(lambda _: self.wake())
        return error is None

    def _answer_to(self, message: bytes) -> Future[None]:
        """Waits up to the time-out. A thread goes on waiting after that, so that a late answer spares a repeat."""
        listen, answer, sent_s = self._transport.send(message), Future[None](), time.monotonic()

        def work() -> None:
            try:
                answer.set_result(listen())
            except Exception as error:
                answer.set_exception(error)

        self._listening = True
        threading.Thread(target=work, name="oddframe-answer", daemon=True).start()
        while not answer.done() and not self._stopped and time.monotonic() < sent_s + self._timeout_s:
            wait([answer], 0.05)
        self._listening = False
        return answer

    def _defer(self, name: str, answer: Future[None]) -> None:
        self._outbox.count_send(name)
        before = self._unanswered.get(name) or _Unanswered(None, self._accepted)
        repeats = before.proven_repeats + (self._accepted > before.accepted_before)
        self._unanswered[name] = _Unanswered(answer, self._accepted, repeats)

    def _pass_rejected(self, name: str, error: RejectedError) -> None:
        if isinstance(error, BusyError):  # a receiver that is only overloaded takes some and not others, too
            answer = Future[None]()
            answer.set_exception(error)
            self._defer(name, answer)
        else:
            self._give_up(name, error)

    def _read_late_answers(self) -> None:
        for name, sent in self._unanswered.items():
            if sent.answer is None or not sent.answer.done():
                continue
            error, sends = sent.answer.exception(), self._outbox.sends(name)
            hopeless = max(sent.proven_repeats, sends - self._retries.most_sends) >= _MOST_PROVEN_REPEATS
            if error is None:
                self._on_accepted(name)
            elif hopeless or isinstance(error, RefusedError):
                self._give_up(name, error)
            elif sends < self._retries.most_sends:
                sent.due_s = time.monotonic() + self._retries.repeat_s * 4 ** (sends - 1)
            sent.answer = None

    def _on_accepted(self, name: str) -> None:
        self._outbox.remove(name)
        late = name in self._unanswered and self._unanswered[name].answer
        if self._failure and not late:
            log.info("alerts are reaching %s again", self._url)
            self._failure = ""
        self._accepted, self._silent, self._pause_s = self._accepted + 1, False, 0.0

    def _give_up(self, name: str, error: BaseException) -> None:
        try:
            outcome = f"it was moved to {self._outbox.set_aside(name)}"
        except OSError as failure:
            outcome = f"it could not be set aside: {failure.strerror}"
        log.warning("%s refuses an alert (%s); %s", self._url, self._reason(error), outcome)

    def _log_failure(self, error: BaseException) -> None:
        if (trouble := self._reason(error)) != self._failure and not self._stopped:
            log.warning("alerts for %s are being queued: %s", self._url, trouble)
        self._failure = trouble

    def _reason(self, error: BaseException) -> str:
        return self._url.scrubbed(getattr(error, "strerror", None) or str(error) or type(error).__name__)
