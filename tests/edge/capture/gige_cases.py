"""Tests against the Aravis fake GigE camera.

Camera discovery broadcasts, so test_aravis.py runs these in a loopback-only network namespace.
"""

import itertools
import re
import socket

import numpy as np
import pytest

from edge.capture.aravis import AravisStream
from edge.capture.genicam import Aravis
from edge.common.errors import UserError
from edge.domain.frames import FrameLoss
from edge.domain.source_spec import SourceSpec
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_gaps

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through test_aravis.py"

CAMERA_ADDRESS = "127.0.0.1"
FRAME_ROWS, FRAME_WIDTH = 32, 250
FREE_RUNNING_FEATURES = {"Width": FRAME_WIDTH, "Height": FRAME_ROWS, "AcquisitionFrameRate": 200}
TRIGGERED_FEATURES = FREE_RUNNING_FEATURES | {
    "TriggerMode[FrameStart]": "On",
    "TriggerSource": "Software",
}


class FakeCamera:
    def __init__(self):
        self.power_on()

    def power_on(self):
        self.device = Aravis.GvFakeCamera.new(CAMERA_ADDRESS, "GV01")

    def power_off(self):
        self.device = None

    def send_trigger(self):
        self.device.get_fake_camera().write_register(
            Aravis.FAKE_CAMERA_REGISTER_TRIGGER_SOFTWARE, 1
        )


@pytest.fixture
def fake_camera():
    camera = FakeCamera()
    yield camera
    camera.power_off()


@pytest.fixture(name="streams")
def track_streams(fake_camera):
    """The streams that `open_stream` has created, which are closed before the camera stops."""
    open_streams = []
    yield open_streams
    for stream in open_streams:
        stream.close()


@pytest.fixture
def open_stream(streams):
    def create_stream(features, camera_id=CAMERA_ADDRESS, bit_depth=None):
        streams.append(AravisStream(SourceSpec("aravis", camera_id), bit_depth, features))
        return streams[-1].read_frames()

    return create_stream


def read_items(items, count):
    return list(itertools.islice((item for item in items if item is not None), count))


def decode_frame_index(frame):
    """Check a frame and return its index modulo 255.

    The fake camera sends a diagonal ramp of 255 levels, which shifts by one level in each frame.
    """
    frame_index = int(frame[0, 0])
    expected_frame = (frame_index + np.arange(FRAME_ROWS)[:, None] + np.arange(FRAME_WIDTH)) % 255
    assert np.array_equal(frame, expected_frame)
    return frame_index


@pytest.mark.parametrize("resend_policy", ["NEVER", "ALWAYS"])
def test_stream_delivers_each_frame_complete_or_reports_loss(
    fake_camera, open_stream, streams, resend_policy
):
    items = open_stream(FREE_RUNNING_FEATURES)
    frame_index = decode_frame_index(read_items(items, 1)[0])
    # The fake camera ignores resend requests, which is the worst case for a real camera.
    policy = getattr(Aravis.GvStreamPacketResend, resend_policy)
    streams[0]._stream.set_property("packet-resend", policy)
    # Its frame ids wrap after 135 frames.
    fake_camera.device.set_property("gvsp-lost-ratio", 0.05)
    received_items = read_items(items, 150)
    fake_camera.device.set_property("gvsp-lost-ratio", 1)
    received_items += itertools.takewhile(lambda item: item is not None, items)
    fake_camera.device.set_property("gvsp-lost-ratio", 0)
    received_items += read_items(items, 100)

    loss_details = []
    for item in received_items:
        if isinstance(item, FrameLoss):
            assert item.cause == "dropped"
            loss_details.append(item.detail)
            frame_index += item.rows // FRAME_ROWS
        else:
            frame_index += 1
            assert decode_frame_index(item) == frame_index % 255
    assert any("part of a frame" in detail for detail in loss_details)
    assert any(detail.endswith(" frames") for detail in loss_details)


def test_stream_distinguishes_idle_triggered_camera_from_disconnected(fake_camera, open_stream):
    items = open_stream(TRIGGERED_FEATURES)
    assert list(itertools.islice(items, 22)) == [None] * 22
    fake_camera.send_trigger()
    decode_frame_index(read_items(items, 1)[0])
    fake_camera.power_off()
    with pytest.raises(UserError, match="power and cable"):
        read_items(items, 1)
    fake_camera.power_on()  # Closing the connection to an absent camera is slow.


def test_stream_detects_restart_between_connection_checks(fake_camera, open_stream):
    items = open_stream(TRIGGERED_FEATURES)
    next(items)
    fake_camera.power_off()
    fake_camera.power_on()
    with pytest.raises(UserError, match="restarted"):
        read_items(items, 1)


def test_stream_converts_mono16_to_8_bits(open_stream):
    features = FREE_RUNNING_FEATURES | {"PixelFormat": "Mono16"}
    [frame] = read_items(open_stream(features, "Aravis-Fake-GV01", bit_depth=16), 1)
    assert (frame.shape, frame.dtype) == ((FRAME_ROWS, FRAME_WIDTH), np.uint8)
    assert len(np.unique(frame)) > 240


@pytest.mark.parametrize(
    ("features", "expected_message"),
    [
        ({"Hieght": 8}, "no feature 'Hieght': did you mean 'Height'"),
        ({"Width": 99999}, "Width cannot be 99999"),
        ({"Width": 100.5}, "Width cannot be 100.5"),
        ({"Width": True}, "Width must be a number"),
        ({"ExposureTimeAbs": "80 us"}, "ExposureTimeAbs must be a number"),
        ({"SensorWidth": 8}, "SensorWidth is read-only"),
        ({"TriggerMode": "on"}, "Off, On"),
        ({"Width[Left]": 8}, "Width has no selector"),
        ({"TestBoolean": "no"}, "true or false"),
        ({"PixelFormat": "RGB8"}, 'set PixelFormat = "Mono8"'),
    ],
)
def test_stream_rejects_invalid_feature(open_stream, features, expected_message):
    with pytest.raises(UserError, match=expected_message):
        next(open_stream(features))


def test_stream_has_exclusive_control_until_closed(open_stream, streams):
    read_items(open_stream(FREE_RUNNING_FEATURES), 1)
    with pytest.raises(UserError, match="another program controls"):
        next(open_stream(FREE_RUNNING_FEATURES))
    streams[0].close()
    assert read_items(open_stream(FREE_RUNNING_FEATURES), 1)


def test_close_releases_control_while_traceback_is_alive(open_stream, streams):
    with pytest.raises(UserError) as exc_info:
        next(open_stream({"Hieght": 8}))
    streams[0].close()
    assert read_items(open_stream(FREE_RUNNING_FEATURES), 1), exc_info


@pytest.mark.parametrize("camera_id", ["", "Aravis-Fake-GV02"])
def test_stream_opens_only_the_named_camera(open_stream, camera_id):
    with pytest.raises(UserError, match="arv-tool"):
        next(open_stream(FREE_RUNNING_FEATURES, camera_id))


def test_daemon_inspects_frames_and_reapplies_features_after_reconnection(
    fake_camera, tmp_path, start_daemon
):
    config_path = tmp_path / "site.toml"
    # The fake camera sends a gray ramp, which has a dark lane and no texture.
    config_path.write_text(
        f'[[cameras]]\nsource = "aravis:{CAMERA_ADDRESS}"\nmin_focus = 0\nmin_brightness = 0\n'
        "features = { Width = 320, Height = 64 }"
    )
    daemon = start_daemon("run", "--config", config_path)
    wait_until(daemon.is_healthy)
    fake_camera.power_off()
    fake_camera.power_on()
    wait_until(lambda: "is back" in daemon.log)
    _, width = fake_camera.device.get_fake_camera().read_register(Aravis.FAKE_CAMERA_REGISTER_WIDTH)
    assert width == 320
    assert daemon.stop() == 0
    assert float(re.search(r"inspected ([\d.]+) Mpx", daemon.log)[1]) > 0
    assert "camera_lost" in {gap["cause"] for gap in read_stored_gaps(daemon.data_dir)}
