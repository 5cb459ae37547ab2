"""Durable writing of event crops: a power failure never leaves a referenced crop incomplete."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

import cv2

from edge.common.filesystem import sync_to_disk
from edge.common.types import GrayImage
from edge.store.schema import get_crop_path

JPEG_QUALITY = 92
_MAX_INDIVIDUAL_SYNCS = 4
"""For more files, one file system sync is much faster, although it flushes other writes too."""


def write_crops(data_dir: Path, crops: Mapping[int, GrayImage]) -> None:
    """Save crops, given by event id, and return when they are on disk.

    Raises:
        OSError: A crop could not be written. Existing crops are unchanged and new ones are removed.
    """
    # The paths are plain strings, because creating `Path` objects would cost more than encoding.
    final_paths = [f"{data_dir}/{get_crop_path(event_id)}" for event_id in crops]
    directories = {path.rpartition("/")[0] for path in final_paths}
    for directory in map(Path, directories):
        if not directory.exists():
            directory.mkdir(parents=True)
            sync_to_disk(directory.parent)

    # No row refers to an event's first crop yet, so it is written in place. A replacement is
    # written to a temporary file, and renamed when it is complete.
    write_paths = [f"{path}.part" if os.access(path, os.F_OK) else path for path in final_paths]
    syncs_whole_filesystem = len(write_paths) > _MAX_INDIVIDUAL_SYNCS
    try:
        for path, pixels in zip(write_paths, crops.values(), strict=True):
            _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
            with open(path, "wb") as file:  # noqa: PTH123
                file.write(jpeg.data)
        if syncs_whole_filesystem:
            sync_to_disk(write_paths[0], whole_filesystem=True)
        else:
            sync_to_disk(*write_paths)
    except OSError:
        for path in write_paths:
            with contextlib.suppress(OSError):
                Path(path).unlink()
        raise

    for write_path, final_path in zip(write_paths, final_paths, strict=True):
        if write_path != final_path:
            os.replace(write_path, final_path)  # noqa: PTH105
    if write_paths != final_paths or not syncs_whole_filesystem:
        sync_to_disk(*directories)
