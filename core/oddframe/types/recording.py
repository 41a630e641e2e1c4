"""A handle on a source's footage, for sinks that show or keep a part of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from oddframe.types.frames import Frame


@dataclass(frozen=True)
class Cut:
    """A clip that was written, and the times that it really covers."""

    path: Path
    start_s: float
    end_s: float


class Recording(ABC):
    """Times are those of the source's events. Asking for intervals in the order of their starts is fastest.

    A camera's holds only its last minutes. Both methods raise `VideoError` if nothing of the interval can be had.
    """

    @abstractmethod
    def frames(self, start_s: float, end_s: float) -> Iterator[Frame]:
        """The frames that are on show at any time in the interval."""

    @abstractmethod
    def cut(self, start_s: float, end_s: float, stem: Path, *, most_bytes: int | None = None) -> Cut:
        """Write the interval to `stem` plus a suffix that suits its codec, without re-encoding if that is possible.

        A copy begins at the keyframe before `start_s`, which must be within a minute of it. The clip ends early rather
        than outgrow `most_bytes`. Raises `FileExistsError` rather than replace a file.
        """

    def close(self) -> None:  # noqa: B027 - most hold nothing open
        """Let go of any open file."""
