"""From sources to features, with decoding and inference overlapped and memory bounded."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import av

from oddframe.runtime.batching import Batch, Encoder, Lane
from oddframe.types.errors import VideoError
from oddframe.types.features import Features, Sampling
from oddframe.types.frames import Gap, Skipped
from oddframe.video.inputs import ReadOptions
from oddframe.video.low_rate import Coverage, LowRateFilter
from oddframe.video.sampling import Step, StepSampler
from oddframe.video.source import Video
from oddframe.video.streams import SeveralStreamsError, split_stream

_LONG_BYTES = 2**23  # of a source that the results of those before it do not wait for


@dataclass(frozen=True)
class Ended:
    """Follows a source's last features or gap."""

    notes: tuple[str, ...]
    error: str | None = None
    started_at: datetime | None = None
    low_rate_s: tuple[tuple[float, float], ...] = ()
    streams: int = 1
    """As in a `Timeline`."""


Item = Features | Gap | Ended


def encode_sources(
    sources: Sequence[Path], encoder: Encoder, reading: ReadOptions, progress: Callable[[float], None]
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


def _steps(video: Video, sampling: Sampling, reading: ReadOptions) -> Iterator[Step | Gap | Ended]:
    coverage, error, streams = Coverage(), None, 1
    sampler = LowRateFilter(StepSampler(sampling, ignore=reading.ignore, reuse=reading.reuse))
    try:
        yield from _sampled(video, sampler, coverage)
        if coverage.reason and not (coverage.steps if reading.keep_still else coverage.smooth):
            error = coverage.reason
    except SeveralStreamsError as failure:
        error, streams = str(failure), failure.count
    except VideoError as failure:
        error = str(failure)
    except av.FFmpegError as failure:
        error = f"the pictures could not be converted: {failure.strerror}"
    yield Ended(tuple(video.notes), error, video.started_at, coverage.low_rate_s, streams)


def _sampled(video: Video, sampler: LowRateFilter, coverage: Coverage) -> Iterator[Step | Gap]:
    for item in video:
        if isinstance(item, Gap):
            yield from coverage.joined(sampler.flush(in_phase=isinstance(item, Skipped)), last=True)
            yield item
        else:
            yield from coverage.joined(sampler.push(item))
    yield from coverage.joined(sampler.flush(), last=True)


def size_of(source: Path) -> int:
    """Bytes stand in for the work, since lengths are not known until each file is opened."""
    try:
        files = source.iterdir() if source.is_dir() else [split_stream(source)[0]]
        return 1 + sum(file.stat().st_size for file in files)
    except OSError:
        return 1
