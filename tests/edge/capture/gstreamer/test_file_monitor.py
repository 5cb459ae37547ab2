"""A file gives either all of its frames or a loss that names the cause."""

import numpy as np
import pytest

from edge.capture.gstreamer.bindings import Gst
from edge.common.errors import UserError
from edge.domain.frames import FrameLoss
from tests.edge.capture.test_camera import read_source
from tests.support.images import run_ffmpeg, save_frames, save_video

FRAMES = list(np.random.default_rng(0).normal(128, 20, (30, 64, 96)).astype(np.uint8))
H264 = "-c:v libx264 -preset veryfast -crf 14 -pix_fmt yuv420p -g 15"
AUDIO = "-f lavfi -i sine=d=1.2"


def encode_video(path, options):
    """Encode `FRAMES` into a file, and return its content."""
    return save_video(path, FRAMES, *options.split()).read_bytes()


def read_frame_count_and_losses(source):
    items = read_source(source)
    details = [item.detail for item in items if isinstance(item, FrameLoss)]
    return len(items) - len(details), " ".join(details)


@pytest.mark.parametrize(
    ("filename", "options"),
    [
        ("a.avi", "-c:v mjpeg -q:v 2"),
        ("a.avi", f"{AUDIO} {H264}"),
        ("a.mp4", f"{AUDIO} {H264} -movflags +faststart"),
        ("a.mp4", f"{H264} -movflags frag_keyframe+empty_moov"),
        ("a.mkv", f"{AUDIO} {H264}"),
        ("a.mkv", f"{H264} -live 1"),
        ("a.ts", H264),
        ("a.mpg", "-c:v mpeg2video -q:v 2 -f vob"),
        ("a.mpg", f"{H264} -f vob"),
        ("a.flv", H264),
        ("a.ogv", "-c:v libtheora -q:v 9"),
        ("a.mxf", "-c:v mpeg2video -q:v 2"),
        ("a.h264", H264),
        ("a.mjpeg", "-c:v mjpeg -q:v 2"),
    ],
)
def test_video_has_loss_only_if_truncated_or_damaged(tmp_path, filename, options):
    path = tmp_path / filename
    content = encode_video(path, options)
    assert read_frame_count_and_losses(path) == (len(FRAMES), "")
    for fraction in (0.6, 0.97):
        path.write_bytes(content[: round(fraction * len(content)) | 1])
        assert "truncated" in read_frame_count_and_losses(path)[1]
    kept_bytes = len(content) * 3 // 4
    path.write_bytes(content[:kept_bytes].ljust(len(content), b"\0"))
    assert read_frame_count_and_losses(path)[1]


@pytest.mark.parametrize("filename", ["a.avi", "a.mp4", "a.mkv"])
def test_concatenated_video_reports_unread_second_file(tmp_path, filename):
    path = tmp_path / filename
    path.write_bytes(2 * encode_video(path, H264))
    assert "second file" in read_frame_count_and_losses(path)[1]


@pytest.mark.parametrize("keyframe_options", ["-sc_threshold 0", "-g 1", ""])
def test_video_that_is_cut_by_edit_list_reports_only_real_loss(tmp_path, keyframe_options):
    encode_video(tmp_path / "a.mp4", f"{H264} {keyframe_options}")
    run_ffmpeg("-ss", 0.2, "-i", tmp_path / "a.mp4", "-c", "copy", tmp_path / "cut.mp4")
    frame_count, details = read_frame_count_and_losses(tmp_path / "cut.mp4")
    assert bool(details) == (frame_count < 25)


def test_transport_stream_without_first_keyframe_reports_loss(tmp_path):
    path = tmp_path / "a.ts"
    content = encode_video(path, f"{H264} -sc_threshold 0")
    path.write_bytes(content[len(content) // 5 // 188 * 188 :])
    assert "the first" in read_frame_count_and_losses(path)[1]


def test_program_stream_keeps_its_first_frames(tmp_path):
    encode_video(tmp_path / "a.mp4", f"{H264} -bf 0")
    muxer = Gst.parse_launch(
        f"filesrc location={tmp_path}/a.mp4 ! qtdemux ! h264parse ! mpegpsmux "
        f"! filesink location={tmp_path}/a.mpg"
    )
    muxer.set_state(Gst.State.PLAYING)
    muxer.get_bus().timed_pop_filtered(20 * Gst.SECOND, Gst.MessageType.EOS)
    muxer.set_state(Gst.State.NULL)
    assert np.array_equal(read_source(tmp_path / "a.mpg"), read_source(tmp_path / "a.mp4"))


def test_truncated_jpeg_frame_in_intact_container_becomes_loss(tmp_path):
    save_video(tmp_path / "%d.jpg", FRAMES, "-q:v", 2)
    content = (tmp_path / "9.jpg").read_bytes()
    (tmp_path / "9.jpg").write_bytes(content[: len(content) // 2] + content[-2:])
    run_ffmpeg("-i", tmp_path / "%d.jpg", "-c", "copy", tmp_path / "a.avi")
    frame_count, details = read_frame_count_and_losses(tmp_path / "a.avi")
    assert frame_count == len(FRAMES) - 1
    assert "JPEG data ends" in details


@pytest.mark.parametrize("queue_element", ["", "queue !"])
def test_raw_stream_reports_partial_last_frame(tmp_path, queue_element):
    path, content = tmp_path / "a.raw", np.stack(FRAMES).tobytes()
    parser = "rawvideoparse format=gray8 width=96 height=64"
    source = f"gst:filesrc location={path} ! {queue_element} {parser}"
    path.write_bytes(content)
    assert read_frame_count_and_losses(source) == (30, "")
    path.write_bytes(content[:-144])
    frame_count, details = read_frame_count_and_losses(source)
    assert frame_count == 29
    assert "only 6000 of 6144 bytes" in details


def test_mp4_with_truncated_index_is_rejected(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_bytes(encode_video(path, H264)[:-2000])
    with pytest.raises(UserError, match="check that the file is complete"):
        read_source(path)


def test_missing_numbered_image_becomes_loss_of_its_rows(tmp_path):
    (save_frames(tmp_path, FRAMES[:5]) / "frame3.png").unlink()
    *_, loss, last_frame = read_source(tmp_path)
    assert (loss.cause, loss.rows) == ("unreadable", 64)
    assert "between frame2.png and frame4.png" in loss.detail
    assert np.array_equal(last_frame, FRAMES[4])
