"""Composition of benchmark strips from images of real steel, and their replay through GStreamer.

Every pixel of a strip is steel: it has no background.
"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from edge.capture.images import list_images, read_image
from edge.common.types import GrayImage

SHEET_ROWS = 1024
"""A strip is composed one sheet of this many rows at a time."""
SHEET_COUNT = 48
"""The length of a strip that is at most 2048 px wide."""
_DEFECT_TILES_PER_MPX = 1.5
_MAX_STRIP_PIXELS = SHEET_COUNT * SHEET_ROWS * 2048
_MIN_STEEL_GRAY_LEVEL = 45

CleanDirectoryOption = Annotated[Path, typer.Option(help="A directory of images of clean steel.")]
DefectDirectoryOption = Annotated[Path, typer.Option(help="A directory of small defect images.")]


class StripKind(str, Enum):
    """The base surface onto which defect tiles are pasted."""

    MIRRORED = "mirrored"
    """One clean tile per sheet, mirrored to fill it."""
    MOSAIC = "mosaic"
    """Different clean tiles, side by side."""
    FRAMES = "frames"
    """Stacked camera frames, each cropped to its steel and mirrored to the strip's width."""
    CROWDED = "crowded"
    """A mosaic of the defect tiles themselves."""


def make_strip(
    clean_directory: Path,
    defect_directory: Path | None,
    width_px: int,
    kind: StripKind = StripKind.MIRRORED,
) -> GrayImage:
    """Compose a strip, deterministically.

    A wider strip is shorter, so that it fits in memory. The length is a multiple of 4096 rows.
    """
    rng = np.random.default_rng(0)
    defect_tiles = []
    base_directory = clean_directory
    if defect_directory:
        defect_tiles = [read_image(path) for path in list_images(defect_directory)]
        if kind is StripKind.CROWDED:
            base_directory = defect_directory
    base_images = _load_steel_images(base_directory, crop_background=kind is StripKind.FRAMES)
    sheet_count = min(SHEET_COUNT, 4 * max(1, _MAX_STRIP_PIXELS // (4 * SHEET_ROWS * width_px)))
    sheets = np.empty((sheet_count, SHEET_ROWS, width_px), np.uint8)
    strip = sheets.reshape(-1, width_px)

    def sample_image(images: list[GrayImage]) -> GrayImage:
        return images[rng.integers(len(images))][:SHEET_ROWS, :width_px]

    if kind is not StripKind.MIRRORED:
        top_row = 0
        while top_row < len(strip):
            first_image = sample_image(base_images)
            band = strip[top_row : top_row + len(first_image)]
            tile_width_px = width_px if kind is StripKind.FRAMES else first_image.shape[1]
            for left in range(0, width_px, tile_width_px):
                image = sample_image(base_images) if left else first_image
                _fill_by_mirroring(band[:, left : left + tile_width_px], image)
            top_row += len(band)
    tiles_per_sheet = round(_DEFECT_TILES_PER_MPX * sheets[0].size / 1e6) if defect_tiles else 0
    for sheet in sheets:
        if kind is StripKind.MIRRORED:
            _fill_by_mirroring(sheet, sample_image(base_images))
        for _ in range(tiles_per_sheet):
            tile = sample_image(defect_tiles)
            y, x = rng.integers(np.subtract(sheet.shape, tile.shape) + 1)
            sheet[y : y + len(tile), x : x + tile.shape[1]] = tile
    return strip


def write_replay_frames(directory: Path, strip: GrayImage, frame_rows: int) -> str:
    """Write a strip as raw GRAY8 frames.

    Returns:
        A source template that replays the frames in a loop. Format it with `count`, the number of
        frames to play, or -1 for no limit.
    """
    width_px = strip.shape[1]
    for index in range(len(strip) // frame_rows):
        frame = strip[index * frame_rows : (index + 1) * frame_rows]
        # GStreamer aligns each GRAY8 row to 4 bytes.
        np.pad(frame, [(0, 0), (0, -width_px % 4)]).tofile(directory / f"{index}.raw")
    return (
        f'gst:multifilesrc location="{directory}/%d.raw" loop=true num-buffers={{count}} '
        f"! video/x-raw,format=GRAY8,width={width_px},height={frame_rows},framerate=0/1"
    )


def make_live_source(replay_source: str, frames_per_s: int) -> str:
    """Turn a replay into a live source, which runs at a fixed rate and never waits."""
    timed_source = replay_source.replace("framerate=0/1", f"framerate={frames_per_s}/1")
    return f"{timed_source} ! rawvideoparse use-sink-caps=true ! identity sync=true"


def _load_steel_images(directory: Path, *, crop_background: bool) -> list[GrayImage]:
    """Load the images in a directory or its subdirectories.

    An image that shows background is cropped to its steel if `crop_background`, or else skipped.
    """
    subdirectories = sorted(path for path in directory.glob("*") if path.is_dir()) or [directory]
    steel_images = []
    for subdirectory in subdirectories:
        for path in list_images(subdirectory):
            image = read_image(path)
            steel_columns = np.flatnonzero(image.mean(axis=0) > _MIN_STEEL_GRAY_LEVEL)
            if len(steel_columns) >= (1 if crop_background else image.shape[1]):
                steel_images.append(image[:, steel_columns[0] : steel_columns[-1] + 1])
    return steel_images


def _fill_by_mirroring(destination: GrayImage, image: GrayImage) -> None:
    row_count, column_count = destination.shape
    cropped = image[:row_count, :column_count]
    padding = (0, row_count - cropped.shape[0]), (0, column_count - cropped.shape[1])
    destination[:] = np.pad(cropped, padding, "symmetric")
