from contextlib import closing

import numpy as np
import pytest

from edge.capture.gstreamer.pipeline import GstreamerStream
from edge.domain.source_spec import SourceSpec
from tests.support.commands import REPOSITORY_ROOT, run_successful_command
from tests.support.images import make_defective_strip, save_video, split_into_frames


@pytest.mark.parametrize(
    ("encoder_options", "uses_hardware"),
    [
        ("libx264 -pix_fmt yuv420p", True),
        ("libx264 -pix_fmt yuvj420p", False),
        ("libx264 -pix_fmt gray", False),
        ("mjpeg", False),
    ],
)
def test_jetson_decoder_is_used_only_when_pixels_are_unchanged(
    tmp_path, encoder_options, uses_hardware
):
    frames = split_into_frames(make_defective_strip(512, 640), 128)
    video_path = save_video(tmp_path / "a.mkv", frames, "-c:v", *encoder_options.split())
    output_path = tmp_path / "frames.npy"
    arguments = "-m", "tests.support.fake_jetson_video", video_path, output_path
    result = run_successful_command("python", *arguments, cwd=REPOSITORY_ROOT)
    assert int(result.stdout) == (4 if uses_hardware else 0)
    assert not result.stderr

    with closing(GstreamerStream(SourceSpec("video", str(video_path)), None)) as software_stream:
        expected_frames = [frame for frame in software_stream.read_frames() if frame is not None]
    assert np.array_equal(np.load(output_path), expected_frames)
