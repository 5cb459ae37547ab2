"""Writes a recording in the format that `edge.capture.recording` defines and reads."""

import shutil
from pathlib import Path

import cv2

from edge.capture.recording import INDEX_FILENAME, CoilEntry, FrameEntry, LossEntry, RecordingHeader
from edge.common.types import GrayImage

# Steel texture barely compresses, and compression would use CPU time that inspection needs.
_UNCOMPRESSED_PNG = [cv2.IMWRITE_PNG_COMPRESSION, 0]
_FREE_SPACE_MARGIN_BYTES = 256 << 20

RecordingItem = GrayImage | LossEntry | CoilEntry


class RecordingWriter:
    """Appends items to a new recording. Each frame file is written before its index entry.

    Args:
        directory: An existing, empty directory.
        header: The first line of the index.
        reserve_bytes: The free space below which a daemon on the same disk deletes crops.

    Attributes:
        loss_count: The number of losses after the first frame.
    """

    def __init__(self, directory: Path, header: RecordingHeader, reserve_bytes: int) -> None:
        self._directory = directory
        self._min_free_bytes = reserve_bytes + _FREE_SPACE_MARGIN_BYTES
        self._index_file = (directory / INDEX_FILENAME).open("w", buffering=1, encoding="utf-8")
        self._append_to_index(header)
        self.frame_count = 0
        self.pixel_count = 0
        self.loss_count = 0

    @property
    def has_free_space(self) -> bool:
        """Whether recording can continue without using the reserved disk space."""
        return shutil.disk_usage(self._directory).free > self._min_free_bytes

    def write_item(self, item: RecordingItem) -> None:
        if isinstance(item, LossEntry | CoilEntry):
            if isinstance(item, LossEntry) and self.frame_count > 0:
                self.loss_count += 1
            self._append_to_index(item)
        else:
            self._write_frame(item)

    def close(self) -> None:
        self._index_file.close()

    def _write_frame(self, image: GrayImage) -> None:
        filename = f"{self.frame_count + 1:08}.png"
        entry = FrameEntry(frame=filename, rows=len(image))
        _, png = cv2.imencode(".png", image, _UNCOMPRESSED_PNG)
        (self._directory / filename).write_bytes(png.data)
        self._append_to_index(entry)
        self.frame_count += 1
        self.pixel_count += image.size

    def _append_to_index(self, entry: RecordingHeader | FrameEntry | LossEntry | CoilEntry) -> None:
        self._index_file.write(entry.model_dump_json() + "\n")
