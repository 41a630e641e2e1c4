"""The sink `clips`: each event's footage as a file to hand over."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from oddframe import core
from oddframe_plugins.exports.folder import ClipFolder, Names

log = logging.getLogger(__name__)

PART_S = 30.0  # a camera's recording holds only its last minutes, and fewer at a high bit rate
_SLACK_S = 1e-3
_LAG_S = 2.0  # with B-frames, the latest frames to be scored cannot be copied yet
_FULL = 0.9  # of the bytes allowed; a clip ends between packets, so it never uses all
_FREE_BYTES, _FREE_SHARE = 10**9, 0.05  # left on the disk by default: whichever is less
_FRAME_BYTES = 10**6  # with less space than a frame takes, it is for the disk to say that it is full
_RESUME = 1.2  # times what is left free, so that a disk at the mark does not raise one alert after another


class _DiskFullError(Exception):
    """Its text says how little is free."""


@dataclass(eq=False)
class _Job:
    """One event's clip, which for a camera may be in parts."""

    event: core.Event
    stem: str
    from_s: float
    """Where the part that is not yet final begins."""
    bytes_left: int
    parts: list[Path] = field(default_factory=list)
    until_s: float | None = None
    """Known once the event is over."""
    short: core.Cut | None = None
    """The last part, while it lacks some of the margin after the event."""
    error: str = ""
    """Why the clip, or some of it, is missing."""
    lost: bool = False
    """Whether the disk is why."""


class Clips(core.FaultSink):
    """Saves each event with a margin, without re-encoding where that is possible. It replaces no file."""

    class Config(core.Config):
        to: Path = Field(description="The folder to save clips in.")
        before_s: float = Field(default=5, ge=0, description="Seconds to keep before an event.")
        after_s: float = Field(default=5, ge=0, description="Seconds to keep after it.")
        clip_mb: float = Field(default=500, gt=0, le=1e9, description="An event's clip ends early at this size.")
        folder_mb: float | None = Field(
            default=None, gt=0, le=1e12, description="If set, the oldest clips from cameras are deleted above this."
        )
        keep_free_mb: float | None = Field(
            default=None, ge=0, le=1e12, description="Save no clips with less free; 1000, or 5% of a small disk."
        )

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._folder, self._names = ClipFolder(config.to), Names()
        self._jobs: defaultdict[core.Source, list[_Job]] = defaultdict(list)
        self._low = False
        self._unsaved: list[str] = []  # why, for each clip of a file that the disk did not take

    def scores(self, source: core.Source, scores: core.Scores) -> None:
        now_s = float(scores.end_s[-1])
        if source.live:  # so that the alert comes before the first clip is lost
            with suppress(_DiskFullError, OSError), self._using_disk(source, now_s):
                self._disk_allowance()
        for job in self._jobs[source][:]:
            if job.until_s is not None and now_s >= min(job.until_s, job.from_s + 2 * PART_S):
                self._complete(source, job)
            elif job.until_s is None and now_s >= max(job.from_s, job.event.start_s) + PART_S:
                self._save_part(source, job, now_s)

    def notice(self, source: core.Source, notice: core.Notice) -> None:
        event, jobs = notice.about, self._jobs[source]
        if not isinstance(event, core.Event):  # the rest of a margin is not coming soon, and what is held may go
            for job in [job for job in jobs if job.short]:
                self._complete(source, job)
            return
        job = next((job for job in jobs if job.until_s is None and job.event.label == event.label), None) or _Job(
            event,
            self._names.stem(source, event),
            max(0.0, event.start_s - self.config.before_s),
            round(self.config.clip_mb * 1e6),
        )
        jobs += [] if job in jobs else [job]
        if not notice.over:
            return
        job.until_s = event.end_s + self.config.after_s
        # An alert must not wait for the margin. It names a clip of what has come, which is completed later.
        if (
            (job.from_s < job.until_s or not job.parts)
            and job.bytes_left
            and (cut := self._save(source, job, job.until_s))
        ):
            job.short = cut if source.live and job.bytes_left and cut.end_s < job.until_s - _SLACK_S else None
        if not job.short:
            jobs.remove(job)
        if job.parts:
            notice.extras["clip"] = str(job.parts[0])
        if job.parts[1:]:
            notice.extras["clip_parts"] = list(map(str, job.parts))
        if job.error:
            notice.extras["clip_error"] = job.error

    def end(self, source: core.Source, timeline: core.Timeline | None) -> None:
        for job in self._jobs[source][:]:
            self._complete(source, job)
        del self._jobs[source]

    def close(self) -> None:
        for source in list(self._jobs):
            self.end(source, None)
        unsaved, self._unsaved = self._unsaved, []
        if unsaved:
            count = "a clip" if len(unsaved) == 1 else f"{len(unsaved)} clips"
            raise core.OddframeError(f"{count} could not be saved in {self.config.to}: {unsaved[-1]}")

    def _save_part(self, source: core.Source, job: _Job, now_s: float) -> None:
        cut = self._save(source, job, now_s) if job.bytes_left else None
        job.from_s = max(now_s, cut.end_s) if cut else now_s

    def _save(self, source: core.Source, job: _Job, until_s: float) -> core.Cut | None:
        with self._warning(source, job):
            if source.recording is None:
                raise core.VideoError("the model reads features, not pictures")
            with self._using_disk(source, job.event.start_s):
                most_bytes = min(job.bytes_left, self._disk_allowance())
                draft = self._folder.draft(source.recording, job.from_s, until_s, most_bytes)
                cut = self._folder.named(draft, job.stem + (f"_part{len(job.parts) + 1:02}" if job.parts else ""))
            self.end_fault()
            job.parts.append(cut.path)
            if source.live:
                self._register(cut.path)
            size, goes_on = cut.path.stat().st_size, job.until_s is None
            # A camera's clip may also end early because the rest has not come yet, and a file's at its end.
            early = size > _FULL * most_bytes and (goes_on or cut.end_s < until_s - _SLACK_S)
            early |= cut.end_s < (until_s if goes_on else job.event.end_s) - (_LAG_S if source.live else _SLACK_S)
            for_the_disk = most_bytes < job.bytes_left and size > most_bytes / 2
            job.bytes_left -= size if goes_on else 0
            if early and for_the_disk:
                with self._warning(source, job, "ends early"), self._using_disk(source, job.event.start_s):
                    raise _DiskFullError("the disk is nearly full")
            elif early:
                log.warning("%s ends early, at the limit of %g MB (clips.clip_mb)", cut.path, self.config.clip_mb)
                job.bytes_left = 0
            if cut.start_s > max(job.from_s, job.event.start_s) + _SLACK_S:
                log.warning("%s starts late: the footage before %.1f s could not be had", cut.path, cut.start_s)
            return cut
        return None

    def _complete(self, source: core.Source, job: _Job) -> None:
        """Put a clip with the whole margin in the place of the short one, unless that was moved or has more."""
        self._jobs[source].remove(job)
        if not (short := job.short) or source.recording is None or job.until_s is None:
            return
        with self._warning(source, job, "lacks its last seconds"), self._using_disk(source, job.until_s):
            whole = self._folder.draft(
                source.recording, job.from_s, job.until_s, min(job.bytes_left, self._disk_allowance())
            )
            covers = whole.start_s <= max(short.start_s, job.from_s) + _SLACK_S and whole.end_s > short.end_s
            try:
                if covers and whole.path.suffix == short.path.suffix and short.path.exists():
                    self._register(whole.path.replace(short.path))
            finally:
                whole.path.unlink(missing_ok=True)

    def _disk_allowance(self) -> int:
        """How large a clip may be. The last one may take half of what is to be kept free, so that it is whole."""
        free, size = self._folder.space()
        keep_mb = self.config.keep_free_mb
        keep = min(_FREE_BYTES, _FREE_SHARE * size) if keep_mb is None else keep_mb * 1e6
        if size == 0:  # a file system that does not say
            return round(self.config.clip_mb * 1e6)
        if free <= keep * (_RESUME if self._low else 1):
            self._low = True
            raise _DiskFullError(f"the disk is nearly full ({free / 1e6:.0f} MB free)")
        if self._low:
            self._low = False
            self.end_fault()
        return max(round(free - keep / 2), _FRAME_BYTES)

    def _register(self, clip: Path) -> None:
        try:
            self._folder.register(clip)
            self._prune(keep=clip)
        except OSError as error:
            log.warning("%s is saved, but does not count towards clips.folder_mb: %s", clip, _reason(error))

    def _prune(self, keep: Path | None = None) -> None:
        if self.config.folder_mb is not None:
            self._folder.prune(round(self.config.folder_mb * 1e6), keep=keep)

    @contextmanager
    def _using_disk(self, source: core.Source, at_s: float) -> Iterator[None]:
        was_low = self._low
        try:
            yield
        except (_DiskFullError, OSError) as error:
            reason = f"clips are not being saved in {self.config.to}: {_reason(error)}"
            self.begin_fault(source, at_s, sink="clips", reason=reason)
            if source.live and not was_low:  # clips from before the limit was set may be what fills it
                self._prune()
            raise

    @contextmanager
    def _warning(self, source: core.Source, job: _Job, outcome: str = "could not be saved") -> Iterator[None]:
        try:
            yield
        except (core.VideoError, _DiskFullError, OSError) as error:
            event, job.error = job.event, _reason(error)
            if not job.lost and not isinstance(error, core.VideoError):
                job.lost = True
                self.lost += 1
                self._unsaved += [] if source.live else [job.error]
            log.warning(
                "%s: the clip of %s at %.1f s %s: %s", source.name, event.label, event.start_s, outcome, job.error
            )


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
