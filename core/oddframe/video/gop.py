"""GOPs (groups of pictures): the runs of packets that can be decoded, skipped or copied on their own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from av import Packet

_MOST_PACKETS, _MOST_BYTES = 1000, 2**25  # a stream may have no keyframes


@dataclass
class GOP:
    """Packets in decoding order, each with whether data was lost just before it."""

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
        """The packets whose frames are shown, in presentation order."""
        packets = [packet for packet, _ in self.packets if not packet.is_discard]
        return packets if any(packet.pts is None for packet in packets) else sorted(packets, key=lambda it: it.pts or 0)


class TimedPacket(NamedTuple):
    packet: Packet[Any]
    shown_s: tuple[float, float] | None
    """Its frame's start and end on a scan's clock. None if it is only a reference for other frames."""
    after_loss: bool = False


def split_gops(packets: Iterable[tuple[Packet[Any], bool]], least_packets: int) -> Iterator[GOP]:
    """Each GOP ends before a keyframe, unless it has grown too large to hold."""
    gop = GOP()
    for packet, lost in packets:
        count = len(gop.packets)
        enough = count >= least_packets or (count and not gop.first.is_keyframe)
        if (packet.is_keyframe and enough) or count >= _MOST_PACKETS or gop.size >= _MOST_BYTES:
            yield gop
            gop = GOP()
        gop.packets.append((packet, lost))
        gop.size += packet.size
    if gop.packets:
        yield gop
