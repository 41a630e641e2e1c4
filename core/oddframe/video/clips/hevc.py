"""HEVC as Apple's players want it: tagged `hvc1`, which has every parameter set in the header and none in packets."""

from collections.abc import Iterable, Iterator

_START_CODE = b"\0\0\1"
_VPS, _SPS, _PPS = 32, 33, 34  # types of NAL unit
_HVCC_BYTES = 23  # of an MP4's header, before its lists of units


class ParameterSets:
    """Those of a stream's header and of its first GOP, in which the keyframe's outrank the header's."""

    def __init__(self, extradata: bytes | None, keyframe: bytes, following: Iterable[bytes]) -> None:
        header = extradata or b""
        in_mp4 = len(header) >= _HVCC_BYTES and not header.startswith((_START_CODE, b"\0" + _START_CODE))
        self._length_bytes = (header[21] & 3) + 1 if in_mp4 else 0
        units = [*(_hvcc_units(header) if in_mp4 else _units(header, 0)), *_units(keyframe, self._length_bytes)]
        self._sets = {key: unit for unit in units if (key := _key(unit))}
        for packet in following:
            for unit in _units(packet, self._length_bytes):
                if key := _key(unit):
                    self._sets.setdefault(key, unit)

    @property
    def header(self) -> bytes:
        """In Annex B, as `stripped` packets are. The muxer converts both."""
        return _annex_b(unit for _, unit in sorted(self._sets.items()))

    def stripped(self, packet: bytes) -> bytes:
        """Without its parameter sets. Raises `ValueError` if the header does not have them."""
        units = [(_key(unit), unit) for unit in _units(packet, self._length_bytes)]
        if any(key and self._sets.get(key) != unit for key, unit in units):
            raise ValueError("the parameter sets change")
        return _annex_b(unit for key, unit in units if not key)


def _annex_b(units: Iterable[bytes]) -> bytes:
    return b"".join(b"\0" + _START_CODE + unit for unit in units)


def _units(data: bytes, length_bytes: int) -> Iterator[bytes]:
    """NAL units that each follow their length, or with no `length_bytes`, a start code."""
    if not length_bytes:
        yield from filter(None, (unit.rstrip(b"\0") for unit in data.split(_START_CODE)[1:]))
        return
    end = 0
    while (start := end + length_bytes) < len(data):
        end = start + int.from_bytes(data[end:start])
        if unit := data[start:end].rstrip(b"\0"):
            yield unit


def _hvcc_units(header: bytes) -> Iterator[bytes]:
    """ISO/IEC 14496-15, 8.3.3.1: for each type, a byte and a count, and then each unit after its length."""
    at = _HVCC_BYTES
    for _ in range(header[at - 1]):
        count, at = int.from_bytes(header[at + 1 : at + 3]), at + 3
        for _ in range(count):
            start = at + 2
            at = start + int.from_bytes(header[at:start])
            if unit := header[start:at].rstrip(b"\0"):
                yield unit


def _key(unit: bytes) -> tuple[int, int, int] | None:
    """A parameter set's type, layer and id (H.265, 7.3.2). It replaces an earlier one with the same three."""
    kind, layer = unit[0] >> 1 & 63, int.from_bytes(unit[:2]) >> 3 & 63
    if kind not in (_VPS, _SPS, _PPS):
        return None
    bits = "".join(f"{byte:08b}" for byte in unit[2:200].replace(b"\0\0\3", b"\0\0")).ljust(1600, "0")
    if kind == _VPS:
        return kind, layer, int(bits[:4], 2)
    if kind == _SPS:  # the id follows the profile and level, of the stream and of any of its sub-layers
        flags = bits[104 : 104 + 2 * int(bits[4:7], 2)]
        bits = bits[104 + (16 if flags else 0) + 88 * flags[::2].count("1") + 8 * flags[1::2].count("1") :]
    zeros = len(bits) - len(bits.lstrip("0"))
    return kind, layer, int(bits[: 2 * zeros + 1], 2) - 1  # an Exp-Golomb number
