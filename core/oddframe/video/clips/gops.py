"""GOPs that outlive the container that they came in, with their times, and decoding them."""

import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import av
from av import Packet, VideoFrame
from av.container import OutputContainer
from av.video.stream import VideoStream

from oddframe.types.frames import Frame
from oddframe.video.container import pixel_aspect
from oddframe.video.decoder import Decoder, padded_packet, strict_then_lenient
from oddframe.video.gop import TimedPacket

PACKET_OVERHEAD = 600  # bytes of memory, beside its data


class CodecParameters:
    """What it takes to decode or copy a stream's packets. An input stream dies with its container; this does not."""

    def __init__(self, stream: VideoStream, *, extradata: bytes | None = None) -> None:
        codec = stream.codec_context
        self.name, self.tag, self.size = codec.codec.canonical_name, codec.codec_tag, (codec.width, codec.height)
        self.extradata, self.reorder_depth = extradata or codec.extradata, codec.reorder_depth
        self.pixel_aspect = pixel_aspect(stream)
        self._template = _null_output().add_stream_from_template(stream, opaque=True)

    def add_to(self, container: OutputContainer) -> VideoStream:
        stream = container.add_stream_from_template(self._template, opaque=True)
        stream.codec_context.extradata = self.extradata
        return stream

    def decoder(self, *, strict: bool = True) -> Decoder:
        stream = self.add_to(_null_output())
        if self.tag.isascii() and len(self.tag) == 4:  # it says how raw pixels are laid out
            stream.codec_context.codec_tag = self.tag
        return Decoder(stream, strict=strict)


@dataclass(frozen=True)
class CodedGOP:
    """A keyframe and what follows it, in the order of decoding. A very long run goes on in GOPs with no keyframe."""

    parameters: CodecParameters
    packets: list[TimedPacket]

    @property
    def spans_s(self) -> list[tuple[float, float]]:
        return sorted(each.shown_s for each in self.packets if each.shown_s)

    @property
    def entry_s(self) -> float | None:
        """From when on its pictures need no earlier GOP. In an open GOP, some are shown before the keyframe."""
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


def decode_gops(
    gops: Iterable[CodedGOP], *, strict: bool = True
) -> Iterator[tuple[VideoFrame, TimedPacket, CodecParameters]]:
    """The intact pictures in the order of showing, each with the packet that it came from."""
    for parameters, run in itertools.groupby(gops, lambda gop: gop.parameters):
        decoder = parameters.decoder(strict=strict)
        inside: dict[int | None, TimedPacket] = {}
        packets = (each for gop in run for each in gop.packets)
        for number, each in enumerate(itertools.chain(packets, [None])):
            if each is None:
                images = decoder.drain()
            else:
                inside[number] = each
                inside.pop(number - 100, None)  # no decoder holds a picture back for so long
                images = decoder.decode(copy_of(each.packet, number), after_loss=each.after_loss)
            yield from ((image, inside[image.pts], parameters) for image, _ in images if image.pts in inside)


def keyframe_of(gop: CodedGOP) -> Frame | None:
    """None if its first packet gives no picture alone: it is damaged, or only begins a gradual refresh."""
    alone = [replace(gop, packets=gop.packets[:1])]
    for image, _, parameters in strict_then_lenient(lambda strict: decode_gops(alone, strict=strict)):
        return Frame(0, 0, image, parameters.pixel_aspect)
    return None


def reordered(gops: Iterable[CodedGOP]) -> Iterator[CodedGOP]:
    """For B-frames with no timestamps: a GOP's times are known, but only decoding tells which packet has which."""
    fed, waiting = itertools.tee(gops)
    shown = (each for _, each, _ in decode_gops(fed, strict=False))
    following = next(shown, None)
    for gop in waiting:
        ranks = {id(each): -1 for each in gop.packets}  # those that give no picture lead an open GOP
        for rank in itertools.count():
            if following is None or id(following) not in ranks:
                break
            ranks[id(following)], following = rank, next(shown, None)
        in_order = sorted((each for each in gop.packets if each.shown_s), key=lambda each: ranks[id(each)])
        spans_s = dict(zip(map(id, in_order), gop.spans_s, strict=True))
        yield replace(gop, packets=[each._replace(shown_s=spans_s.get(id(each))) for each in gop.packets])


def _null_output() -> OutputContainer:
    return av.open(io.BytesIO(), "w", format="null")
