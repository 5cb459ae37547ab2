"""An RTSP server on the loopback interface that stands in for a camera, at the path /strip.

Usage: python -m benchmarks.fake_rtsp_camera PORT PIPELINE

The GStreamer pipeline must end in an RTP payloader. The server prints "ready" once it listens.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f"{sys.argv[2]} name=pay0")
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
server.get_mount_points().add_factory("/strip", factory)
assert server.attach(None)
print("ready", flush=True)
GLib.MainLoop().run()
