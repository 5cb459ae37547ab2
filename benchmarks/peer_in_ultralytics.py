"""Times the peer model from pixels in memory to boxes, and prints its rate in tiles per second.

`benchmarks.peer` runs this in a separate environment that has Ultralytics:

    python -m benchmarks.peer_in_ultralytics MODEL_DIRECTORY TILES_FILE DURATION_S
"""

import os
import sys
import tempfile
import time

import numpy as np

import edge  # noqa: F401  (disables OpenVINO's telemetry)

with tempfile.TemporaryDirectory() as config_directory:
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=config_directory,
    )
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    model_directory, tiles_path, duration_argument = sys.argv[1:]
    model = YOLO(model_directory, task="detect")
    tile_grid = np.load(tiles_path)

    def measure_tiles_per_s(duration_s: float) -> float:
        """Predict one row of the tile grid per batch."""
        start_time = time.perf_counter()
        tile_count = 0
        while time.perf_counter() - start_time < duration_s:
            batch = tile_grid[tile_count // tile_grid.shape[1] % len(tile_grid)]
            tile_count += len(model.predict(list(batch), imgsz=256))
        return tile_count / (time.perf_counter() - start_time)

    measure_tiles_per_s(duration_s=1)  # Warm up.
    print(measure_tiles_per_s(float(duration_argument)))
