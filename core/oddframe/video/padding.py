"""Packets that are safe to hand to FFmpeg, which reads up to 64 bytes past the end of one."""

from collections.abc import Buffer
from typing import Any

from av import Packet


def padded_packet(data: Buffer) -> Packet[Any]:
    """`Packet(size)` has those bytes, zeroed; `Packet(bytes)` does not."""
    content = memoryview(data)
    packet: Packet[Any] = Packet(content.nbytes)
    packet.update(content)
    return packet
