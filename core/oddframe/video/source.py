"""What every kind of source has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from oddframe.types.errors import ConfigError
from oddframe.types.frames import Frame, Gap

ASSUMED_FPS = 25.0
FPS_RANGE = (0.01, 1000.0)


def check_fps(fps: float | None) -> None:
    if fps is not None and not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise ConfigError(f"fps is {fps:g}; it must be between {FPS_RANGE[0]:g} and {FPS_RANGE[1]:g}")


class Video(ABC):
    """A source to iterate over, once. It gives frames and gaps in order, or raises `VideoError`."""

    def __init__(self, path: Path, fps: float | None) -> None:
        check_fps(fps)
        self.path = path
        self.notes: list[str] = []
        """What the user should know of how it was read."""
        self.done = 0.0
        """The share read so far."""
        self.on_skip: Callable[[], None] = lambda: None
        """Called as `done` advances through a skipped stretch, which may give no item for hours of footage."""
        self.started_at: datetime | None = None
        """When the source says that it was recorded."""
        self.threads: int | None = None
        """For decoding; by default one for each core."""
        self._fps = fps

    @abstractmethod
    def __iter__(self) -> Iterator[Frame | Gap]: ...

    def _rate_without_timestamps(self, stated: float | None = None) -> float:
        if self._fps:
            return self._fps
        fps = stated if stated and 1 <= stated <= 240 else ASSUMED_FPS
        origin = ", as the stream says" if fps == stated else ""
        self.notes.append(f"no timestamps: assumed {fps:.5g} frames a second{origin}; --fps sets another rate")
        return fps
