"""The errors that libav's decoders conceal. They reach GStreamer only as lines of its debug log.

A line does not identify its decoder, so an error counts for every file that is being read.
"""

import functools
import os
import re
from typing import Any

from edge.capture.gstreamer.bindings import Gst

_DAMAGE_PATTERN = re.compile(
    r"concealing [1-9]|error while decoding|damaged|CRC mismatch|overread|Invalid NAL unit size"
    r"|cu_qp_delta .* outside|Error parsing NAL"
)


class LibavErrorCounter:
    """Counts the concealed errors of the whole process. Get it from `get_libav_error_counter`."""

    def __init__(self) -> None:
        self.error_count = 0
        if "GST_DEBUG" not in os.environ:
            Gst.debug_remove_log_function(None)  # The default function prints to stderr.
        Gst.debug_add_log_function(self._on_log_line, None)
        Gst.debug_set_active(True)
        Gst.debug_set_threshold_for_name("libav", Gst.DebugLevel.INFO)

    def _on_log_line(
        self,
        _category: Any,
        _level: Any,
        source_file: str,
        _function: str,
        _line_number: int,
        _element: Any,
        message: Any,
        _user_data: None,
    ) -> None:
        # Only the lines that come from libav itself have no source file.
        if not source_file and _DAMAGE_PATTERN.search(message.get() or ""):
            self.error_count += 1


@functools.cache
def get_libav_error_counter() -> LibavErrorCounter:
    return LibavErrorCounter()
