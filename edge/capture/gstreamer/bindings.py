"""The GStreamer bindings. Importing this module loads and initializes GStreamer."""

import ctypes
from typing import Any

import numpy as np

from edge.common.errors import UserError
from edge.common.types import GrayImage

APT_PACKAGES = (
    "gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-base gstreamer1.0-plugins-good "
    "gstreamer1.0-plugins-bad gstreamer1.0-libav"
)
INSTALL_COMMAND = f"sudo apt-get install {APT_PACKAGES}"
_REQUIRED_ELEMENTS = ("appsink", "videoconvert", "videoflip", "uridecodebin")

# Debian's GStreamer loads libunwind. Unless GCC's unwinder is loaded first, C++ libraries that are
# loaded later bind to symbols from both, and their first exception aborts the process.
ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)

try:
    import gi

    for _namespace in ("Gst", "GstApp", "GstVideo"):
        gi.require_version(_namespace, "1.0")
    # Importing GstApp adds the methods of appsink and appsrc.
    from gi.repository import GLib, GObject, Gst, GstApp, GstVideo  # noqa: F401
except (ImportError, ValueError) as _error:
    raise UserError(f"GStreamer is not installed ({_error}): run {INSTALL_COMMAND}") from _error

Gst.init(None)
if not all(map(Gst.ElementFactory.find, _REQUIRED_ELEMENTS)):
    raise UserError(f"GStreamer's plugins are not installed: run {INSTALL_COMMAND}")

# PyGObject creates the class of a plain struct on first use, without a lock. Two camera threads
# could create two classes, and the instances of one would then fail type checks.
_PRELOADED_STRUCTS = (
    Gst.DebugCategory,
    Gst.DebugMessage,
    Gst.MapInfo,
    Gst.PadProbeInfo,
    GstVideo.VideoFormatInfo,
    GstVideo.VideoMeta,
)

__all__ = [
    "INSTALL_COMMAND",
    "GLib",
    "GObject",
    "Gst",
    "GstVideo",
    "create_gst_sample",
    "format_glib_error",
]


def create_gst_sample(image: GrayImage) -> Any:
    """Copy an image into a GRAY8 `Gst.Sample`, with rows padded to a multiple of 4 bytes."""
    height, width = image.shape
    padded_image = np.pad(image, ((0, 0), (0, -width % 4))) if width % 4 else image
    caps = f"video/x-raw,format=GRAY8,width={width},height={height},framerate=0/1"
    buffer = Gst.Buffer.new_wrapped(padded_image.tobytes())
    return Gst.Sample.new(buffer, Gst.Caps.from_string(caps), None, None)


def format_glib_error(error: Any) -> str:
    """Return the message of a `GLib.Error` as one line, without a final period."""
    return " ".join(error.message.split()).rstrip(".")
