"""Rationing logins, since a camera or recorder locks out a computer that fails a few (Hikvision's, five to seven)."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import av

from oddframe.types.errors import VideoError
from oddframe.types.urls import Url

REFUSED = "the camera refused the user name or password"
HELD_BACK = f"{REFUSED} for other streams, so this one is not tried yet"

WAITS_S = (300.0, 600.0, 1200.0, 1800.0)  # after each refusal; the last repeats
# How many streams may find a login wrong before the rest wait. One could be a channel that this user may not see.
_MOST_FOR_LOGIN, _MOST_FOR_DEVICE = 2, 3
_PROVEN_S = 2.0  # for how long an accepted login counts as right, so that the other channels can connect at once


@dataclass
class _Device:
    """What is known of one host and port. A strike is a refusal that may have been the login's fault."""

    streams: list[Login] = field(default_factory=list)
    strikes: Counter[str] = field(default_factory=Counter)
    pending: Counter[str] = field(default_factory=Counter)
    accepted_s: dict[str, float] = field(default_factory=dict)
    retrying: bool = False
    retries: int = 0
    retry_at_s: float = -math.inf

    def is_spent(self, login: str, counts: Counter[str]) -> bool:
        known = login in self.accepted_s
        return counts[login] >= _MOST_FOR_LOGIN or (not known and counts.total() >= _MOST_FOR_DEVICE)


# Of the whole process, since a device counts failures by where they come from.
_devices: dict[object, _Device] = {}
_changed = threading.Condition()


class Login:
    """One stream's share of the attempts that its device allows. `close` it when the stream is no longer wanted.

    Once refused, or once its login has been refused for other streams, it is suspect. A device's suspects take
    turns, with minutes between one refusal and the next attempt.
    """

    def __init__(self, url: Url) -> None:
        self._login = url.secret_login
        self._key = (url.host, url.port or url.scheme) if self._login else self
        self._refused, self._tried_s = False, -math.inf
        self._queued = 0
        with _changed:
            self._device = _devices.setdefault(self._key, _Device())
            self._device.streams.append(self)

    def close(self) -> None:
        with _changed:
            self._device.streams.remove(self)
            if not self._device.streams:
                del _devices[self._key]
            _changed.notify_all()

    def wait_s(self) -> float:
        """Until the device is next tried with a suspect login."""
        return max(0.0, self._device.retry_at_s - time.monotonic())

    @contextmanager
    def attempt(self, abandoned: threading.Event) -> Iterator[None]:
        """Round one connection's opening. It may wait for the answers to others, and raises if it must not try."""
        device = self._device
        with _changed:
            self._queued += 1
            try:
                while not self._may_try(abandoned):
                    _changed.wait(1)
            finally:
                self._queued -= 1
                _changed.notify_all()
            suspect, at_risk = self._is_suspect(), not self._is_proven()
            self._tried_s = time.monotonic()
            device.pending[self._login] += at_risk and not suspect
            device.retrying |= suspect
        accepted = refused = False
        try:
            yield
            accepted = True
        except av.HTTPUnauthorizedError, av.HTTPForbiddenError:
            refused = True
            raise VideoError(REFUSED) from None
        finally:
            with _changed:
                device.pending[self._login] -= at_risk and not suspect
                device.retrying &= not suspect
                if accepted:
                    self._note_acceptance()
                elif refused:
                    self._note_refusal(suspect=suspect, at_risk=at_risk)
                _changed.notify_all()

    def _is_suspect(self) -> bool:
        return self._refused or self._device.is_spent(self._login, self._device.strikes)

    def _is_proven(self) -> bool:
        return time.monotonic() < self._device.accepted_s.get(self._login, -math.inf) + _PROVEN_S

    def _may_try(self, abandoned: threading.Event) -> bool:
        device = self._device
        if abandoned.is_set():
            raise VideoError("the connection is no longer wanted")
        if self._is_suspect():
            if self.wait_s() or device.retrying or self is not self._next_suspect():
                raise VideoError(REFUSED if self._refused else HELD_BACK)
            return True
        if self._is_proven():
            return True
        # The longest untried goes first, or channels that never answer would keep a good one from reconnecting.
        ready = (each for each in device.streams if each._queued and each._has_room())
        return min(ready, key=lambda each: each._tried_s, default=None) is self

    def _next_suspect(self) -> Login:
        """Logins take turns, and so do the streams of each."""
        streams = sorted(self._device.streams, key=lambda each: each._tried_s)
        tried_s = {each._login: each._tried_s for each in streams}
        return min(filter(Login._is_suspect, streams), key=lambda each: tried_s[each._login])

    def _has_room(self) -> bool:
        return not self._device.is_spent(self._login, self._device.strikes + self._device.pending)

    def _note_acceptance(self) -> None:
        device, self._refused = self._device, False
        device.accepted_s[self._login] = time.monotonic()
        del device.strikes[self._login]
        if not any(each._is_suspect() for each in device.streams):
            device.retries = 0

    def _note_refusal(self, *, suspect: bool, at_risk: bool) -> None:
        device = self._device
        if at_risk and not self._refused:
            device.strikes[self._login] += 1
        self._refused = True
        device.retries += suspect
        device.retry_at_s = time.monotonic() + WAITS_S[min(device.retries, len(WAITS_S) - 1)]
