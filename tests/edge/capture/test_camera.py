import threading
from contextlib import closing

import numpy as np
import pytest

from edge.capture.camera import Camera
from edge.capture.simulator import Simulator
from edge.common.errors import UserError
from edge.config import CameraConfig
from edge.domain.frames import FrameLoss
from tests.support.commands import run_command
from tests.support.images import (
    make_defective_strip,
    run_ffmpeg,
    save_frames,
    save_video,
    split_into_frames,
)

ODD_WIDTH_FRAMES = split_into_frames(
    np.random.default_rng(0).integers(0, 256, (150, 1001), np.uint8), 50
)
STEEL_FRAMES = split_into_frames(make_defective_strip(960, 640), 320)


def read_source(source, bit_depth=None):
    """Return all frames and losses of a source."""
    config = CameraConfig(source=str(source), bit_depth=bit_depth)
    with closing(Camera(config, threading.Event())) as camera:
        return [item.content for item in camera.read_items() if item.content is not None]


def count_lost_rows(items):
    return sum(item.rows for item in items if isinstance(item, FrameLoss))


def count_received_rows(items):
    return sum(len(item) for item in items if not isinstance(item, FrameLoss))


def encode_mp4_track_matrix(top_row, bottom_row):
    """Encode a 2×2 rotation as the fixed-point 3×3 matrix of an MP4 track header."""
    matrix = np.array([*top_row, 0, *bottom_row, 0, 0, 0, 1 << 14]) << 16
    return matrix.astype(">i4").tobytes()


def test_image_directory_preserves_odd_width_pixels(tmp_path):
    assert np.array_equal(read_source(save_frames(tmp_path, ODD_WIDTH_FRAMES)), ODD_WIDTH_FRAMES)


@pytest.mark.parametrize(
    ("filename", "encoder_options"),
    [
        ("a b'#%.mkv", ()),
        ("rgb.avi", ("-c:v", "ffv1", "-pix_fmt", "bgr0")),
        ("png.mov", ("-c:v", "png")),
    ],
)
def test_lossless_video_preserves_odd_width_pixels(tmp_path, filename, encoder_options):
    video_path = save_video(tmp_path / filename, ODD_WIDTH_FRAMES, *encoder_options)
    assert np.array_equal(read_source(video_path), ODD_WIDTH_FRAMES)


def test_pipeline_with_custom_stride_preserves_pixels(tmp_path):
    np.pad(ODD_WIDTH_FRAMES, [(0, 0), (0, 0), (0, 23)]).tofile(tmp_path / "raw")
    parser = "rawvideoparse format=gray8 width=1001 height=50 plane-strides=<1024> frame-size=51200"
    frames = read_source(f"gst:filesrc location={tmp_path}/raw ! {parser}")
    assert np.array_equal(frames, ODD_WIDTH_FRAMES)


@pytest.mark.parametrize(("bit_depth", "declared_bit_depth"), [(10, 10), (12, 12), (16, None)])
def test_16_bit_video_is_converted_to_8_bits(tmp_path, bit_depth, declared_bit_depth):
    frames = [frame.astype(np.uint16) << (bit_depth - 8) for frame in ODD_WIDTH_FRAMES]
    video_path = save_video(tmp_path / "a.mkv", frames)
    assert np.array_equal(read_source(video_path, declared_bit_depth), ODD_WIDTH_FRAMES)


def test_video_with_ambiguous_bit_depth_is_rejected(tmp_path):
    frames = [frame.astype(np.uint16) << 4 for frame in ODD_WIDTH_FRAMES]
    with pytest.raises(UserError, match="--bit-depth"):
        read_source(save_video(tmp_path / "a.mkv", frames))


@pytest.mark.parametrize(
    "pixel_format", ["yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuv420p10le", "gray"]
)
def test_color_video_preserves_gray_levels(tmp_path, pixel_format):
    dark_frames = [frame // 4 for frame in STEEL_FRAMES]
    for frames in (STEEL_FRAMES, dark_frames):
        video_path = save_video(tmp_path / "a.mp4", frames, "-qp", 0, "-pix_fmt", pixel_format)
        assert np.abs(np.array(read_source(video_path), int) - frames).max() <= 2


@pytest.mark.parametrize("pixel_format", ["YUY2", "NV12", "BGRx", "GRAY16_BE"])
def test_raw_webcam_format_is_converted_to_full_range(pixel_format):
    source = "videotestsrc num-buffers=1 pattern=checkers-8 ! video/x-raw,format=GRAY8"
    [expected_frame] = read_source(f"gst:{source}")
    [frame] = read_source(
        f"gst:{source} ! videoconvert ! video/x-raw,format=RGB "
        f"! videoconvert ! video/x-raw,format={pixel_format}",
        bit_depth=16,
    )
    assert np.abs(frame.astype(int) - expected_frame).max() <= 2


def test_phone_video_is_rotated_and_its_audio_ignored(tmp_path, caplog):
    silent_path = save_video(tmp_path / "silent.mp4", STEEL_FRAMES, "-qp", 0, "-pix_fmt", "yuv420p")
    audio_path, phone_path = tmp_path / "audio.mp4", tmp_path / "phone.mp4"
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=0.55", "-i", silent_path, "-c:v", "copy", audio_path)
    identity_matrix = encode_mp4_track_matrix((1, 0), (0, 1))
    portrait_matrix = encode_mp4_track_matrix((0, 1), (-1, 0))
    track_size = np.array([640 << 16, 320 << 16], ">i4").tobytes()
    phone_path.write_bytes(
        audio_path.read_bytes().replace(identity_matrix + track_size, portrait_matrix + track_size)
    )
    frames = np.array(read_source(phone_path), int)
    assert np.abs(frames - np.rot90(STEEL_FRAMES, -1, (1, 2))).max() <= 2
    assert not caplog.text


def test_simulator_source_delivers_rendered_rows():
    assert np.array_equal(np.vstack(read_source("sim:rows=700,seed=3")), Simulator(3).rows(0, 700))


def test_unreadable_image_becomes_loss_in_sequence(tmp_path):
    save_frames(tmp_path, ODD_WIDTH_FRAMES)
    (tmp_path / "frame1.png").write_text("not an image")
    (tmp_path / "frame3.png").touch()
    first_frame, first_loss, last_frame, last_loss = read_source(tmp_path)
    assert np.array_equal([first_frame, last_frame], ODD_WIDTH_FRAMES[::2])
    assert "frame1.png" in first_loss.detail
    assert "frame3.png" in last_loss.detail


def test_truncated_video_ends_with_loss(tmp_path):
    video_path = save_video(tmp_path / "a.mkv", ODD_WIDTH_FRAMES * 20)
    video_path.write_bytes(video_path.read_bytes()[: video_path.stat().st_size // 2])
    *frames, loss = read_source(video_path)
    assert 20 < len(frames) <= 30
    assert "truncated" in loss.detail


def test_damaged_video_reports_missing_rows(tmp_path):
    video_path = save_video(tmp_path / "a.mkv", ODD_WIDTH_FRAMES * 20, "-c:v", "ffv1", "-g", 1)
    content = bytearray(video_path.read_bytes())
    damage_start, damage_end = len(content) // 3, len(content) // 2
    content[damage_start:damage_end] = bytes(damage_end - damage_start)
    video_path.write_bytes(content)
    items = read_source(video_path)
    assert count_lost_rows(items) >= 9 * 50
    assert count_lost_rows(items) + count_received_rows(items) == 60 * 50


def test_variable_rate_video_reports_no_loss(tmp_path):
    frames = ODD_WIDTH_FRAMES * 6
    retiming = "-vf", "settb=1/1000,setpts=(N*0.05+N*N*0.007)/TB", "-vsync", "passthrough"
    video_path = save_video(tmp_path / "a.mkv", frames, *retiming, "-c:v", "ffv1")
    assert np.array_equal(read_source(video_path), frames)


def test_image_exceeding_declared_bit_depth_becomes_single_loss(tmp_path):
    frames = [
        frame.astype(np.uint16) << shift
        for frame, shift in zip(ODD_WIDTH_FRAMES, (4, 8, 4), strict=True)
    ]
    first_frame, loss, last_frame = read_source(save_frames(tmp_path, frames), bit_depth=12)
    assert np.array_equal([first_frame, last_frame], ODD_WIDTH_FRAMES[::2])
    assert "does not fit" in loss.detail


def test_live_source_reports_dropped_rows():
    source = "videotestsrc is-live=true num-buffers=60 ! video/x-raw,height=40,framerate=200/1"
    items = read_source(f"gst:{source} ! identity drop-probability=0.3")
    assert count_lost_rows(items) > 0
    # Losses before the first frame and after the last frame cannot be detected.
    assert 45 * 40 <= count_lost_rows(items) + count_received_rows(items) <= 60 * 40


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("gst:videotestsrc ! video/x-raw,width=20000,height=8", "exceeds the limit"),
        ("gst:nosuchsrc", 'no element "nosuchsrc"'),
        ("gst:videotestsrc ! fakesink", "no sink"),
        ("gst:filesrc location=/nowhere ! decodebin", "cannot read"),
        ("gst:videotestsrc num-buffers=0", "before its first frame"),
        ("/dev/null", "check that it is a camera"),
        ("sim:speed=3", "its options are"),
        ("http://127.0.0.1/video", "not a supported source type"),
        (__file__, "cannot read|no video"),
    ],
)
def test_invalid_source_is_rejected_with_reason(source, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_source(source)


def test_audio_only_file_is_rejected(tmp_path):
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "audio.mp4")
    with pytest.raises(UserError, match="has no video"):
        read_source(tmp_path / "audio.mp4")


def test_gray12_video_is_read_or_rejected_without_crash(tmp_path):
    video_path = save_video(
        tmp_path / "a.mkv", STEEL_FRAMES, "-c:v", "ffv1", "-pix_fmt", "gray12le"
    )
    options = "--source", video_path, "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0"
    result = run_command("edge-inspect", "run", *options, timeout=60)
    assert result.returncode == 0 or (result.returncode == 1 and "gray16le" in result.stderr)


def test_oversized_video_is_rejected(tmp_path):
    with pytest.raises(UserError, match="exceeds the limit"):
        read_source(save_video(tmp_path / "a.mkv", [np.zeros((16, 16_400), np.uint8)]))
