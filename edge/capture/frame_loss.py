"""Detection of missing frames, which GStreamer sources and decoders skip without an error."""

from typing import Any

from edge.capture.gstreamer.bindings import Gst
from edge.domain.frames import FrameLoss

_DURATION_TOLERANCE_S = 0.25
"""How far the declared duration of an intact video may exceed the end of its last frame."""
_DURATION_TOLERANCE_WITH_AUDIO_S = 3
_MAX_TIMESTAMP_JITTER_FRAMES = 0.2
_MIN_FRAMES_FOR_CONSTANT_RATE = 3


class SequenceLossDetector:
    """Detects missing frames from the sequence numbers of a live source, such as V4L2."""

    def __init__(self) -> None:
        self._expected_sequence_number: int | None = None

    def detect_loss_before(self, buffer: Any, rows_per_frame: int) -> FrameLoss | None:
        """Return the loss between the previous `Gst.Buffer` and this one, if there is one."""
        if buffer.offset_end != buffer.offset + 1:  # The offsets are not sequence numbers.
            return None
        expected_number = self._expected_sequence_number
        self._expected_sequence_number = buffer.offset_end
        if expected_number is None or buffer.offset <= expected_number:
            return None
        lost_count = buffer.offset - expected_number
        detail = f"the source lost {lost_count} frames"
        return FrameLoss("dropped", detail, lost_count * rows_per_frame)


class TimestampLossDetector:
    """Detects damage and truncation in a video file from the timestamps of its frames."""

    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._previous_end_s: float | None = None
        self._frame_count = 0
        self._has_variable_rate = False
        self.has_audio = False

    def detect_loss_before(self, buffer: Any, rows_per_frame: int) -> FrameLoss | None:
        """Return the loss between the previous `Gst.Buffer` and this one, if there is one."""
        if Gst.CLOCK_TIME_NONE in (buffer.pts, buffer.duration) or not buffer.duration:
            return None
        start_s, duration_s = buffer.pts / Gst.SECOND, buffer.duration / Gst.SECOND
        gap_s = 0 if self._previous_end_s is None else start_s - self._previous_end_s
        self._previous_end_s = start_s + duration_s
        gap_frames = gap_s / duration_s
        lost_count = round(gap_frames)
        # A pause in a variable-rate video, such as one from a triggered camera, is not a loss.
        if abs(gap_frames - lost_count) > _MAX_TIMESTAMP_JITTER_FRAMES or (
            lost_count != 0 and self._frame_count < _MIN_FRAMES_FOR_CONSTANT_RATE
        ):
            self._has_variable_rate = True
        self._frame_count += 1
        if self._has_variable_rate or lost_count < 1:
            return None
        detail = f"{self._source_name} is missing {lost_count} frames before {start_s:.1f} s"
        return FrameLoss("unreadable", detail, lost_count * rows_per_frame)

    def detect_truncation(self, declared_duration_s: float) -> FrameLoss | None:
        """Return a loss of unknown length if the frames ended before the declared duration."""
        tolerance_s = _DURATION_TOLERANCE_WITH_AUDIO_S if self.has_audio else _DURATION_TOLERANCE_S
        end_s = self._previous_end_s
        if end_s is None or declared_duration_s - end_s <= tolerance_s:
            return None
        return FrameLoss(
            "unreadable",
            f"{self._source_name} may be truncated: "
            f"its frames end at {end_s:.1f} s of {declared_duration_s:.1f} s",
        )
