"""The thread that empties an outbox, and what it does when the receiver does not take a message."""

import logging
import threading
import time
from contextlib import suppress
from typing import Protocol

import filelock

from oddframe import core
from oddframe_plugins.alerts.outbox import Outbox

log = logging.getLogger(__name__)

FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 30.0
_LOOK_EVERY_S = 1.0  # for what another process has left
_DOUBTS = 5  # rejections of the oldest message, before later ones are tried
_LONGEST_CLOSE = 5  # times the wait for one message


class RefusedError(Exception):
    """The receiver will never take this message."""


class RejectedError(Exception):
    """The receiver said no. The fault may be in this message, or may be one that someone will mend, like a password."""


class Line(Protocol):
    def send(self, message: bytes) -> None:
        """Returns once the receiver has it. Any error but the two above means that it could not be reached."""

    def hang_up(self) -> None:
        """There is nothing more to send for now."""


class Courier:
    def __init__(self, outbox: Outbox, line: Line, url: core.Url) -> None:
        self._outbox, self._line, self._url = outbox, line, url
        self._added, self._hurry, self._stopped = threading.Event(), threading.Event(), False
        self._rejections, self._trouble, self._pause_s = 0, "", 0.0
        self._proof = ""  # the latest message to be taken out of turn
        self._thread = threading.Thread(target=self._work, name="oddframe-alerts", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._added.set()

    def stop(self, wait_s: float) -> int:
        """Goes on for a while if messages are being taken. Gives how many are left."""
        self._hurry.set()
        self._added.set()
        began_s = moved_s = time.monotonic()
        left = len(self._outbox.names())
        while left and time.monotonic() < min(moved_s + wait_s, began_s + _LONGEST_CLOSE * wait_s):
            time.sleep(0.02)
            before, left = left, len(self._outbox.names())
            moved_s = time.monotonic() if left < before else moved_s
        self._stopped = True
        self._added.set()
        self._thread.join(0.2)  # it may be waiting for an answer
        return len(self._outbox.names())

    def _work(self) -> None:
        while not self._stopped:
            self._added.clear()
            try:
                self._round()
            except Exception as error:  # whatever a receiver, a library or the disk does, the messages stay
                trouble = self._url.scrubbed(getattr(error, "strerror", None) or str(error) or type(error).__name__)
                if trouble != self._trouble and not self._stopped:
                    log.warning("alerts for %s are being queued: %s", self._url, trouble)
                self._trouble, self._pause_s = trouble, min(2 * self._pause_s or FIRST_RETRY_S, LONGEST_RETRY_S)
                if self._hurry.wait(self._pause_s) and not self._stopped:
                    time.sleep(FIRST_RETRY_S / 2)
            else:
                self._added.wait(_LOOK_EVERY_S)

    def _round(self) -> None:
        if not self._outbox.names():
            return
        with suppress(filelock.Timeout), self._outbox.turn:
            try:
                while not self._stopped and (names := self._outbox.names()):
                    self._in_order(names)
            finally:
                self._line.hang_up()

    def _in_order(self, names: list[str]) -> None:
        """A message that is rejected again and again, though a later one is taken, is itself at fault."""
        for place, name in enumerate(names):
            if self._stopped:
                return
            try:
                self._deliver(name)
            except RejectedError as error:
                self._rejections += 1
                if name < self._proof and self._rejections > _DOUBTS:
                    self._give_up(name, error)
                elif self._rejections >= _DOUBTS and (later := names[place + 1 :]):
                    # An event's end may fail as its start did, so each try takes another.
                    if self._deliver(other := later[(self._rejections - _DOUBTS) % len(later)]):
                        self._proof = other
                    return
                else:
                    raise
            self._rejections = 0

    def _deliver(self, name: str) -> bool:
        """Whether the receiver took it. Unless this raises, the message has left the queue."""
        try:
            message = self._outbox.read(name)
        except ValueError:
            log.warning("a queued alert for %s was damaged on disk, and is lost", self._url)
            message = None
        try:
            if message:
                self._line.send(message)
                if self._trouble:
                    log.info("alerts are reaching %s again", self._url)
                self._trouble, self._pause_s = "", 0.0
        except RefusedError as error:
            self._give_up(name, error)
            return False
        self._outbox.remove(name)
        return bool(message)

    def _give_up(self, name: str, error: Exception) -> None:
        log.warning("%s refuses an alert (%s); it was moved to %s", self._url, error, self._outbox.set_aside(name))
