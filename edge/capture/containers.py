"""Structural checks of video files, because demuxers treat most damage as the end of the stream.

Each container is a chain of units that declare their own size. A check follows the chain without
reading the payloads. A unit that extends beyond the end of the file means truncation, and an
invalid header means damage.
"""

import os
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

_HEADER_BYTES = 288
"""Covers the longest unit header, which is an Ogg page's."""
_TS_SYNC_BYTE = 0x47
_TS_PACKETS_PER_READ = 8192
_EBML_MAGIC = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT_ID, _MATROSKA_CLUSTER_ID = 0x18538067, 0x1F43B675
_MXF_KEY_PREFIX = b"\x06\x0e\x2b\x34"
_MXF_MAGIC = _MXF_KEY_PREFIX + bytes.fromhex("020501010d0102010102")
_MPEG_START_CODE = b"\0\0\1"
_JPEG_BYTES_PER_READ = 1 << 20
_JPEG_ZERO_RUN = bytes(512)
_ZEROED_JPEG_PATTERN = re.compile(rb"[^\x00\xd9]" + _JPEG_ZERO_RUN)
_MAX_FIRST_VIDEO_PACKET_OFFSET = 1 << 20
_FOURCC_PATTERN = re.compile(rb"[ -~\xa9]{4}")

FaultKind = Literal["truncated", "damaged", "joined"]


class ContainerFault(NamedTuple):
    """The first fault in a file. `joined` means that a second file starts at `offset`."""

    kind: FaultKind
    offset: int


class _File:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.size = os.fstat(descriptor).st_size

    def read_bytes(self, offset: int, count: int = _HEADER_BYTES) -> bytes:
        """Read from `offset`, and pad the result with zeros beyond the end of the file."""
        content = os.pread(self._descriptor, count, offset) if offset < self.size else b""
        return content.ljust(count, b"\0")


_UnitMeasurer = Callable[[bytes], int | None]
"""Returns the distance from a unit's header to the next header, or None if it is invalid."""


def find_container_fault(path: Path) -> ContainerFault | None:
    """Return the first fault of a video file, or None if it is intact or its format is unknown.

    Raises:
        OSError: The file cannot be read.
    """
    with path.open("rb") as opened_file:
        file = _File(opened_file.fileno())
        header = file.read_bytes(0, 1024)
        if header.startswith(b"RIFF"):
            return _check_avi(file)
        if header[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
            return _check_mp4(file)
        if header.startswith(_EBML_MAGIC):
            return _check_matroska(file)
        if header.startswith(_MPEG_START_CODE + b"\xba"):
            return _follow_units(file, _measure_program_stream_packet)
        if header.startswith(b"FLV"):
            return _follow_units(file, _measure_flv_tag, int.from_bytes(header[5:9], "big") + 4)
        if header.startswith(b"OggS"):
            return _follow_units(file, _measure_ogg_page)
        if header.startswith(_MXF_MAGIC):
            return _check_mxf(file)
        if header.startswith(b"YUV4MPEG2 "):
            return _check_y4m(file, header.partition(b"\n")[0])
        if header.startswith(b"\xff\xd8\xff"):
            return _check_jpeg_stream(file)
        for packet_bytes, sync_offset in ((188, 0), (192, 4), (204, 0)):
            if set(header[sync_offset::packet_bytes][:4]) == {_TS_SYNC_BYTE}:
                return _check_transport_stream(file, packet_bytes, sync_offset)
    return None


def detect_program_stream_codec(path: Path) -> Literal["h264", "h265"] | None:
    """Return the codec of an MPEG program stream's first video packet, if it is H.264 or H.265.

    Raises:
        OSError: The file cannot be read.
    """
    with path.open("rb") as opened_file:
        file, offset = _File(opened_file.fileno()), 0
        while offset < _MAX_FIRST_VIDEO_PACKET_OFFSET:
            header = file.read_bytes(offset)
            packet_bytes = _measure_program_stream_packet(header)
            if packet_bytes is None:
                break
            if header[3] >> 4 == 0xE:
                # The first unit is an access unit delimiter or a parameter set.
                _, _, first_unit = header[6:].partition(_MPEG_START_CODE)
                if first_unit.startswith((b"\x09", b"\x27", b"\x47", b"\x67")):
                    return "h264"
                return "h265" if first_unit.startswith((b"\x40\x01", b"\x46\x01")) else None
            offset += packet_bytes
    return None


def _follow_units(
    file: _File, measure_unit: _UnitMeasurer, offset: int = 0, end_offset: int | None = None
) -> ContainerFault | None:
    """Follow the chain of units up to `end_offset`, or else up to the end of the file."""
    end_offset = file.size if end_offset is None else end_offset
    if end_offset > file.size:
        return ContainerFault("truncated", file.size)
    while offset < end_offset:
        unit_bytes = measure_unit(file.read_bytes(offset))
        if unit_bytes is None:
            return ContainerFault("damaged", offset)
        offset += unit_bytes
    return ContainerFault("truncated", file.size) if offset > file.size else None


def _check_avi(file: _File) -> ContainerFault | None:
    # A large file continues in further RIFF chunks, of the type `AVIX`.
    offset = 0
    while (header := file.read_bytes(offset)).startswith(b"RIFF"):
        if offset and header[8:12] != b"AVIX":
            return ContainerFault("joined", offset)
        size = int.from_bytes(header[4:8], "little")
        # A writer that was killed, or that cannot seek, leaves a placeholder as the size.
        end_offset = file.size if size in (0, 0xFFFF_FFFF) else offset + 8 + size
        if fault := _follow_units(file, _measure_avi_chunk, offset + 12, end_offset):
            return fault
        offset = end_offset + end_offset % 2
    return None


def _measure_avi_chunk(header: bytes) -> int | None:
    name, size, list_type = struct.unpack_from("<4sI4s", header)
    if name in (b"LIST", b"RIFF") and list_type in (b"movi", b"rec ", b"AVIX"):
        return 12  # Continue with the chunks inside it.
    return 8 + size + size % 2 if _FOURCC_PATTERN.match(name) else None


def _check_mp4(file: _File) -> ContainerFault | None:
    offset, box_types = 0, set[bytes]()
    while offset < file.size:
        size, box_type, large_size = struct.unpack_from(">I4sQ", file.read_bytes(offset))
        size = {0: file.size - offset, 1: large_size}.get(size, size)
        is_complete = {b"moov", b"mdat"} <= box_types and b"moof" not in box_types
        if is_complete and box_type == b"ftyp":
            return ContainerFault("joined", offset)
        if size < 8 or not _FOURCC_PATTERN.match(box_type):
            # Some cameras append data of their own to a complete file.
            return None if is_complete else ContainerFault("damaged", offset)
        if offset + size > file.size:
            return None if is_complete else ContainerFault("truncated", file.size)
        box_types.add(box_type)
        offset += size
    return None if {b"moov", b"mdat"} <= box_types else ContainerFault("truncated", file.size)


def _check_matroska(file: _File) -> ContainerFault | None:
    file_header = _parse_ebml_header(file.read_bytes(0))
    if file_header is None or file_header.size is None:
        return ContainerFault("damaged", 0)
    segment_offset = file_header.header_bytes + file_header.size
    element = _parse_ebml_header(file.read_bytes(segment_offset))
    end_offset = file.size
    if element and element.size is not None and element.size > 0:
        end_offset = segment_offset + element.header_bytes + element.size
    if fault := _follow_units(file, _measure_ebml_element, segment_offset, end_offset):
        end_offset = fault.offset
    if file.read_bytes(end_offset).startswith(_EBML_MAGIC):
        return ContainerFault("joined", end_offset)
    return fault


class _EbmlHeader(NamedTuple):
    """The header of a Matroska element. A live recording leaves `size` unknown."""

    id: int
    header_bytes: int
    size: int | None


def _parse_ebml_header(header: bytes) -> _EbmlHeader | None:
    # The number of leading zero bits of each field is its number of further bytes.
    id_bytes = 9 - header[0].bit_length()
    size_bytes = 9 - header[id_bytes].bit_length()
    if id_bytes > 4 or size_bytes > 8:
        return None
    size_mask = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(header[id_bytes : id_bytes + size_bytes], "big") & size_mask
    element_id = int.from_bytes(header[:id_bytes], "big")
    return _EbmlHeader(element_id, id_bytes + size_bytes, None if size == size_mask else size)


def _measure_ebml_element(header: bytes) -> int | None:
    element = _parse_ebml_header(header)
    if element is None or header.startswith(_EBML_MAGIC):
        return None
    if element.id in (_MATROSKA_SEGMENT_ID, _MATROSKA_CLUSTER_ID):
        return element.header_bytes  # Continue with the elements inside it.
    return None if element.size is None else element.header_bytes + element.size


def _measure_program_stream_packet(header: bytes) -> int | None:
    padding_bytes = len(header) - len(header.lstrip(b"\0")) - 2
    if 0 < padding_bytes <= 20:  # A Video CD pads its sectors with zeros.
        return padding_bytes
    stream_id = header[3]
    if not header.startswith(_MPEG_START_CODE) or stream_id < 0xB9:
        return None
    if stream_id == 0xB9:  # The end code.
        return 4
    if stream_id == 0xBA:  # A pack header, of MPEG-2 or else of MPEG-1.
        return 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
    return 6 + int.from_bytes(header[4:6], "big")


def _check_transport_stream(
    file: _File, packet_bytes: int, sync_offset: int
) -> ContainerFault | None:
    read_bytes = packet_bytes * _TS_PACKETS_PER_READ
    for offset in range(0, file.size, read_bytes):
        content = file.read_bytes(offset, min(read_bytes, file.size - offset))
        is_invalid = np.frombuffer(content, np.uint8)[sync_offset::packet_bytes] != _TS_SYNC_BYTE
        if is_invalid.any():
            return ContainerFault("damaged", offset + packet_bytes * int(is_invalid.argmax()))
    return ContainerFault("truncated", file.size) if file.size % packet_bytes else None


def _check_jpeg_stream(file: _File) -> ContainerFault | None:
    """Check concatenated JPEG images, which declare no sizes and may be padded with zeros."""
    for offset in range(0, file.size, _JPEG_BYTES_PER_READ):
        count = min(_JPEG_BYTES_PER_READ + len(_JPEG_ZERO_RUN), file.size - offset)
        content = file.read_bytes(offset, count)
        if _JPEG_ZERO_RUN in content and (match := _ZEROED_JPEG_PATTERN.search(content)):
            return ContainerFault("damaged", offset + match.start() + 1)
    tail_offset = max(0, file.size - _JPEG_BYTES_PER_READ)
    tail = file.read_bytes(tail_offset, _JPEG_BYTES_PER_READ).rstrip(b"\0\r\n")
    return None if tail.endswith(b"\xff\xd9") else ContainerFault("truncated", file.size)


def _measure_flv_tag(header: bytes) -> int | None:
    is_valid = header[0] & 0x1F in (8, 9, 18)  # Audio, video or metadata.
    return 11 + int.from_bytes(header[1:4], "big") + 4 if is_valid else None


def _measure_ogg_page(header: bytes) -> int | None:
    segment_sizes = header[27 : 27 + header[26]]
    return 27 + len(segment_sizes) + sum(segment_sizes) if header.startswith(b"OggS") else None


def _check_mxf(file: _File) -> ContainerFault | None:
    def measure_packet(header: bytes) -> int | None:
        is_valid = header.startswith(_MXF_KEY_PREFIX) and not header.startswith(_MXF_MAGIC)
        return _measure_klv_packet(header) if is_valid else None

    fault = _follow_units(file, measure_packet, _measure_klv_packet(file.read_bytes(0)))
    if fault and file.read_bytes(fault.offset).startswith(_MXF_MAGIC):
        return ContainerFault("joined", fault.offset)
    return fault


def _measure_klv_packet(header: bytes) -> int:
    if header[16] < 0x80:
        return 17 + header[16]
    size_bytes = header[16] & 0x7F
    return 17 + size_bytes + int.from_bytes(header[17 : 17 + size_bytes], "big")


def _check_y4m(file: _File, stream_header: bytes) -> ContainerFault | None:
    parameters = {field[:1]: field[1:] for field in stream_header.split()}
    width, height = parameters.get(b"W", b""), parameters.get(b"H", b"")
    subsampling_by_format = {b"420": (2, 2), b"422": (2, 1), b"411": (4, 1), b"444": (1, 1)}
    pixel_format = re.sub(rb"jpeg|mpeg2|paldv", b"", parameters.get(b"C", b"420"))
    if not (width.isdigit() and height.isdigit() and pixel_format in subsampling_by_format):
        return None
    x_factor, y_factor = subsampling_by_format[pixel_format]
    chroma_bytes = -(-int(width) // x_factor) * -(-int(height) // y_factor)
    frame_bytes = int(width) * int(height) + 2 * chroma_bytes

    def measure_frame(header: bytes) -> int | None:
        return header.find(b"\n") + 1 + frame_bytes if header.startswith(b"FRAME") else None

    return _follow_units(file, measure_frame, len(stream_header) + 1)
