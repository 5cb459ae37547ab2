"""Extraction of full-range 8-bit grayscale images from GStreamer video buffers."""

import re
from typing import Any

import cv2
import numpy as np

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.gstreamer.bindings import Gst, GstVideo
from edge.common.errors import UserError
from edge.common.types import GrayImage

_FULL_RANGE_PATTERN = re.compile(r"colorimetry=\(string\)(1:|sRGB)")
_LIMITED_TO_FULL_LUT = ((np.arange(256) - 16) * 255 / 219).round().clip(0, 255).astype(np.uint8)


def select_output_caps(input_caps: Any) -> Any:
    """Return the caps of the cheapest conversion whose first plane is the grayscale image.

    YUV input stays YUV. When converting it to GRAY8, `videoconvert` copies limited-range luma
    (16 to 235) without expanding it to 0 to 255.
    """
    video_info = GstVideo.VideoInfo.new_from_caps(input_caps)
    formats = "GRAY8"
    if video_info and video_info.finfo.flags & GstVideo.VideoFormatFlags.YUV:
        formats = "{I420,NV12,Y444}"
    elif video_info and video_info.finfo.name.startswith("GRAY16"):
        formats = "GRAY16_LE"
    return Gst.Caps.from_string(f"video/x-raw,format={formats}")


def is_full_range(caps: Any) -> bool:
    """Return whether the caps declare luma from 0 to 255. Decoders and `VideoInfo` discard this."""
    caps_text = caps.to_string()
    return "chroma-format=(string)4:0:0" in caps_text or bool(_FULL_RANGE_PATTERN.search(caps_text))


def convert_to_gray(
    buffer: Any, video_info: Any, bit_depth_converter: BitDepthConverter, has_full_range: bool
) -> GrayImage:
    """Return the image in a `Gst.Buffer`, without row padding and independent of the buffer."""
    plane = _copy_first_plane(buffer, video_info)
    if plane.itemsize == 2:
        return bit_depth_converter.convert_to_8_bit(plane)
    is_yuv = video_info.finfo.flags & GstVideo.VideoFormatFlags.YUV
    if is_yuv and not has_full_range:
        return np.asarray(cv2.LUT(plane, _LIMITED_TO_FULL_LUT), np.uint8)
    return plane.copy() if is_yuv else plane  # Copying allows the chroma planes to be freed.


def _copy_first_plane(buffer: Any, video_info: Any) -> np.ndarray:
    layout = GstVideo.buffer_get_video_meta(buffer) or video_info
    dtype = np.dtype("<u2" if video_info.finfo.bits > 8 else "u1")
    is_mapped, map_info = buffer.map(Gst.MapFlags.READ)
    if not is_mapped:
        raise UserError("a frame is not in readable memory: end the pipeline in system memory")
    try:
        # `map_info.data` is already a copy, unless the gst-python overrides are installed.
        frame_bytes = bytes(map_info.data)
    finally:
        buffer.unmap(map_info)
    shape, strides = (video_info.height, video_info.width), (layout.stride[0], dtype.itemsize)
    try:
        return np.ndarray(shape, dtype, frame_bytes, layout.offset[0], strides)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"a frame of {len(frame_bytes)} bytes is too short for "
            f"{video_info.width}×{video_info.height} pixels: "
            "correct the pipeline's caps, or add rawvideoparse"
        ) from error
