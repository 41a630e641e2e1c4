"""Sources to hand to sinks, and a camera that plays a file as fast as it is asked to."""

import itertools
from datetime import UTC, datetime

import av
import numpy as np

from oddframe import core
from oddframe.types.recipe import EventConfig
from oddframe.video.clips.recent import RecentPackets

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def source_of(name="lobby.mp4", *, labels=("alarm",), **fields):
    return core.Source(
        name, "toy", core.Labels(labels), dict.fromkeys(labels, 0.5), EventConfig(), live="path" not in fields, **fields
    )


def steps(start_s, count=1, *, labels=1):
    starts_s = start_s + np.arange(count, dtype=np.float64)
    return core.Scores(np.full((count, labels), 0.25, np.float32), starts_s, starts_s + 1)


def tell(sink, source, start_s, end_s, *, label="alarm", over=True):
    sink.notice(source, notice := core.Notice(core.Event(start_s, end_s, label, 0.9), over=over))
    return notice


class Camera:
    """Connects to a file of ten frames a second, again and again. `spoil` may change each packet."""

    def __init__(self, path, name="gate", *, keep_s=120, most_bytes=2**26, spoil=lambda packet: None):
        self.path, self.recent, self._spoil = path, RecentPackets(keep_s, most_bytes), spoil
        self.source = source_of(name, recording=self.recent, started_at=NOON)
        self.frames, self._coming = [], self._frames()

    def play(self, until_s, sink=None):
        for frame in itertools.islice(self._coming, round(10 * until_s) - len(self.frames)):
            self.recent.place(frame)
            self.frames.append(frame)
            if sink and len(self.frames) % 10 == 0:
                sink.scores(self.source, steps(len(self.frames) / 10 - 1))
        return self

    def _frames(self):
        numbers = itertools.count()
        while True:
            with av.open(str(self.path)) as container:
                self.recent.restart(container.streams.video[0])
                for packet in container.demux(video=0):
                    self._spoil(packet)
                    self.recent.add(packet)
                    for image, number in zip(packet.decode(), numbers, strict=False):
                        yield core.Frame(number / 10, (number + 1) / 10, image)
