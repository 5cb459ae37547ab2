"""A GStreamer pipeline that delivers the frames of a source to an appsink."""

import itertools
import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.frame_loss import SequenceLossDetector, TimestampLossDetector
from edge.capture.frame_sources import FrameSource, open_image_source, open_simulator_source
from edge.capture.gstreamer.bindings import (
    INSTALL_COMMAND,
    GLib,
    Gst,
    GstVideo,
    create_gst_sample,
    format_glib_error,
)
from edge.capture.gstreamer.decoder import connect_decoder
from edge.capture.gstreamer.file_monitor import FileMonitor, describe_container_fault
from edge.capture.gstreamer.grayscale import convert_to_gray, is_full_range, select_output_caps
from edge.capture.stream import POLL_INTERVAL_S
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss, check_image_size
from edge.domain.line_signal import Signal
from edge.domain.source_spec import SourceSpec

log = logging.getLogger(__name__)

MAX_SINK_FRAMES = 4
_MAX_POLLS_BEFORE_FIRST_FRAME = 30
_APPSRC_ELEMENT = "appsrc name=edge_source format=time"
_DECODER_ELEMENT = "uridecodebin name=edge_source"
_CONVERTER_ELEMENTS = (
    "videoconvert name=edge_convert dither=none ! capsfilter name=edge_format caps=video/x-raw"
)
_ORIENTATION_ELEMENT = "videoflip video-direction=auto"
"""Phones store video in the sensor's orientation, with a rotation tag."""
_SINK_ELEMENT = (
    f"appsink name=edge_sink sync=false max-buffers={MAX_SINK_FRAMES} enable-last-sample=false"
)
_ADVICE_BY_SOURCE_KIND = {
    "video": "check that the file is complete; 10-bit and 12-bit gray must be saved as gray16le",
    "rtsp": "check the camera's address, path and password",
    "v4l2": "check that it is a camera, that no other program uses it, and that the user is in "
    "the video group",
    "gst": "test it with gst-launch-1.0; it must end in raw video, with no sink",
}


class GstreamerStream:
    """A `FrameStream` that starts when it is constructed. The caller must call `close`.

    Methods whose names start with `_on_` run on GStreamer's threads. They store failures in
    `_error`, which `read_frames` raises on the reading thread.
    """

    def __init__(self, source: SourceSpec, bit_depth: int | None) -> None:
        self._source = source
        self._bit_depth_converter = BitDepthConverter(bit_depth)
        self._error: Exception | None = None
        # Losses and signals bypass the pipeline. Each is paired with the count of earlier frames.
        self._out_of_band_items: deque[tuple[int, FrameLoss | Signal]] = deque()
        self._pushed_frame_count = 0
        self._caps: Any = None
        self._video_info: Any = None
        self._has_full_range = False
        self._sequence_loss_detector = SequenceLossDetector()
        self._timestamp_loss_detector = (
            TimestampLossDetector(str(source)) if source.kind == "video" else None
        )
        self._logged_warnings: set[str] = set()
        self._has_reported_loss = False
        self._empty_poll_count = 0
        self.frame_period_s: float | None = None

        frame_source = self._open_frame_source()
        self._pipeline = self._create_pipeline(uses_appsrc=frame_source is not None)
        self._sink = self._pipeline.get_by_name("edge_sink")
        self._bus = self._pipeline.get_bus()
        self._converter_pad = self._pipeline.get_by_name("edge_convert").get_static_pad("sink")
        self._probe_id = self._converter_pad.add_probe(
            Gst.PadProbeType.EVENT_DOWNSTREAM, self._on_pad_event
        )
        self._source_element = self._pipeline.get_by_name("edge_source")
        self._handler_ids = self._connect_source_signals(frame_source)
        may_read_file = source.kind in ("video", "gst")
        self._file_monitor = FileMonitor(self._pipeline, str(source)) if may_read_file else None

        state_change = self._pipeline.set_state(Gst.State.PAUSED)
        if frame_source:
            self.is_live = frame_source.is_live
        else:
            self.is_live = state_change == Gst.StateChangeReturn.NO_PREROLL
        if self.is_live and self._file_monitor:
            self._file_monitor.close()
            self._file_monitor = None
        if state_change != Gst.StateChangeReturn.FAILURE:
            self._pipeline.set_state(Gst.State.PLAYING)

    def read_frames(self) -> Iterator[GrayImage | FrameLoss | Signal | None]:
        """Yield items until the stream ends, and None after each `POLL_INTERVAL_S` without one."""
        frame_count = 0
        while True:
            self._process_bus_messages()
            timeout_ns = 0 if self._error else int(POLL_INTERVAL_S * Gst.SECOND)
            sample = self._sink.try_pull_sample(timeout_ns)
            is_end_of_stream = sample is None and self._sink.is_eos()
            yield from self._pop_out_of_band_items(frame_count)
            if sample is not None:
                frame_count += 1
                for item in self._unpack_sample(sample):
                    self._has_reported_loss |= isinstance(item, FrameLoss)
                    yield item
                continue
            self._process_bus_messages()
            if not frame_count and not is_end_of_stream:
                self._check_stalled_start()
            if self._error:
                raise self._error
            if is_end_of_stream:
                yield from itertools.islice(self._detect_final_losses(), 1)
                return
            yield None

    def close(self) -> None:
        self._pipeline.set_state(Gst.State.NULL)
        # The callbacks reference this object from C, where the garbage collector cannot see them.
        if self._file_monitor:
            self._file_monitor.close()
        self._converter_pad.remove_probe(self._probe_id)
        for handler_id in self._handler_ids:
            self._source_element.disconnect(handler_id)
        # A traceback may keep this object alive, so release the file descriptors now.
        del self._pipeline, self._sink, self._bus, self._converter_pad, self._source_element

    def _open_frame_source(self) -> FrameSource | None:
        if self._source.kind == "images":
            return open_image_source(Path(self._source.location), self._bit_depth_converter)
        if self._source.kind == "sim":
            return open_simulator_source(self._source.location)
        return None

    def _create_pipeline(self, *, uses_appsrc: bool) -> Any:
        if uses_appsrc:
            elements = [_APPSRC_ELEMENT]
        elif self._source.kind == "gst":
            elements = [self._source.location]
        else:
            elements = [_DECODER_ELEMENT]
        elements.append(_CONVERTER_ELEMENTS)
        if self._source.kind == "video":
            elements.append(_ORIENTATION_ELEMENT)
        elements.append(_SINK_ELEMENT)
        try:
            return Gst.parse_launch_full(" ! ".join(elements), None, Gst.ParseFlags.FATAL_ERRORS)
        except GLib.Error as error:
            raise self._build_read_error(format_glib_error(error)) from error

    def _connect_source_signals(self, frame_source: FrameSource | None) -> list[int]:
        element = self._source_element
        if frame_source:
            return [element.connect("need-data", self._on_need_data, frame_source.items)]
        if self._source.kind == "gst":
            return []
        return connect_decoder(element, self._source, self._on_stream_found, self._on_no_more_pads)

    def _on_no_more_pads(self) -> None:
        if not self._converter_pad.is_linked():
            self._error = self._error or self._build_no_video_error()

    def _on_need_data(
        self, appsrc: Any, _byte_count: int, items: Iterator[GrayImage | FrameLoss | Signal]
    ) -> None:
        try:
            for item in items:
                if isinstance(item, FrameLoss | Signal):
                    self._out_of_band_items.append((self._pushed_frame_count, item))
                    continue
                self._pushed_frame_count += 1
                appsrc.push_sample(create_gst_sample(item))
                return
        except Exception as error:
            self._error = error
        appsrc.end_of_stream()

    def _on_pad_event(self, _pad: Any, probe_info: Any) -> Any:
        event = probe_info.get_event()
        if event.type == Gst.EventType.CAPS:
            caps = event.parse_caps()
            if not self._check_frame_size(caps):
                return Gst.PadProbeReturn.DROP
            self._has_full_range |= is_full_range(caps)
            self._pipeline.get_by_name("edge_format").set_property("caps", select_output_caps(caps))
        return Gst.PadProbeReturn.OK

    def _on_stream_found(self, caps: Any) -> bool:
        """Return whether to decode a stream."""
        self._has_full_range |= is_full_range(caps)
        is_audio = caps.to_string().startswith("audio/")
        if is_audio and self._timestamp_loss_detector:
            self._timestamp_loss_detector.has_audio = True
        return not is_audio and self._check_frame_size(caps)

    def _check_frame_size(self, caps: Any) -> bool:
        """Return whether the declared size is allowed, before any element allocates a frame."""
        if caps.get_size():
            structure = caps.get_structure(0)
            _, width = structure.get_int("width")
            _, height = structure.get_int("height")
            try:
                check_image_size(width, height)
            except UserError as error:
                self._error = UserError(f"{self._source}: {error}")
                return False
        return True

    def _process_bus_messages(self) -> None:
        while message := self._bus.pop_filtered(Gst.MessageType.ERROR | Gst.MessageType.WARNING):
            if message.type == Gst.MessageType.ERROR:
                self._error = self._error or self._translate_error(*message.parse_error())
            elif self._caps:
                warning, _ = message.parse_warning()
                if warning.message not in self._logged_warnings:
                    self._logged_warnings.add(warning.message)
                    log.warning("%s: %s", self._source, warning.message)

    def _translate_error(self, error: Any, debug_text: str | None) -> UserError:
        if error.matches(Gst.CoreError.quark(), Gst.CoreError.MISSING_PLUGIN):
            return self._build_no_video_error()
        if "not-negotiated" in (debug_text or ""):
            return self._build_read_error("its elements have no format in common")
        return self._build_read_error(format_glib_error(error))

    def _build_no_video_error(self) -> UserError:
        return UserError(
            f"{self._source} has no video that can be decoded: "
            f"if a codec is missing, run {INSTALL_COMMAND}"
        )

    def _build_read_error(self, reason: str) -> UserError:
        advice = _ADVICE_BY_SOURCE_KIND.get(self._source.kind, "check the source")
        return UserError(f"cannot read {self._source} ({reason}): {advice}")

    def _pop_out_of_band_items(self, frame_count: int) -> Iterator[FrameLoss | Signal]:
        """Yield the losses and signals that follow at most `frame_count` frames."""
        while self._out_of_band_items:
            preceding_frame_count, item = self._out_of_band_items[0]
            if preceding_frame_count > frame_count:
                return
            self._out_of_band_items.popleft()
            yield item

    def _check_stalled_start(self) -> None:
        """Fail on a damaged file that gives no frame. GStreamer does not always post an error."""
        self._empty_poll_count += 1
        is_stalled = self._empty_poll_count == _MAX_POLLS_BEFORE_FIRST_FRAME
        if not is_stalled or self._source.kind != "video":
            return
        if finding := describe_container_fault(Path(self._source.location)):
            _, description = finding
            self._error = self._error or self._build_read_error(description)

    def _detect_final_losses(self) -> Iterator[FrameLoss]:
        """Yield each sign that the end of a file is missing, the most specific first."""
        if self._file_monitor:
            yield from self._file_monitor.detect_final_losses(
                has_reported_loss=self._has_reported_loss
            )
        if self._timestamp_loss_detector:
            _, duration_ns = self._pipeline.query_duration(Gst.Format.TIME)
            if loss := self._timestamp_loss_detector.detect_truncation(duration_ns / Gst.SECOND):
                yield loss

    def _unpack_sample(self, sample: Any) -> Iterator[GrayImage | FrameLoss]:
        caps, buffer = sample.get_caps(), sample.get_buffer()
        if self._caps is None or not caps.is_equal(self._caps):
            video_info = GstVideo.VideoInfo.new_from_caps(caps)
            self._caps, self._video_info = caps, video_info
            self.frame_period_s = video_info.fps_d / video_info.fps_n if video_info.fps_n else None

        row_count = self._video_info.height
        loss_detector = (
            self._sequence_loss_detector if self.is_live else self._timestamp_loss_detector
        )
        if loss_detector and (loss := loss_detector.detect_loss_before(buffer, row_count)):
            yield loss
        if buffer.has_flags(Gst.BufferFlags.CORRUPTED):
            yield FrameLoss("unreadable", f"{self._source} has a damaged frame", row_count)
            return
        image = convert_to_gray(
            buffer, self._video_info, self._bit_depth_converter, self._has_full_range
        )
        if self._file_monitor:
            yield from self._file_monitor.check_frame(buffer, image)
        else:
            yield image
