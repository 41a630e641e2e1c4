"""A stream's packets in groups that can be decoded, skipped or copied on their own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from av import Packet

_MOST_PACKETS, _MOST_BYTES = 1000, 2**25  # a stream may have no keyframes


@dataclass
class GOP:
    """Packets in the order of decoding, each with whether data was lost just before it."""

    packets: list[tuple[Packet[Any], bool]] = field(default_factory=list)
    size: int = 0

    @property
    def first(self) -> Packet[Any]:
        return self.packets[0][0]

    @property
    def intact(self) -> bool:
        """Whether it begins with a keyframe, and nothing in it is known to be lost or damaged."""
        return self.first.is_keyframe and not any(lost or packet.is_corrupt for packet, lost in self.packets)

    def shown(self) -> list[Packet[Any]]:
        """Those whose pictures are shown, in that order."""
        packets = [packet for packet, _ in self.packets if not packet.is_discard]
        return packets if any(packet.pts is None for packet in packets) else sorted(packets, key=lambda it: it.pts or 0)


class TimedPacket(NamedTuple):
    packet: Packet[Any]
    shown_s: tuple[float, float] | None
    """From when until when, on a scan's clock. None if it is only there for others to build on."""
    after_loss: bool = False


def grouped(packets: Iterable[tuple[Packet[Any], bool]], least_packets: int) -> Iterator[GOP]:
    """Each group ends before a keyframe, unless it has grown too large to hold."""
    group = GOP()
    for packet, lost in packets:
        count = len(group.packets)
        enough = count >= least_packets or (count and not group.first.is_keyframe)
        if (packet.is_keyframe and enough) or count >= _MOST_PACKETS or group.size >= _MOST_BYTES:
            yield group
            group = GOP()
        group.packets.append((packet, lost))
        group.size += packet.size
    if group.packets:
        yield group
