"""Storage of the rolling sample of clean tiles."""

from contextlib import closing

import numpy as np

from edge.store.clean_tiles import CleanTile, CleanTileWriter, read_clean_tiles


def save_tiles(data_dir, product, gray_levels, is_anomaly_checked=True):
    with closing(CleanTileWriter(data_dir)) as writer:
        for gray_level in gray_levels:
            pixels = np.full((4, 4), gray_level, np.uint8)
            tile = CleanTile(pixels, product, 1, "A", "top", (0, 0, 4, 4), is_anomaly_checked)
            writer.submit_tile(tile)


def read_gray_levels(data_dir):
    return {
        product: [tile.pixels[0, 0] for tile in tiles]
        for product, tiles in read_clean_tiles(data_dir).items()
    }


def test_clean_tile_writer_limits_tiles_and_products(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.store.clean_tiles.MAX_TILES_PER_PRODUCT", 3)
    monkeypatch.setattr("edge.store.clean_tiles.MAX_PRODUCTS", 2)
    save_tiles(tmp_path, "../a/b", range(4), is_anomaly_checked=False)
    save_tiles(tmp_path, "../a/b", [4], is_anomaly_checked=False)
    save_tiles(tmp_path, "b", [5], is_anomaly_checked=False)
    save_tiles(tmp_path, "b", [6])
    assert read_gray_levels(tmp_path) == {"../a/b": [2, 3, 4], "b": [6]}
    save_tiles(tmp_path, "c", [7])
    assert len(read_gray_levels(tmp_path)) == 2


def test_read_clean_tiles_skips_truncated_files(tmp_path):
    save_tiles(tmp_path, "a", [1, 2, 3])
    first_path, second_path, _ = sorted(tmp_path.rglob("*.npz"))
    first_path.write_bytes(b"")
    second_path.write_bytes(second_path.read_bytes()[:200])
    assert read_gray_levels(tmp_path) == {"a": [3]}


def test_clean_tile_writer_logs_repeated_failure_once(tmp_path, caplog):
    regular_file = tmp_path / "file"
    regular_file.touch()
    save_tiles(regular_file, "a", [1, 2])
    assert caplog.text.count("cannot save clean tiles") == 1
