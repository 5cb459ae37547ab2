"""Accounting for every frame of a file that a pipeline reads.

Demuxers, parsers and decoders skip or conceal most damage without an error. `FileMonitor` compares
the file, the encoded frames and the decoded frames, and reports each difference as a loss.
"""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.capture.containers import (
    ContainerFault,
    detect_program_stream_codec,
    find_container_fault,
)
from edge.capture.gstreamer.bindings import Gst
from edge.capture.gstreamer.libav_errors import get_libav_error_counter
from edge.capture.jpeg_integrity import find_jpeg_fault
from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss

_MAX_TIMESTAMP_ERROR_FRAMES = 0.75
"""The second field of an interlaced frame has a timestamp half a frame later."""
_MAX_PENDING_JPEG_FRAMES = 32
_ZERO_RUN = bytes(32)
_ZEROED_NAL_PATTERN = re.compile(_ZERO_RUN + rb"[^\x00\x01]")
"""In H.264 and H.265, only a start code can follow a run of zeros."""
_FAULT_DESCRIPTIONS = {
    "truncated": "is truncated at byte {offset}",
    "damaged": "is damaged at byte {offset}",
    "joined": "continues with a second file at byte {offset}, which cannot be read",
}


@dataclass
class _TimestampRange:
    """The lowest and the highest presentation timestamp of some frames, in nanoseconds.

    Attributes:
        declared_end_ns: The end of the last frame according to an edit list, or 0 without one.
        max_duration_ns: The longest duration of a frame.
    """

    first_ns: int | None = None
    last_ns: int = 0
    declared_end_ns: int = 0
    max_duration_ns: int = 0

    def add_frame(self, buffer: Any) -> None:
        pts, duration_ns = buffer.pts, buffer.duration
        if duration_ns != Gst.CLOCK_TIME_NONE:
            self.max_duration_ns = max(self.max_duration_ns, duration_ns)
        if pts != Gst.CLOCK_TIME_NONE:
            self.first_ns = pts if self.first_ns is None else min(self.first_ns, pts)
            self.last_ns = max(self.last_ns, pts)


@dataclass
class _RawStream:
    """The bytes that a `rawvideoparse` element has received, and the size of its frames."""

    parser: Any
    received_bytes: int = 0
    frame_bytes: int = 0


def describe_container_fault(path: Path) -> tuple[ContainerFault, str] | None:
    """Return the structural fault of a file with a description, if it is a file and has one."""
    with contextlib.suppress(OSError):  # The pipeline reports a file that it cannot read.
        if path.is_file() and (fault := find_container_fault(path)):
            return fault, f"{path} {_FAULT_DESCRIPTIONS[fault.kind].format(offset=fault.offset)}"
    return None


class FileMonitor:
    """Watches a pipeline that has not started yet. The caller must call `close`.

    Methods whose names start with `_on_` run on GStreamer's threads.
    """

    def __init__(self, pipeline: Any, source_name: str) -> None:
        self._source_name = source_name
        self._signal_handlers: list[tuple[Any, int]] = []
        self._probes: list[tuple[Any, int]] = []
        self._file_sources: list[Any] = []
        self._raw_streams: list[_RawStream] = []
        self._demuxed_ranges: list[_TimestampRange] = []
        self._decoded_range = _TimestampRange()
        self._pending_jpeg_frames: deque[tuple[int, bytes]] = deque(maxlen=_MAX_PENDING_JPEG_FRAMES)
        self._zeroed_frame_count = 0
        self._libav_errors = get_libav_error_counter()
        self._reported_error_count = self._libav_errors.error_count
        self._connect_signal(pipeline, "deep-element-added", self._on_element_added)
        elements = pipeline.iterate_recurse()
        while element := elements.next()[1]:
            self._on_element_added(pipeline, None, element)

    def check_frame(self, buffer: Any, image: GrayImage) -> Iterator[GrayImage | FrameLoss]:
        """Yield a decoded frame, or a loss in its place, after any loss that precedes it."""
        is_first_frame = self._decoded_range.first_ns is None
        self._decoded_range.add_frame(buffer)
        if is_first_frame:
            yield from self._detect_undecoded_frames(is_at_end=False)
        yield from self._detect_decoder_errors()
        content = self._pop_jpeg_frame(buffer.pts)
        if content and (fault := find_jpeg_fault(content, image)):
            detail = f"{self._source_name} has a damaged frame: {fault}"
            yield FrameLoss("unreadable", detail, len(image))
        else:
            yield image

    def detect_final_losses(self, *, has_reported_loss: bool) -> Iterator[FrameLoss]:
        """Yield the losses that show at the end of the stream, the most specific first.

        Args:
            has_reported_loss: Whether a loss has been reported, which accounts for damage.
        """
        # Raw pixels can resemble the signature of a container.
        for file_source in [] if self._raw_streams else self._file_sources:
            if finding := describe_container_fault(Path(file_source.get_property("location"))):
                fault, description = finding
                if fault.kind != "damaged" or not has_reported_loss:
                    yield FrameLoss("unreadable", description)
        yield from self._detect_partial_raw_frames()
        yield from self._detect_undecoded_frames(is_at_end=True)
        yield from self._detect_decoder_errors()

    def close(self) -> None:
        """Remove the callbacks, through which the stopped pipeline references this object."""
        for element, handler_id in self._signal_handlers:
            if element.handler_is_connected(handler_id):
                element.disconnect(handler_id)
        for pad, probe_id in self._probes:
            pad.remove_probe(probe_id)
        self._signal_handlers, self._probes = [], []
        self._file_sources, self._raw_streams = [], []

    def _connect_signal(self, element: Any, name: str, callback: Callable[..., None]) -> None:
        self._signal_handlers.append((element, element.connect(name, callback)))

    def _add_buffer_probe(self, pad: Any, callback: Callable[[Any, Any], None]) -> None:
        def on_buffer(pad: Any, probe_info: Any) -> Any:
            callback(pad, probe_info.get_buffer())
            return Gst.PadProbeReturn.OK

        probe_type = Gst.PadProbeType.BUFFER | Gst.PadProbeType.PUSH
        self._probes.append((pad, pad.add_probe(probe_type, on_buffer)))

    def _on_element_added(self, _pipeline: Any, _parent: Any, element: Any) -> None:
        factory = element.get_factory()
        if factory is None or isinstance(element, Gst.Bin):
            return
        name, categories = factory.get_name(), factory.get_metadata("klass")
        if name == "filesrc":
            self._file_sources.append(element)
        elif name == "rawvideoparse":
            self._watch_raw_stream(_RawStream(element))
        elif "Demux" in categories:
            self._connect_signal(element, "pad-added", self._on_demuxer_pad_added)
        elif "Decoder" in categories and (sink_pad := element.get_static_pad("sink")):
            self._add_buffer_probe(sink_pad, self._on_encoded_frame)

    def _watch_raw_stream(self, stream: _RawStream) -> None:
        def on_input(_pad: Any, buffer: Any) -> None:
            stream.received_bytes += buffer.get_size()

        def on_frame(_pad: Any, buffer: Any) -> None:
            stream.frame_bytes = buffer.get_size()

        self._raw_streams.append(stream)
        self._add_buffer_probe(stream.parser.get_static_pad("sink"), on_input)
        self._add_buffer_probe(stream.parser.get_static_pad("src"), on_frame)

    def _on_demuxer_pad_added(self, demuxer: Any, pad: Any) -> None:
        if not pad.get_name().startswith("video"):
            return
        demuxer_name = demuxer.get_factory().get_name()
        timestamps = _TimestampRange()
        self._demuxed_ranges.append(timestamps)

        def on_frame(pad: Any, buffer: Any) -> None:
            # A frame outside the segment is one that an edit list has cut on purpose.
            segment = pad.get_sticky_event(Gst.EventType.SEGMENT, 0).parse_segment()
            if segment.start <= buffer.pts < segment.stop:
                timestamps.add_frame(buffer)
            # With an edit list, `qtdemux` can end the stream before the end that it declared.
            if demuxer_name == "qtdemux" and segment.start and segment.stop != Gst.CLOCK_TIME_NONE:
                timestamps.declared_end_ns = segment.stop

        self._add_buffer_probe(pad, on_frame)
        if demuxer_name == "mpegpsdemux":
            probe_id = pad.add_probe(Gst.PadProbeType.EVENT_DOWNSTREAM, _start_segment_at_zero)
            self._probes.append((pad, probe_id))
            self._correct_program_stream_caps(pad)

    def _correct_program_stream_caps(self, pad: Any) -> None:
        """Set the real codec, because `mpegpsdemux` assumes MPEG-2 unless the file declares one."""
        if len(self._file_sources) != 1:
            return
        path = Path(self._file_sources[0].get_property("location"))
        with contextlib.suppress(OSError):
            if path.is_file() and (codec := detect_program_stream_codec(path)):
                caps = Gst.Caps.from_string(f"video/x-{codec},stream-format=byte-stream")
                pad.push_event(Gst.Event.new_caps(caps))

    def _on_encoded_frame(self, pad: Any, buffer: Any) -> None:
        caps = pad.get_current_caps()
        caps_text = caps.to_string() if caps else ""
        # Without timestamps, the buffers are arbitrary blocks of the file, not frames.
        if caps_text.startswith("image/jpeg") and buffer.pts != Gst.CLOCK_TIME_NONE:
            self._pending_jpeg_frames.append((buffer.pts, buffer.extract_dup(0, buffer.get_size())))
        elif caps_text.startswith(("video/x-h264", "video/x-h265")):
            content = buffer.extract_dup(0, buffer.get_size())
            if _ZERO_RUN in content and _ZEROED_NAL_PATTERN.search(content):
                self._zeroed_frame_count += 1

    def _pop_jpeg_frame(self, pts: int) -> bytes | None:
        """Return the encoded form of a decoded frame, if it is a JPEG."""
        while self._pending_jpeg_frames:
            encoded_pts, content = self._pending_jpeg_frames[0]
            if encoded_pts > pts:
                break
            self._pending_jpeg_frames.popleft()
            if encoded_pts == pts:
                return content if content.startswith(b"\xff\xd8") else None
        return None

    def _detect_decoder_errors(self) -> Iterator[FrameLoss]:
        error_count = self._libav_errors.error_count + self._zeroed_frame_count
        if error_count > self._reported_error_count:
            self._reported_error_count = error_count
            detail = f"{self._source_name} has damaged or truncated frames"
            yield FrameLoss("unreadable", detail)

    def _detect_undecoded_frames(self, *, is_at_end: bool) -> Iterator[FrameLoss]:
        """Report encoded frames before the first decoded frame, or after the last one."""
        if len(self._demuxed_ranges) != 1 or not self._decoded_range.max_duration_ns:
            return
        demuxed, decoded = self._demuxed_ranges[0], self._decoded_range
        if demuxed.first_ns is None or decoded.first_ns is None:
            return
        last_ns = max(demuxed.last_ns, demuxed.declared_end_ns - demuxed.max_duration_ns)
        missing_ns = last_ns - decoded.last_ns if is_at_end else decoded.first_ns - demuxed.first_ns
        missing_frames = missing_ns / decoded.max_duration_ns
        if missing_frames > _MAX_TIMESTAMP_ERROR_FRAMES:
            frame_count = round(missing_frames)
            count_text = "frame" if frame_count == 1 else f"{frame_count} frames"
            frames = f"{'last' if is_at_end else 'first'} {count_text}"
            yield FrameLoss("unreadable", f"the {frames} of {self._source_name} cannot be decoded")

    def _detect_partial_raw_frames(self) -> Iterator[FrameLoss]:
        for stream in self._raw_streams:
            # A parser that can seek pulls its input, which the probe does not count.
            _, size = stream.parser.get_static_pad("sink").peer_query_duration(Gst.Format.BYTES)
            frame_bytes = max(stream.frame_bytes, stream.parser.get_property("frame-size"))
            if frame_bytes and (remainder := (stream.received_bytes or max(0, size)) % frame_bytes):
                yield FrameLoss(
                    "unreadable",
                    f"{self._source_name} is truncated: "
                    f"its last frame has only {remainder} of {frame_bytes} bytes",
                )


def _start_segment_at_zero(pad: Any, probe_info: Any) -> Any:
    """Widen a segment of `mpegpsdemux`, which can start after frames that decoders then discard."""
    event = probe_info.get_event()
    if event.type != Gst.EventType.SEGMENT or not event.parse_segment().start:
        return Gst.PadProbeReturn.OK
    segment = Gst.Segment()
    segment.init(Gst.Format.TIME)
    pad.push_event(Gst.Event.new_segment(segment))
    return Gst.PadProbeReturn.DROP
