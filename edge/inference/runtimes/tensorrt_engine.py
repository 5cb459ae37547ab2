"""Building and caching of TensorRT engines.

An engine works only on the GPU model and the TensorRT release that built it, so it is built on the
appliance instead of being shipped in the bundle.
"""

import hashlib
import logging
import uuid
from pathlib import Path
from typing import Any

import tensorrt as trt
from platformdirs import user_cache_path

from edge.common.filesystem import write_file_atomically
from edge.inference.bundle import NETWORK_FILENAME, Bundle
from edge.inference.input_spec import BAND_ROWS, GRID_PX, MAX_WINDOW_WIDTH_PX
from edge.inference.yolo_head import INPUT_NAME, OUTPUT_NAMES

log = logging.getLogger(__name__)

MIN_INPUT_SHAPE = (1, 1, GRID_PX, GRID_PX)
MAX_INPUT_SHAPE = (1, 1, BAND_ROWS, MAX_WINDOW_WIDTH_PX)
"""One engine accepts every window, because a build during inspection would trip the watchdog."""
MAX_CACHED_ENGINES = 8
_CHECKSUM_BYTES = 32


class _TensorRtLogger(trt.ILogger):  # type: ignore[misc]
    """Keeps TensorRT's last error message, because its calls return only that they failed."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.last_error = ""

    def log(self, severity: Any, message: str) -> None:
        log.debug("TensorRT: %s", message)
        if severity in (trt.ILogger.INTERNAL_ERROR, trt.ILogger.ERROR):
            self.last_error = message


tensorrt_logger = _TensorRtLogger()


def build_engine(network: bytes) -> bytes:
    """Build a serialized engine from an ONNX model. Raises RuntimeError if TensorRT rejects it."""
    builder = trt.Builder(tensorrt_logger)
    graph = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(graph, tensorrt_logger)
    if not parser.parse(network):
        if parser.num_errors:
            raise RuntimeError(parser.get_error(0).desc())
        raise RuntimeError("the network is not an ONNX model")
    for output in [graph.get_output(index) for index in range(graph.num_outputs)]:
        if output.name not in OUTPUT_NAMES:
            graph.unmark_output(output)
    profile, config = builder.create_optimization_profile(), builder.create_builder_config()
    profile.set_shape(INPUT_NAME, MIN_INPUT_SHAPE, MAX_INPUT_SHAPE, MAX_INPUT_SHAPE)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(graph, config)
    if plan is None:
        raise RuntimeError(tensorrt_logger.last_error)
    return bytes(plan)


def load_or_build_engine(runtime: Any, bundle: Bundle, gpu_name: str) -> Any:
    """Return the cached engine, or build and cache it if it is missing, corrupt or rejected.

    Args:
        runtime: The `tensorrt.Runtime` that deserializes the engine.
        bundle: The bundle whose network is needed.
        gpu_name: The GPU's model and compute capability, which are part of the cache key.
    """
    model_name = bundle.manifest.name
    network_checksum = bundle.manifest.sha256[NETWORK_FILENAME]
    cache_key = repr((network_checksum, MAX_INPUT_SHAPE, gpu_name, trt.__version__))
    cache_directory = user_cache_path("edge-inspect") / "engines"
    key_digest = hashlib.sha256(cache_key.encode()).hexdigest()[:16]
    path = cache_directory / f"{model_name}-{key_digest}.engine"
    try:
        if (plan := _read_cached_plan(path)) and (engine := runtime.deserialize_cuda_engine(plan)):
            return engine
        log.warning("the cached engine %s is damaged or stale, and will be rebuilt", path)
    except OSError:
        pass
    log.info("building the engine of %s for %s; this takes minutes, once", model_name, gpu_name)
    plan = build_engine(bundle.network)
    if (engine := runtime.deserialize_cuda_engine(plan)) is None:
        raise RuntimeError(tensorrt_logger.last_error)
    try:
        _write_cached_plan(path, plan)
        _evict_old_engines(path)
    except OSError as error:
        log.warning(
            "cannot cache the engine in %s (%s), so every start will build it",
            cache_directory,
            error,
        )
    return engine


def _read_cached_plan(path: Path) -> bytes | None:
    """Return None if the checksum is wrong, because TensorRT does not validate its input."""
    content = path.read_bytes()
    checksum, plan = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return plan if hashlib.sha256(plan).digest() == checksum else None


def _write_cached_plan(path: Path, plan: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is unique, because another process may be building the same engine.
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.part")
    content = hashlib.sha256(plan).digest() + plan
    write_file_atomically(path, content, temporary_path=temporary_path)


def _evict_old_engines(current_path: Path) -> None:
    other_paths = set(current_path.parent.glob("*.engine")) - {current_path}
    newest_first = sorted(other_paths, key=lambda path: path.stat().st_mtime, reverse=True)
    for path in newest_first[MAX_CACHED_ENGINES - 1 :]:
        path.unlink(missing_ok=True)
