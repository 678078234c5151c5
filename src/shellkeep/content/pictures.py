"""Which bytes are a picture that a model can look at, and how large it is."""

import struct
from typing import NamedTuple

MAX_PICTURE_BYTES = 3 << 20  # 4 MB as base64, which model providers accept
MAX_SIDE_PIXELS = 8000
ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class Header(NamedTuple):
    format: str
    width: int
    height: int


def picture_format(data: bytes) -> str | None:
    """By the first bytes of a binary file."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "png"
    if data.startswith(b"\xff\xd8\xff"):
        return "jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "gif"
    return "webp" if data.startswith(b"RIFF") and data.startswith(b"WEBP", 8) else None


def read_header(data: bytes) -> Header | None:
    """None unless `data` is a whole picture. A provider may refuse every request that holds a damaged one."""
    try:
        match kind := picture_format(data):
            case "png" if data.startswith(b"IHDR", 12) and b"IEND" in data:
                size = struct.unpack_from(">II", data, 16)
            case "gif" if data.rstrip(b"\0\r\n").endswith(b"\0;"):
                size = struct.unpack_from("<HH", data, 6)
            case "jpeg":
                size = _jpeg_size(data)
            case "webp" if len(data) >= 8 + int.from_bytes(data[4:8], "little"):
                size = _webp_size(data)
            case _:
                return None
    except struct.error:
        return None
    return Header(kind, *size) if all(size) else None


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at = 2
    while (segment := struct.unpack_from(">BBH", data, at))[0] == 0xFF:
        if segment[1] in _JPEG_FRAMES and data.find(b"\xff\xd9", at) > 0:
            height, width = struct.unpack_from(">HH", data, at + 5)
            return width, height
        at += 1 if segment[1] == 0xFF else 2 + segment[2]
    return 0, 0


def _webp_size(data: bytes) -> tuple[int, int]:
    if data.startswith(b"VP8 ", 12):
        width, height = struct.unpack_from("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    if data.startswith(b"VP8L", 12):
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = (int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    return width, height
