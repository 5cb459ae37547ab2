"""Throughput of the peer model that the benchmarks compare with: YOLO11n in INT8 on OpenVINO."""

import subprocess
import time
from pathlib import Path

import numpy as np

from edge.common.errors import UserError
from edge.common.types import GrayImage

_TILE_SIZE_PX = 200
_TILE_MPX = _TILE_SIZE_PX**2 / 1e6
"""The strip area of one inference: a NEU-DET tile, which is scaled to the 256×256 input."""


class PeerNetwork:
    """The peer's network alone, without preprocessing or postprocessing."""

    def __init__(self, model_directory: Path) -> None:
        import openvino as ov

        [network_path] = model_directory.glob("*.xml")
        model = ov.Core().compile_model(network_path, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
        self._request_queue = ov.AsyncInferQueue(model, 2 * model.get_property("NUM_STREAMS"))
        pixels = np.random.default_rng(0).random(tuple(model.input().shape), np.float32)
        for request in self._request_queue:
            request.input_tensors[0].data[:] = pixels
        self.measure_rate_mpx_s(duration_s=1)  # Warm up.

    def measure_rate_mpx_s(self, duration_s: float) -> float:
        start_time = time.perf_counter()
        tile_count = 0
        while time.perf_counter() - start_time < duration_s:
            self._request_queue.start_async()
            tile_count += 1
        self._request_queue.wait_all()
        return tile_count * _TILE_MPX / (time.perf_counter() - start_time)


class UltralyticsPeer:
    """The peer through Ultralytics' `predict`, on non-overlapping tiles of a strip."""

    def __init__(
        self, python_path: Path, model_directory: Path, strip: GrayImage, work_directory: Path
    ) -> None:
        """Save the tiles in `work_directory`, for the Python that has Ultralytics installed."""
        tile_rows, tile_columns = (side // _TILE_SIZE_PX for side in strip.shape)
        cropped = strip[: tile_rows * _TILE_SIZE_PX, : tile_columns * _TILE_SIZE_PX]
        tiles = cropped.reshape(tile_rows, _TILE_SIZE_PX, tile_columns, _TILE_SIZE_PX, 1)
        tiles_path = work_directory / "tiles.npy"
        np.save(tiles_path, tiles.swapaxes(1, 2).repeat(3, axis=-1))
        self._command = [str(python_path.absolute()), "-m", "benchmarks.peer_in_ultralytics"]
        self._command += [str(model_directory.absolute()), str(tiles_path)]

    def measure_rate_mpx_s(self, duration_s: float) -> float:
        result = subprocess.run(
            [*self._command, str(duration_s)],
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise UserError(f"Ultralytics failed: {result.stderr.strip().splitlines()[-1:]}")
        return float(result.stdout.split()[-1]) * _TILE_MPX
