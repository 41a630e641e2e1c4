"""From frames at any rate to steps at the extractor's."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from oddframe.types.features import Sampling
from oddframe.types.frames import Box, Frame
from oddframe.video.regions import blanked
from oddframe.video.still_footage import CellGrid, RepeatMarker

_TOLERANCE_S = 6e-4  # Matroska and FLV round timestamps to a millisecond


@dataclass
class Step:
    """The pictures [H, W, C] behind one feature. A frame that several steps use is one array that they share."""

    start_s: float
    end_s: float
    pictures: list[NDArray[np.uint8]]
    repeats: bool = False
    """Whether it shows what the last step that did not repeat showed, and so can take that one's feature."""
    frame_s: list[float] = field(default_factory=list)
    """How long each picture's frame is on show."""
    smooth: bool = False
    """Whether it is seen to have movement at a rate that the model can follow."""
    slow: bool = False
    """Whether its frames are too far apart for that."""

    @cached_property
    def grid(self) -> CellGrid:
        return CellGrid(np.array(self.pictures))


class StepSampler:
    """Takes the frame on show at each sampling time, and scales only those. Push frames; flush at a gap or the end.

    The regions to `ignore` are grey. Without `reuse`, a step repeats another only if it has the very same frames.
    """

    def __init__(self, sampling: Sampling, *, ignore: Sequence[Box] = (), reuse: bool = True) -> None:
        self.sampling, self._ignore, self._repeats = sampling, ignore, RepeatMarker(alike=reuse)
        self._scaler = VideoReformatter()
        self._open: deque[Step] = deque()
        self._frame: Frame | None = None
        self._scaled: NDArray[np.uint8] | None = None
        self._origin_s, self._count, self._in_phase = 0.0, 0, False

    def push(self, frame: Frame) -> Iterator[Step]:
        sampling = self.sampling
        if self._frame is None:
            self._origin_s = self._origin_s if self._in_phase else frame.start_s
            self._count = 1 + int((frame.start_s - self._origin_s + _TOLERANCE_S) // sampling.stride_s)
            self._open.append(Step(frame.start_s, self._start_s(self._count), []))
        self._frame, self._scaled = frame, None
        until_s = frame.end_s - _TOLERANCE_S
        while self._start_s(self._count) < until_s:
            self._open.append(Step(self._start_s(self._count), self._start_s(self._count + 1), []))
            self._count += 1
        for step in self._open:
            while (
                taken := len(step.pictures)
            ) < sampling.frames and step.start_s + taken * sampling.spacing_s < until_s:
                self._add(frame, step)
        # The newest step waits for the next one, since the footage may end before it does.
        while len(self._open) > 1 and len(self._open[0].pictures) == sampling.frames:
            yield from self._repeats.push(self._open.popleft())

    def flush(self, *, in_phase: bool = False) -> Iterator[Step]:
        """The steps that were waiting for frames, completed with the last one.

        `in_phase` makes the next step short, so that those after it fall where they would have with no break.
        """
        frame, self._frame = self._frame, None
        self._in_phase = in_phase and (self._in_phase or frame is not None)
        while frame is not None and self._open:
            step = self._open.popleft()
            while len(step.pictures) < self.sampling.frames:
                self._add(frame, step)
            if not self._open:
                step.end_s = frame.end_s
            yield from self._repeats.push(step)
        yield from self._repeats.flush()

    def _add(self, frame: Frame, step: Step) -> None:
        step.pictures.append(self._picture(frame))
        step.frame_s.append(frame.end_s - frame.start_s)

    def _start_s(self, count: int) -> float:
        return self._origin_s + count * self.sampling.stride_s

    def _picture(self, frame: Frame) -> NDArray[np.uint8]:
        if self._scaled is None:
            sampling = self.sampling
            width, height = sampling.width, sampling.height
            if sampling.keep_aspect:
                shown_width, shown_height = frame.size
                scale = min(width / shown_width, height / shown_height)
                width, height = max(1, round(shown_width * scale)), max(1, round(shown_height * scale))
            picture = frame.to_array((width, height), grey=sampling.grey, scaler=self._scaler)
            self._scaled = blanked(picture, self._ignore)
            if sampling.keep_aspect:
                bars = [
                    (spare // 2, spare - spare // 2) for spare in (sampling.height - height, sampling.width - width)
                ]
                self._scaled = np.pad(self._scaled, [*bars, (0, 0)])
        return self._scaled
