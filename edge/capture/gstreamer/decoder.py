"""Configuration of `uridecodebin` for a video file, an RTSP camera or a V4L2 device."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from edge.capture.gstreamer.bindings import GObject, Gst
from edge.capture.gstreamer.grayscale import is_full_range
from edge.domain.source_spec import SourceSpec

_AUTOPLUG_TRY, _AUTOPLUG_SKIP = 0, 2
"""The values of `GstAutoplugSelectResult`, which has no Python binding."""
_NVMM_DOWNLOAD_BIN = "nvvidconv ! capsfilter caps=video/x-raw,format=NV12"
_RTSP_LATENCY_MS = 100


def connect_decoder(
    decode_bin: Any,
    source: SourceSpec,
    should_decode: Callable[[Any], bool],
    on_no_more_pads: Callable[[], None],
) -> list[int]:
    """Set the URI of a `uridecodebin` and connect its signals.

    Args:
        decode_bin: The `uridecodebin` element.
        source: The source to decode.
        should_decode: Receives the caps of each stream, and returns whether to decode it.
        on_no_more_pads: Called after all streams have been discovered.

    Returns:
        The signal handler ids, which the caller must disconnect.
    """
    uri = source.location
    if source.kind != "rtsp":
        path = Path(uri).absolute()
        uri = f"v4l2://{path}" if source.kind == "v4l2" else path.as_uri()
    decode_bin.set_property("uri", uri)
    _suppress_delayed_link_warning(decode_bin)
    return [
        decode_bin.connect("deep-element-added", _configure_child_element),
        decode_bin.connect("autoplug-continue", lambda _bin, _pad, caps: should_decode(caps)),
        decode_bin.connect("autoplug-select", _select_decoder),
        decode_bin.connect("pad-added", _insert_nvmm_download),
        decode_bin.connect("no-more-pads", lambda _bin: on_no_more_pads()),
    ]


def _select_decoder(_bin: Any, _pad: Any, caps: Any, factory: Any) -> int:
    """Skip the Jetson's decoders, which have the highest rank, for streams they would alter."""
    if factory.get_name() == "nvv4l2decoder":
        return _AUTOPLUG_TRY if _is_hardware_decodable(caps) else _AUTOPLUG_SKIP
    return _AUTOPLUG_SKIP if factory.get_name() == "nvjpegdec" else _AUTOPLUG_TRY


def _is_hardware_decodable(caps: Any) -> bool:
    """Return whether a stream is 8-bit 4:2:0 limited-range H.264 or H.265.

    The hardware path rejects other streams, or changes their gray levels.
    """
    structure = caps.get_structure(0)
    _, luma_bit_depth = structure.get_uint("bit-depth-luma")
    return (
        structure.get_name() in ("video/x-h264", "video/x-h265")
        and structure.get_string("chroma-format") == "4:2:0"
        and luma_bit_depth == 8
        and not is_full_range(caps)
    )


def _insert_nvmm_download(decode_bin: Any, pad: Any) -> None:
    """Insert `nvvidconv` after the hardware decoder, because only it can read NVMM memory."""
    if "memory:NVMM" not in (pad.get_current_caps() or pad.query_caps(None)).to_string():
        return
    pipeline = decode_bin.get_parent()
    converter_pad = pipeline.get_by_name("edge_convert").get_static_pad("sink")
    if converter_pad.get_peer() == pad:
        pad.unlink(converter_pad)
    if not converter_pad.is_linked():
        download_bin = Gst.parse_bin_from_description(_NVMM_DOWNLOAD_BIN, True)
        pipeline.add(download_bin)
        download_bin.get_static_pad("src").link(converter_pad)
        download_bin.sync_state_with_parent()
        pad.link(download_bin.get_static_pad("sink"))


def _suppress_delayed_link_warning(decode_bin: Any) -> None:
    """Block the pipeline parser's handler, which warns about any link that it did not create."""
    signal_id = GObject.signal_lookup("no-more-pads", type(decode_bin))
    handler_id = GObject.signal_handler_find(
        decode_bin, GObject.SignalMatchType.ID, signal_id, 0, None, None, None
    )
    if handler_id:
        GObject.signal_handler_block(decode_bin, handler_id)


def _configure_child_element(_bin: Any, _parent: Any, element: Any) -> None:
    factory = element.get_factory()
    if factory and factory.get_name() == "rtspsrc":
        # Over UDP, a lost packet causes decoding artifacts that would be inspected as steel.
        Gst.util_set_object_arg(element, "protocols", "tcp")
        element.set_property("latency", _RTSP_LATENCY_MS)
    elif element.find_property("direct-rendering"):
        # With direct rendering, libav decoders crash on a pixel format that GStreamer lacks.
        element.set_property("direct-rendering", False)
