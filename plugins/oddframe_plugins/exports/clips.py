"""The sink `clips`: each event's footage as a file to hand over."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from oddframe import core
from oddframe_plugins.exports.folder import ClipFolder
from oddframe_plugins.exports.naming import Names

log = logging.getLogger(__name__)

PART_S = 30.0  # a camera's recording holds only its last minutes, and fewer at a high bit rate
_SLACK_S = 1e-3
_LAG_S = 2.0  # with B-frames, the latest frames to be scored cannot be copied yet
_FULL = 0.9  # of its room; a clip ends between packets, so it never uses all


@dataclass(eq=False)
class _Job:
    """One event's clip, which for a camera may be in parts."""

    event: core.Event
    stem: str
    from_s: float
    """Where the part that is not yet final begins."""
    room: int
    parts: list[Path] = field(default_factory=list)
    until_s: float | None = None
    """Known once the event is over."""
    short: core.Cut | None = None
    """The last part, while it lacks some of the margin after the event."""


class Clips(core.Sink):
    """Saves each event with a margin, without re-encoding where that is possible. It replaces no file."""

    class Config(core.Config):
        to: Path = Field(description="The folder to save clips in.")
        before_s: float = Field(default=5, ge=0, description="Seconds to keep before an event.")
        after_s: float = Field(default=5, ge=0, description="Seconds to keep after it.")
        clip_mb: float = Field(default=500, gt=0, le=1e9, description="An event's clip ends early at this size.")
        folder_mb: float = Field(
            default=5000, gt=0, le=1e12, description="Above this in all, the oldest clips from cameras are deleted."
        )

    config: Config

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._folder, self._names = ClipFolder(config.to), Names()
        self._jobs: defaultdict[core.Source, list[_Job]] = defaultdict(list)

    def scores(self, source: core.Source, scores: core.Scores) -> None:
        now_s = float(scores.end_s[-1])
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
        if (job.from_s < job.until_s or not job.parts) and job.room and (cut := self._save(source, job, job.until_s)):
            job.short = cut if source.path is None and job.room and cut.end_s < job.until_s - _SLACK_S else None
        if not job.short:
            jobs.remove(job)
        if job.parts:
            notice.extras["clip"] = str(job.parts[0])
        if job.parts[1:]:
            notice.extras["clip_parts"] = list(map(str, job.parts))

    def end(self, source: core.Source, timeline: core.Timeline | None) -> None:
        for job in self._jobs[source][:]:
            self._complete(source, job)
        del self._jobs[source]

    def close(self) -> None:
        for source in list(self._jobs):
            self.end(source, None)

    def _save_part(self, source: core.Source, job: _Job, now_s: float) -> None:
        cut = self._save(source, job, now_s) if job.room else None
        job.from_s = max(now_s, cut.end_s) if cut else now_s

    def _save(self, source: core.Source, job: _Job, until_s: float) -> core.Cut | None:
        with self._warning(source, job):
            if source.recording is None:
                raise core.VideoError("the model reads features, not pictures")
            draft = self._folder.draft(source.recording, job.from_s, until_s, job.room)
            cut = self._folder.named(draft, job.stem + (f"_part{len(job.parts) + 1:02}" if job.parts else ""))
            job.parts.append(cut.path)
            size, goes_on = cut.path.stat().st_size, job.until_s is None
            # A camera's clip may also end early because the rest has not come yet, and a file's at its end.
            full = size > _FULL * job.room and (goes_on or cut.end_s < until_s - _SLACK_S)
            job.room -= size if goes_on else 0
            if full or cut.end_s < (until_s if goes_on else job.event.end_s) - (_SLACK_S if source.path else _LAG_S):
                log.warning("%s ends early, at the limit of %g MB (clips.clip_mb)", cut.path, self.config.clip_mb)
                job.room = 0
            if cut.start_s > max(job.from_s, job.event.start_s) + _SLACK_S:
                log.warning("%s starts late: the footage before %.1f s could not be had", cut.path, cut.start_s)
            if source.path is None:
                self._folder.enrol(cut.path, round(self.config.folder_mb * 1e6))
            return cut
        return None

    def _complete(self, source: core.Source, job: _Job) -> None:
        """Put a clip with the whole margin in the place of the short one, unless that was moved or has more."""
        self._jobs[source].remove(job)
        if not (short := job.short) or source.recording is None or job.until_s is None:
            return
        with self._warning(source, job, "lacks its last seconds"):
            whole = self._folder.draft(source.recording, job.from_s, job.until_s, job.room)
            covers = whole.start_s <= max(short.start_s, job.from_s) + _SLACK_S and whole.end_s > short.end_s
            try:
                if covers and whole.path.suffix == short.path.suffix and short.path.exists():
                    self._folder.enrol(whole.path.replace(short.path), round(self.config.folder_mb * 1e6))
            finally:
                whole.path.unlink(missing_ok=True)

    @contextmanager
    def _warning(self, source: core.Source, job: _Job, outcome: str = "could not be saved") -> Iterator[None]:
        try:
            yield
        except (core.VideoError, OSError) as error:
            event = job.event
            if source.path and isinstance(error, OSError):  # a watch must go on, and its clips make room in time
                raise core.OddframeError(f"a clip could not be saved in {self.config.to}: {error.strerror}") from error
            log.warning("%s: the clip of %s at %.1f s %s: %s", source.name, event.label, event.start_s, outcome, error)
