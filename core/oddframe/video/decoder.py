"""Decoding a stream's packets, and withholding the frames that damage has affected."""

import itertools
from collections.abc import Buffer, Callable, Iterable, Iterator
from typing import Any

import av
from av import Packet, VideoFrame
from av.video.stream import VideoStream

from oddframe.types.machine import cores
from oddframe.video.container import MAX_PIXELS


class Decoder:
    """Withholds every picture from a damaged one up to the next keyframe, since those build on the damage.

    When `strict`, it starts only at a packet that is flagged as a keyframe, and has the codec raise for errors that it
    would otherwise conceal. A `live` one uses only the calling thread, since each further thread adds a frame's delay.
    """

    def __init__(self, stream: VideoStream, *, strict: bool, live: bool = False, threads: int | None = None) -> None:
        self._codec, self._strict = stream.codec_context, strict
        self._codec.thread_type = "AUTO"  # the default is by slice, which most files cannot use
        self._codec.thread_count = 1 if live else min(threads or cores(), 16)
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        # Cameras often send H.264 with malformed metadata, and that decoder flags concealed errors anyway.
        # With B-frames, which cameras rarely use, the flag races with the decoder's threads.
        if strict and (self._codec.name != "h264" or self._codec.has_b_frames):
            self._codec.options["err_detect"] = "explode"
        self.lost = 0
        """Frames lost since the last picture that was given out."""
        self._running = self._giving = False
        self._fresh = False  # restarted, with no picture or error since
        self._held_back = 0

    def decode(self, packet: Packet[Any], *, after_loss: bool) -> Iterator[tuple[VideoFrame, int]]:
        """Intact pictures, each with the number lost just before it."""
        # Pictures come out late, so those still inside came before the loss. And a codec that has met damage
        # may fail for ever after, unless it starts the next keyframe afresh.
        if after_loss or packet.is_corrupt or (self.lost and packet.is_keyframe and not self._fresh):
            yield from self.drain()
            self.lost += after_loss
        if packet.is_corrupt or (self._strict and not self._running and not packet.is_keyframe):
            self.lost += 1
            return
        self._fresh |= not self._running
        self._running = True
        yield from self._pictures(packet)

    def drain(self) -> Iterator[tuple[VideoFrame, int]]:
        if self._running:
            yield from self._pictures(None)
            self._codec.flush_buffers()
        self._running, self._held_back = False, 0

    def _pictures(self, packet: Packet[Any] | None) -> Iterator[tuple[VideoFrame, int]]:
        try:
            images = self._codec.decode(packet)
        except av.FFmpegError:
            if not self.lost and self._giving:
                # A keyframe that is still waiting to be put in order came before the damage, so it is no recovery.
                self._held_back = self._codec.reorder_depth
            self.lost, self._fresh = self.lost + 1, False
            return
        for image in images:
            # With intra refresh no frame is a keyframe, and H.264's decoder itself waits until the picture is whole.
            recovers = (image.key_frame and self._held_back == 0) or (self._fresh and self._codec.name == "h264")
            self._held_back, self._fresh = max(0, self._held_back - 1), False
            if image.is_corrupt or (self.lost and not recovers):
                self.lost += 1
            else:
                lost, self.lost, self._giving = self.lost, 0, True
                yield image, lost


def strict_then_lenient[T](decode: Callable[[bool], Iterable[T]]) -> Iterator[T]:
    """`decode` takes whether to be strict. This is what it gives when strict, or if that is nothing, when not.

    Some cameras break their codec's rules harmlessly in every frame, and strict decoding then rejects them all.
    """
    return nonempty(decode(True)) or iter(decode(False))


def nonempty[T](items: Iterable[T]) -> Iterator[T] | None:
    """The same items, or None if there are none. It reads the first one now."""
    for first in (rest := iter(items)):
        return itertools.chain([first], rest)
    return None


def padded_packet(data: Buffer) -> Packet[Any]:
    """FFmpeg reads up to 64 bytes past a packet's end. `Packet(size)` allocates them; `Packet(bytes)` does not."""
    content = memoryview(data)
    packet: Packet[Any] = Packet(content.nbytes)
    packet.update(content)
    return packet
