"""From sources to features, with decoding and inference overlapped and memory bounded."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import av

from oddframe.errors import VideoError
from oddframe.interfaces.features import Features, Sampling
from oddframe.runtime.encoding import Batch, Encoder, Lane
from oddframe.video.frames import Gap, Skipped
from oddframe.video.reading import Reading
from oddframe.video.steps import Step, StepSampler
from oddframe.video.video import Video

_SLOW_S = 3  # of frames that outlast a step, before it is remarked on
_LONG_BYTES = 2**23  # of a source that the results of those before it do not wait for


@dataclass(frozen=True)
class Ended:
    """Follows a source's last features or gap."""

    notes: tuple[str, ...]
    error: str | None = None
    started_at: datetime | None = None


Item = Features | Gap | Ended


def encode_sources(
    sources: Sequence[Path], encoder: Encoder, reading: Reading, progress: Callable[[float], None]
) -> Iterator[Item]:
    """Each source's features and gaps in order, then its `Ended`. A source that fails does not stop the others.

    This thread decodes while a pool runs the extractor. Short files share batches.
    """
    sizes = [size_of(source) for source in sources]
    total, finished = sum(sizes), 0
    waiting: deque[Future[Batch[Gap | Ended]]] = deque()

    def ready(keep: int) -> Iterator[Item]:
        while waiting and (len(waiting) > keep or waiting[0].done()):
            yield from (item for _, item in waiting.popleft().result().results())

    def report() -> None:
        progress((finished + size * video.done) / total)

    workers = min(encoder.workers, reading.threads or encoder.workers)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="oddframe-extractor")
    try:
        batch: Batch[Gap | Ended] = Batch(encoder)
        for source, size in zip(sources, sizes, strict=True):
            if size > _LONG_BYTES:
                waiting.append(pool.submit(batch.compute))
                batch = Batch(encoder)
                yield from ready(keep=0)
            video, lane = reading.open(source), Lane()
            video.on_skip = report
            for item in _steps(video, encoder.sampling, reading):
                batch.add(lane, item)
                if batch.full:
                    waiting.append(pool.submit(batch.compute))
                    batch = Batch(encoder)
                report()
                yield from ready(keep=workers + 1)
            finished += size
        waiting.append(pool.submit(batch.compute))
        yield from ready(keep=0)
        progress(1.0)
    finally:
        pool.shutdown(cancel_futures=True)


def _steps(video: Video, sampling: Sampling, reading: Reading) -> Iterator[Step | Gap | Ended]:
    sampler = StepSampler(sampling, ignore=reading.ignore, reuse=reading.reuse)
    error, slow_s = None, 0.0
    step_s = (sampling.frames - 1) * sampling.spacing_s or math.inf
    try:
        for item in video:
            if isinstance(item, Gap):
                yield from sampler.flush(in_phase=isinstance(item, Skipped))
                yield item
            else:
                slow_s += shown_s if (shown_s := item.end_s - item.start_s) > step_s else 0
                yield from sampler.push(item)
        yield from sampler.flush()
    except VideoError as failure:
        error = str(failure)
    except av.FFmpegError as failure:
        error = f"the pictures could not be converted: {failure.strerror}"
    notes = list(video.notes)
    if slow_s >= _SLOW_S:
        rate = f"under {1 / step_s:.1f} frames a second"
        notes.append(f"for {slow_s:.0f} s it has {rate}, too few for this model to see movement")
    yield Ended(tuple(notes), error, video.started_at)


def size_of(source: Path) -> int:
    """Bytes stand in for the work, since lengths are not known until each file is opened."""
    try:
        return 1 + sum(file.stat().st_size for file in (source.iterdir() if source.is_dir() else [source]))
    except OSError:
        return 1
