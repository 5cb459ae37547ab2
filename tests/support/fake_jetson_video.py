"""Fakes of a Jetson's `nvv4l2decoder` and `nvvidconv`, with the real ranks and caps.

Importing this module registers the elements, so it must run in its own process:

    python -m tests.support.fake_jetson_video VIDEO FRAMES.npy

That saves the video's frames, and prints the number of frames copied out of the fake GPU memory.
"""

import sys
from pathlib import Path

import numpy as np

from edge.capture.gstreamer.bindings import Gst
from edge.capture.gstreamer.pipeline import GstreamerStream
from edge.domain.source_spec import SourceSpec

SYSTEM_CAPS, NVMM_CAPS = "video/x-raw", "video/x-raw(memory:NVMM)"
DECODER_CAPS = "video/x-h264;image/jpeg"
DECODER_RANK = 267


def register_element(element_class, name, category, rank, sink_caps, source_caps):
    element_class.set_metadata(name, category, "A fake", "Edge Inspect")
    element_class.templates = [
        Gst.PadTemplate.new(pad_name, direction, Gst.PadPresence.ALWAYS, Gst.Caps.from_string(caps))
        for pad_name, direction, caps in (
            ("sink", Gst.PadDirection.SINK, sink_caps),
            ("src", Gst.PadDirection.SRC, source_caps),
        )
    ]
    for template in element_class.templates:
        element_class.add_pad_template(template)
    assert Gst.Element.register(None, name, rank, element_class)


class FakeMemoryTransfer(Gst.Element):
    """Changes the memory type in the caps to `output_caps`, and passes buffers through."""

    def __init__(self):
        super().__init__()
        sink_pad, self.source_pad = (
            Gst.Pad.new_from_template(template, template.name_template)
            for template in self.templates
        )
        sink_pad.set_chain_function_full(self.on_buffer, None)
        sink_pad.set_event_function_full(self.on_event, None)
        self.add_pad(sink_pad)
        self.add_pad(self.source_pad)

    def on_buffer(self, _pad, _parent, buffer, *_):
        return self.source_pad.push(buffer)

    def on_event(self, _pad, _parent, event, *_):
        if event.type == Gst.EventType.CAPS:
            _, _, caps_fields = event.parse_caps().to_string().partition(",")
            event = Gst.Event.new_caps(Gst.Caps.from_string(f"{self.output_caps},{caps_fields}"))
        return self.source_pad.push_event(event)


class FakeUploader(FakeMemoryTransfer):
    output_caps = NVMM_CAPS


class FakeConverter(FakeMemoryTransfer):
    output_caps = SYSTEM_CAPS
    frame_count = 0

    def on_buffer(self, *arguments):
        FakeConverter.frame_count += 1
        return super().on_buffer(*arguments)


class FakeDecoder(Gst.Bin):
    def __init__(self):
        super().__init__()
        description = "avdec_h264 ! videoconvert ! video/x-raw,format=NV12 ! fakeupload"
        decoder_bin = Gst.parse_bin_from_description(description, True)
        self.add(decoder_bin)
        for pad_name in ("sink", "src"):
            self.add_pad(Gst.GhostPad.new(pad_name, decoder_bin.get_static_pad(pad_name)))


register_element(FakeUploader, "fakeupload", "Filter", 0, SYSTEM_CAPS, NVMM_CAPS)
register_element(FakeConverter, "nvvidconv", "Filter", 0, NVMM_CAPS, SYSTEM_CAPS)
register_element(
    FakeDecoder, "nvv4l2decoder", "Codec/Decoder/Video", DECODER_RANK, DECODER_CAPS, NVMM_CAPS
)

video_path, output_path = sys.argv[1:]
stream = GstreamerStream(SourceSpec("video", video_path), None)
np.save(Path(output_path), [frame for frame in stream.read_frames() if frame is not None])
stream.close()
print(FakeConverter.frame_count)
