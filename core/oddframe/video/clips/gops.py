"""Packets with their times, kept apart from the container that they came in, and the pictures in them."""

import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
from av import Packet, VideoFrame
from av.container import OutputContainer
from av.video.stream import VideoStream

from oddframe.types.frames import Frame
from oddframe.video.decoder import Decoder, padded_packet
from oddframe.video.gop import TimedPacket

PACKET_OVERHEAD = 600  # bytes of memory, beside its data


class Coding:
    """What it takes to decode or copy a stream's packets. An input stream dies with its container; this does not."""

    def __init__(self, stream: VideoStream, *, extradata: bytes | None = None) -> None:
        codec = stream.codec_context
        self.name, self.tag, self.size = codec.codec.canonical_name, codec.codec_tag, (codec.width, codec.height)
        self.extradata, self.reorder_depth = extradata or codec.extradata, codec.reorder_depth
        stated = stream.sample_aspect_ratio or 1
        self.pixel_aspect = Fraction(stated.numerator, stated.denominator)
        self._template = _nowhere().add_stream_from_template(stream, opaque=True)

    def add_to(self, container: OutputContainer) -> VideoStream:
        stream = container.add_stream_from_template(self._template, opaque=True)
        stream.codec_context.extradata = self.extradata
        return stream

    def decoder(self, *, strict: bool = True) -> Decoder:
        stream = self.add_to(_nowhere())
        if self.tag.isascii() and len(self.tag) == 4:  # it says how raw pixels are laid out
            stream.codec_context.codec_tag = self.tag
        return Decoder(stream, strict=strict)


@dataclass(frozen=True)
class CodedGOP:
    """A keyframe and what follows it, in the order of decoding. A very long run goes on in groups with no keyframe."""

    coding: Coding
    packets: list[TimedPacket]

    @property
    def spans_s(self) -> list[tuple[float, float]]:
        return sorted(each.shown_s for each in self.packets if each.shown_s)

    @property
    def entry_s(self) -> float | None:
        """From when on its pictures need no earlier group. In an open group, some are shown before the keyframe."""
        first = self.packets[0]
        if not first.packet.is_keyframe or not (spans_s := [first.shown_s] if first.shown_s else self.spans_s):
            return None
        return spans_s[0][0]

    def shifted(self, by_s: float) -> CodedGOP:
        spans_s = {(start_s, end_s): (start_s + by_s, end_s + by_s) for start_s, end_s in self.spans_s}
        return replace(self, packets=[it._replace(shown_s=it.shown_s and spans_s[it.shown_s]) for it in self.packets])


def copy_of(packet: Packet[Any], pts: int | None, *, data: bytes | None = None) -> Packet[Any]:
    """Muxing and stamping change a packet, and those that are kept may be wanted again, or by another thread."""
    copy = padded_packet(packet if data is None else data)
    copy.pts, copy.is_keyframe, copy.is_corrupt = pts, packet.is_keyframe, packet.is_corrupt
    if packet.has_sidedata("palette"):
        copy.set_sidedata(packet.get_sidedata("palette"))
    return copy


def pictures(groups: Iterable[CodedGOP], *, strict: bool = True) -> Iterator[tuple[VideoFrame, TimedPacket, Coding]]:
    """The intact pictures in the order of showing, each with the packet that it came from."""
    for coding, run in itertools.groupby(groups, lambda group: group.coding):
        decoder = coding.decoder(strict=strict)
        inside: dict[int | None, TimedPacket] = {}
        packets = (each for group in run for each in group.packets)
        for number, each in enumerate(itertools.chain(packets, [None])):
            if each is None:
                images = decoder.drain()
            else:
                inside[number] = each
                inside.pop(number - 100, None)  # no decoder holds a picture back for so long
                images = decoder.decode(copy_of(each.packet, number), after_loss=each.after_loss)
            yield from ((image, inside[image.pts], coding) for image, _ in images if image.pts in inside)


def key_picture(group: CodedGOP) -> Frame | None:
    """None if its first packet gives no picture alone: it is damaged, or only begins a gradual refresh."""
    for strict in (True, False):
        for image, _, coding in pictures([replace(group, packets=group.packets[:1])], strict=strict):
            return Frame(0, 0, image, coding.pixel_aspect)
    return None


def reordered(groups: Iterable[CodedGOP]) -> Iterator[CodedGOP]:
    """For B-frames with no timestamps: a group's times are known, but only decoding tells which packet has which."""
    fed, waiting = itertools.tee(groups)
    shown = (each for _, each, _ in pictures(fed, strict=False))
    following = next(shown, None)
    for group in waiting:
        ranks = {id(each): -1 for each in group.packets}  # those that give no picture lead an open group
        for rank in itertools.count():
            if following is None or id(following) not in ranks:
                break
            ranks[id(following)], following = rank, next(shown, None)
        in_order = sorted((each for each in group.packets if each.shown_s), key=lambda each: ranks[id(each)])
        spans_s = dict(zip(map(id, in_order), group.spans_s, strict=True))
        yield replace(group, packets=[each._replace(shown_s=spans_s.get(id(each))) for each in group.packets])


def _nowhere() -> OutputContainer:
    return av.open(io.BytesIO(), "w", format="null")
