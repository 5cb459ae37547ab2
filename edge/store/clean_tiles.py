"""A rolling sample of defect-free image tiles for each product, stored without compression loss."""

import contextlib
import hashlib
import json
import logging
import queue
import shutil
import threading
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.common.filesystem import replace_file_atomically
from edge.common.geometry import BoundingBox
from edge.common.types import GrayImage

logger = logging.getLogger(__name__)

MAX_TILES_PER_PRODUCT = 192
MAX_PRODUCTS = 32
_MIN_FREE_BYTES = 64 << 20
"""No tile is saved with less free space than this, which is left for events."""
_DIRECTORY_NAME = "samples"
_MAX_QUEUED_TILES = 64


class CleanTile(NamedTuple):
    """A region of strip in which the model found no defect.

    Attributes:
        box_px: The region, in camera columns and coil rows.
        is_anomaly_checked: Whether the model also looked for unknown defects.
        pixel_size_mm: The size of its pixels, across and along, if both are known.
    """

    pixels: GrayImage
    product: str
    coil_id: int
    coil_name: str
    camera: str
    box_px: BoundingBox
    is_anomaly_checked: bool
    pixel_size_mm: tuple[float, float] | None = None


class CleanTileWriter:
    """Saves tiles on its own thread, and drops them if the disk is too slow or too full."""

    def __init__(self, data_dir: Path) -> None:
        self._directory = data_dir / _DIRECTORY_NAME
        self._queue: queue.Queue[CleanTile | None] = queue.Queue(_MAX_QUEUED_TILES)
        self._thread = threading.Thread(
            target=self._run_loop, name="clean-tile-writer", daemon=True
        )
        self._thread.start()

    def submit_tile(self, tile: CleanTile) -> None:
        """Queue a tile without waiting."""
        with contextlib.suppress(queue.Full):
            self._queue.put_nowait(tile)

    def close(self) -> None:
        """Save the queued tiles and stop the thread."""
        self._queue.put(None)
        self._thread.join()

    def _run_loop(self) -> None:
        is_failing = False
        while tile := self._queue.get():
            try:
                self._save_tile(tile)
            except OSError as error:
                if not is_failing:
                    logger.warning(
                        "cannot save clean tiles in %s (%s)", self._directory, error.strerror
                    )
                is_failing = True
            else:
                is_failing = False

    def _save_tile(self, tile: CleanTile) -> None:
        if shutil.disk_usage(self._directory.parent).free < _MIN_FREE_BYTES:
            return
        # A product name is arbitrary text from the plant, so it is not safe as a directory name.
        product_directory = self._directory / hashlib.sha256(tile.product.encode()).hexdigest()[:12]
        if not product_directory.exists():
            product_directory.mkdir(parents=True)
            self._delete_oldest_products(new_directory=product_directory)
        existing_paths = _list_tile_paths(product_directory)
        tile_number = int(existing_paths[-1].stem) + 1 if existing_paths else 1
        _write_tile(product_directory / f"{tile_number:010}.npz", tile)
        for path in existing_paths[: 1 - MAX_TILES_PER_PRODUCT]:
            path.unlink()

    def _delete_oldest_products(self, new_directory: Path) -> None:
        other_directories = [path for path in self._directory.iterdir() if path != new_directory]
        other_directories.sort(key=lambda path: path.stat().st_mtime)
        for directory in other_directories[: 1 - MAX_PRODUCTS]:
            shutil.rmtree(directory)


def read_clean_tiles(data_dir: Path) -> dict[str, list[CleanTile]]:
    """Return the tiles of each product, oldest first.

    If any of a product's tiles were checked for anomalies, only those are returned, because the
    others are less certain to be defect-free.
    """
    tiles_by_product = {}
    for directory in sorted((data_dir / _DIRECTORY_NAME).glob("*")):
        tiles = [tile for path in _list_tile_paths(directory) if (tile := _read_tile(path))]
        if tiles:
            checked_tiles = [tile for tile in tiles if tile.is_anomaly_checked]
            tiles_by_product[tiles[0].product] = checked_tiles or tiles
    return tiles_by_product


def delete_oldest_clean_tiles(data_dir: Path, max_count: int) -> int:
    """Delete up to `max_count` tiles, the oldest of any product first, and return their number."""
    directories = (data_dir / _DIRECTORY_NAME).glob("*")
    paths = [path for directory in directories for path in _list_tile_paths(directory)]
    oldest_paths = sorted(paths, key=lambda path: path.stat().st_mtime_ns)[:max_count]
    for path in oldest_paths:
        path.unlink(missing_ok=True)
    return len(oldest_paths)


def _list_tile_paths(directory: Path) -> list[Path]:
    return sorted(directory.glob("[0-9]" * 10 + ".npz"))


def _write_tile(path: Path, tile: CleanTile) -> None:
    # The order of this list is the stored format.
    metadata = [
        tile.product,
        tile.coil_id,
        tile.coil_name,
        tile.camera,
        tile.box_px,
        tile.is_anomaly_checked,
    ]
    # There is no sync: a tile that a power failure truncates fails its checksum and is skipped.
    with (
        replace_file_atomically(path, sync=False) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        about = json.dumps(metadata).encode()
        np.savez(file, pixels=tile.pixels, about=about, pixel_size_mm=tile.pixel_size_mm or ())


def _read_tile(path: Path) -> CleanTile | None:
    """Read a tile, or return None if its file has been deleted or is corrupt."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            metadata = json.loads(arrays["about"].item())
            product, coil_id, coil_name, camera, box_px, is_anomaly_checked = metadata
            size_mm = arrays["pixel_size_mm"].tolist() if "pixel_size_mm" in arrays else []
            return CleanTile(
                pixels=arrays["pixels"],
                product=product,
                coil_id=coil_id,
                coil_name=coil_name,
                camera=camera,
                box_px=tuple(box_px),
                is_anomaly_checked=is_anomaly_checked,
                pixel_size_mm=tuple(size_mm) or None,
            )
    except (FileNotFoundError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return None
