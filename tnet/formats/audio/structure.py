"""Following the frames, pages or boxes of a compressed file, since FFmpeg passes over damage in silence."""

import io
import re
import struct
import zlib
from functools import lru_cache
from typing import IO, NamedTuple

from tnet.base.errors import TnetError
from tnet.formats.audio.containers import bytes_at, cut_short
from tnet.speech.audio import AudioHeader

_SEARCHED, _PADDING = 1 << 16, 4096  # bytes
_MPEG_SYNC = re.compile(rb"\xff(?=[\xe2-\xff])")
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f](....)", re.DOTALL)
_LAME = re.compile(rb"(?:LAME|Lav[cf]).{17}(...)", re.DOTALL)
#: In kbit/s, by whether it is MPEG-1, and by layer.
_BIT_RATES = {
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
} | dict.fromkeys([(False, 2), (False, 3)], (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160))
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
_IN_CLUSTER = b"\xe7\xa7\xab\xa3\xa0\xaf\xec\xbf\x58"  # the first bytes of the ids
_TRANSPORT_PACKET = re.compile(rb"(.{4}|)G(?:.{187}G.{187}|.{191}G.{191})G", re.DOTALL)
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class Structure(NamedTuple):
    """The parts of a file that are each a whole stream. Files that were joined have several."""

    parts: list[range]
    mpeg_header: AudioHeader | None = None


def damaged(at: int) -> TnetError:
    return TnetError(f"the sound is damaged at byte {at}; use an intact copy, or remove it")


def after_tags(file: IO[bytes], at: int) -> int:
    """Step over the ID3 and APE tags that start at a byte."""
    while True:
        start = bytes_at(file, at, 32)
        if re.match(rb"ID3[\x02-\x04].{6}", start, re.DOTALL):
            length = sum(
                (byte & 0x7F) << shift for byte, shift in zip(start[6:10], (21, 14, 7, 0), strict=True)
            )
            at += length + (20 if start[5] & 0x10 else 10)
        elif start.startswith(b"APETAGEX"):
            at += 32 + int.from_bytes(start[12:16], "little")
        elif start.startswith(b"TAG"):
            at += 128
        else:
            return at


@lru_cache(1024)
def _mpeg_frame(start: bytes) -> tuple[int, int, int] | None:
    """Give the bytes, the samples and the sample rate of a frame that starts with these three bytes."""
    if len(start) < 3 or start[0] != 0xFF or start[1] < 0xE0:
        return None
    version, layer, index, rate = start[1] >> 3 & 3, 4 - (start[1] >> 1 & 3), start[2] >> 4, start[2] >> 2 & 3
    if version == 1 or layer not in (2, 3) or index in (0, 15) or rate == 3:
        return None
    rate, samples = (
        (44_100, 48_000, 32_000)[rate] >> min(2, 3 - version),
        576 if version < layer == 3 else 1152,
    )
    return (
        samples * 125 * _BIT_RATES[version == 3, layer][index - 1] // rate + (start[2] >> 1 & 1),
        samples,
        rate,
    )


def _next_mpeg_frames(file: IO[bytes], at: int, size: int) -> int | None:
    """Find where several frames follow each other, as they do not by chance."""
    for sync in _MPEG_SYNC.finditer(bytes_at(file, at, _SEARCHED)):
        end, count = at + sync.start(), 0
        while count < 4 and (frame := _mpeg_frame(bytes_at(file, end, 3))):
            end, count = end + frame[0], count + 1
        if count == 4 or (count and not sync.start() and after_tags(file, end) >= size):
            return at + sync.start()
    return None


def _mpeg(file: IO[bytes], size: int) -> Structure:
    parts, end, seconds, is_whole = list[range](), 0, 0.0, False
    while (first := _next_mpeg_frames(file, at := after_tags(file, end), size)) is not None:
        if parts and at == end:
            raise damaged(end)
        end, count, start = first, 0, bytes_at(file, first, 200)
        while frame := _mpeg_frame(bytes_at(file, end, 3)):
            end, count, (_, samples, rate) = end + frame[0], count + 1, frame
            seconds += samples / rate
        stated = _XING.search(start[:64])
        missing = int.from_bytes(stated[1]) + 1 - count if stated else 0
        is_whole = bool(stated) and abs(missing) <= 2
        if not is_whole and (missing > 0 or end > size):
            raise cut_short() if end >= size else damaged(end)
        if stated and (trimmed := _LAME.search(start)):
            seconds -= (samples + sum(divmod(int.from_bytes(trimmed[1]), 4096))) / rate
        parts.append(range(first, min(end, size)))
    if not parts:
        return Structure([range(size)])
    if not is_whole and size - at > _PADDING:
        raise damaged(end)
    start = bytes_at(file, parts[0].start, 4)
    rate = (_mpeg_frame(start[:3]) or (0, 0, 0))[2]
    return Structure(parts, AudioHeader(rate, 1 if start[3:] >= b"\xc0" else 2, max(0, seconds)))


def _ogg(file: IO[bytes], at: int, size: int) -> list[range]:
    starts, flags, numbers = list[int](), 0, dict[int, int]()
    while (page := bytes_at(file, at, 27 + 255)).startswith(b"OggS\0") and len(page) >= 27:
        if not starts or (page[5] & 2 and not flags & 2):  # the first page of a link
            starts.append(at)
        flags, (stream, number) = page[5], struct.unpack_from("<II", page, 14)
        if number > numbers.get(stream, number) + 1 > 2:  # a relayed stream jumps after its two headers
            raise damaged(at)
        page = bytes_at(file, at, length := 27 + page[26] + sum(page[27 : 27 + page[26]]))
        if len(page) < length:
            raise cut_short()
        # Ogg's checksum is zlib's, with the bits of each byte in the other order.
        checksum = (
            ~zlib.crc32((page[:22] + bytes(4) + page[26:]).translate(_MIRRORED), 0xFFFFFFFF) & 0xFFFFFFFF
        )
        if checksum.to_bytes(4).translate(_MIRRORED) != page[22:26]:
            raise damaged(at)
        numbers[stream], at = number, at + length
    # The Opus of Android and Telegram does not mark its last page. That of FFmpeg and libsndfile does.
    headers = bytes_at(file, starts[-1], 1024) if starts else b""
    if not flags & 4 and (b"OpusHead" not in headers or re.search(b"Lavf|libsndfile", headers)):
        raise cut_short() if size - at < 27 else damaged(at)
    if after_tags(file, at) < size and (not flags & 4 or b"OggS" in bytes_at(file, at, _SEARCHED)):
        raise cut_short() if size - at < 27 else damaged(at)
    return list(map(range, starts, [*starts[1:], at]))


def _check_matroska(file: IO[bytes], at: int, size: int) -> None:
    while at < size and after_tags(file, at) < size:
        start = bytes_at(file, at, 12).ljust(12, b"\0")
        if not (start[0] in _IN_CLUSTER or 0x10 <= start[0] < 0x20):
            raise damaged(at)
        name = 9 - start[0].bit_length()
        width = 9 - start[name].bit_length()
        unknown = (1 << 7 * width) - 1  # as a live recording has it
        length = int.from_bytes(start[name : name + width]) & unknown
        at += name + width
        if at + length * (length != unknown) > size:
            raise cut_short()
        if start.startswith(_SEGMENT) and length != unknown:
            size = at + length
        at += 0 if start.startswith((_SEGMENT, _CLUSTER)) else length


def _check_boxes(file: IO[bytes], at: int, size: int) -> None:
    while (box := bytes_at(file, at, 16))[4:8].isalnum() and after_tags(file, at) == at:
        length = int.from_bytes(box[8:] if box.startswith(b"\0\0\0\1") else box[:4])
        if at + length > size and box[4:8] in (b"mdat", b"moov", b"moof"):
            raise cut_short()
        at += length or size


def checked_structure(raw: IO[bytes]) -> Structure:
    """Refuse a file that is cut or damaged, as far as that shows without decoding."""
    size = raw.seek(0, io.SEEK_END)
    start = bytes_at(raw, first := after_tags(raw, 0), 1024)
    file = io.BufferedReader(raw, _SEARCHED)  # type: ignore[type-var]
    try:
        if start.startswith(b"OggS"):
            return Structure(_ogg(file, first, size))
        if start.startswith(b"\x1a\x45\xdf\xa3"):
            _check_matroska(file, first, size)
        elif start[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
            _check_boxes(file, first, size)
        elif start[8:12] == b"AVI " or _ASF_PROPERTIES in start:
            stated = start[4:8] if start[8:12] == b"AVI " else start.partition(_ASF_PROPERTIES)[2][24:32]
            if size < int.from_bytes(stated, "little") != 0xFFFFFFFF:
                raise cut_short()
        elif start.startswith(b"FLV"):  # each tag is followed by its length
            length = int.from_bytes(bytes_at(file, size - 4, 4))
            if int.from_bytes(bytes_at(file, max(0, size - 3 - length), 3)) != length - 11:
                raise cut_short()
        elif packet := _TRANSPORT_PACKET.match(start):
            if size % (188 + len(packet[1])):
                raise cut_short()
        elif not re.match(rb"#!AMR|\0\0\x01\xba|\xff[\xf0\xf1\xf8\xf9]", start):  # AMR, MPEG video or AAC
            return _mpeg(file, size)
        return Structure([range(size)])
    finally:
        file.detach()  # or it would close the file
