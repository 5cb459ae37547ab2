import contextlib

import numpy as np
import pytest

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.frame_sources import open_image_source
from edge.capture.recording import INDEX_FILENAME, LossEntry, RecordingHeader
from edge.capture.recording_writer import RecordingWriter
from edge.cli.options import load_cli_config
from edge.common.errors import UserError
from edge.config import CameraConfig
from edge.domain.frames import FrameLoss

FRAME = np.random.default_rng(0).integers(0, 256, (16, 33), np.uint8)
LOSS = FrameLoss("dropped", "too slow", 48)


@pytest.fixture
def recording_directory(tmp_path):
    directory = tmp_path / "recording"
    directory.mkdir()
    header = RecordingHeader.from_camera_config(CameraConfig(mm_per_px=0.5), "line", 0.25, None)
    with contextlib.closing(RecordingWriter(directory, header, reserve_bytes=0)) as writer:
        for item in (FRAME, LossEntry(lost=LOSS), FRAME, FRAME):
            writer.write_item(item)
    return directory


def read_recording(directory):
    return list(open_image_source(directory, BitDepthConverter(None)).items)


def test_replay_preserves_pixels_and_losses_after_power_failure(recording_directory):
    (recording_directory / "00000002.png").write_bytes(b"")
    index_path = recording_directory / INDEX_FILENAME
    index_path.write_text(index_path.read_text()[:-9])
    first_frame, recorded_loss, empty_file_loss = read_recording(recording_directory)
    assert np.array_equal(first_frame, FRAME)
    assert recorded_loss == LOSS
    assert (empty_file_loss.cause, empty_file_loss.rows) == ("unreadable", 16)


def test_replay_rejects_frame_path_outside_recording(recording_directory):
    index_path = recording_directory / INDEX_FILENAME
    index_path.write_text(index_path.read_text().replace("00000001", "../1"))
    with pytest.raises(UserError, match="line 2, is damaged"):
        read_recording(recording_directory)


def test_replay_is_not_rotated_or_resampled_again(recording_directory, tmp_path):
    config_path = tmp_path / "site.toml"
    config_path.write_text("[[cameras]]\nrotate_deg = 90\nrows_per_s = 100\nmm_per_px = 0.5\n")
    [camera] = load_cli_config(config_path, str(recording_directory)).cameras
    assert (camera.rotate_deg, camera.rows_per_s, camera.row_pitch_mm) == (0, None, 0.25)
