"""The logic of the GPU runtimes, without a GPU. `test_real_gpu.py` covers the rest."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array, to_array

from edge.common.errors import UserError
from edge.detection.tiling.bands import BandKind, BandSplitter, split_axis
from edge.inference.bundle import BUILTIN_MODEL_NAMES, TORCH_PROGRAM_FILENAME
from edge.inference.session import InferenceSession
from export.conversion.graph_export import convert_to_fp16
from export.conversion.synthetic_images import render_dense_defect_image
from tests.export.gpu_runtimes.fake_cuda import FakeTorchStream

TINY_MODEL = "strip-net-tiny"
ENGINE_CACHE_PATH = "cache/edge-inspect/engines"
# TensorRT's own code triggers this deprecation warning.
pytestmark = pytest.mark.filterwarnings("ignore:Use del obj")


def assert_concurrent_outputs_match(runtime, reference_runtime, tolerance):
    image = render_dense_defect_image(0)
    windows = [image[8 * index :][:64, : 96 + 32 * (index % 2)] for index in range(24)]
    with ThreadPoolExecutor(runtime.concurrency) as executor:
        results = list(executor.map(runtime.run_inference, windows))
    for window, outputs in zip(windows, results, strict=True):
        for actual, expected in zip(outputs, reference_runtime.run_inference(window), strict=True):
            np.testing.assert_allclose(actual, expected, atol=tolerance)


@pytest.mark.parametrize("model_name", BUILTIN_MODEL_NAMES)
def test_build_engine_accepts_every_gpu_bundle(
    tensorrt_engine, get_bundle_builder, build_bundle, model_name
):
    float_graph = get_bundle_builder(model_name).float_graph
    networks = [
        build_bundle(model_name, "jetson").network,
        convert_to_fp16(float_graph).SerializeToString(),
    ]
    if model_name == TINY_MODEL:
        networks.append(float_graph.SerializeToString())
    for network in networks:
        assert len(tensorrt_engine.build_engine(network)) > 100_000


def test_build_engine_rejects_cpu_bundle(tensorrt_engine, build_bundle):
    with pytest.raises(RuntimeError, match=r"(?i)zero.?point|uint8"):
        tensorrt_engine.build_engine(build_bundle(TINY_MODEL, "x86-cpu").network)


@pytest.mark.parametrize("width", [1, 2048, 2528, 2529, 16_384])
def test_engine_profile_spans_every_window_shape(tensorrt_engine, width):
    splitter = BandSplitter(width)
    bands = list(splitter.push_rows(np.zeros((9000, width), np.uint8)))
    bands.append(splitter.get_remainder_band(BandKind.LAST))
    for band in bands:
        band_height, band_width = band.padded_pixels.shape
        input_shape = np.array([1, 1, band_height, split_axis(band_width)[0].end])
        assert (input_shape >= tensorrt_engine.MIN_INPUT_SHAPE).all()
        assert (input_shape <= tensorrt_engine.MAX_INPUT_SHAPE).all()


def test_tensorrt_isolates_concurrent_windows(fake_gpu, build_bundle):
    session = InferenceSession(build_bundle(TINY_MODEL, "jetson"))
    assert session.runtime_name == "tensorrt"
    assert (session.fallback_reason, session.rejected_runtimes) == (None, [])
    reference_runtime = InferenceSession(session.bundle, ["onnxruntime"]).runtime
    assert_concurrent_outputs_match(session.prepare_runtime((640, 640)), reference_runtime, 0.01)
    assert fake_gpu.build_count == 1


def test_engine_cache_is_keyed_by_network_gpu_and_release(fake_gpu, build_bundle):
    def count_new_builds(precision):
        initial_count = fake_gpu.build_count
        session = InferenceSession(build_bundle(TINY_MODEL, "jetson", precision))
        assert session.runtime_name == "tensorrt"
        return fake_gpu.build_count - initial_count

    assert list(map(count_new_builds, ["int8", "int8", "fp16", "int8"])) == [1, 0, 1, 0]
    fake_gpu.name = "Fake Thor"
    assert list(map(count_new_builds, ["int8", "int8"])) == [1, 0]
    fake_gpu.tensorrt.__version__ = "99"
    assert count_new_builds("int8") == 1


@pytest.mark.parametrize("failure", ["truncated", "rejected"])
def test_engine_cache_rebuilds_unusable_engine(fake_gpu, build_bundle, tmp_path, caplog, failure):
    bundle = build_bundle(TINY_MODEL, "jetson")
    InferenceSession(bundle)
    [engine_path] = (tmp_path / ENGINE_CACHE_PATH).iterdir()
    if failure == "truncated":
        engine_path.write_bytes(engine_path.read_bytes()[:-1])
    fake_gpu.reject_next_engine = failure == "rejected"
    assert {InferenceSession(bundle).runtime_name for _ in range(2)} == {"tensorrt"}
    assert fake_gpu.build_count == 2
    assert "damaged or stale" in caplog.text


def test_engine_cache_evicts_old_engines_and_tolerates_unwritable_directory(
    tensorrt_engine, build_bundle, tmp_path, monkeypatch
):
    bundle, cache_directory = build_bundle(TINY_MODEL, "jetson"), tmp_path / ENGINE_CACHE_PATH
    cache_directory.mkdir(parents=True)
    for index in range(20):
        (cache_directory / f"old-{index}.engine").touch()
    InferenceSession(bundle)
    assert len(list(cache_directory.iterdir())) == tensorrt_engine.MAX_CACHED_ENGINES
    [engine_path] = cache_directory.glob(f"{TINY_MODEL}-*")
    monkeypatch.setenv("XDG_CACHE_HOME", str(engine_path))  # A file, so it cannot hold a cache.
    assert InferenceSession(bundle).runtime_name == "tensorrt"


def test_torch_replaces_missing_tensorrt_and_replays_compiled_shape(fake_torch_gpu, build_bundle):
    session = InferenceSession(build_bundle(TINY_MODEL, "x86-gpu"))
    assert (session.runtime_name, session.fallback_reason) == ("torch", None)
    assert "which is not installed" in session.rejected_runtimes[0]
    session.runtime.compile_for_shape((64, 96))
    initial_count = FakeTorchStream.replay_count
    float_session = InferenceSession(build_bundle(TINY_MODEL, "jetson", "fp32"), ["onnxruntime"])
    assert_concurrent_outputs_match(session.runtime, float_session.runtime, 0.1)
    assert FakeTorchStream.replay_count == initial_count + 12


@pytest.mark.parametrize("model_name", BUILTIN_MODEL_NAMES)
def test_torch_program_passes_probe(fake_torch_gpu, build_bundle, model_name):
    session = InferenceSession(build_bundle(model_name, "x86-gpu"), ["torch"])
    assert session.runtime_name == "torch"


def test_validate_bundle_rejects_program_of_another_network(get_bundle_builder, build_bundle):
    other_program = build_bundle("strip-net", "x86-gpu").extra_files[TORCH_PROGRAM_FILENAME]
    bundle = build_bundle(TINY_MODEL, "x86-gpu").replace_file(TORCH_PROGRAM_FILENAME, other_program)
    with pytest.raises(UserError, match="torch program fails the probe"):
        get_bundle_builder(TINY_MODEL).validate_bundle(bundle)


def test_session_never_uses_openvino_for_signed_int8(build_bundle):
    with pytest.raises(UserError, match=r"openvino computes .* INT8 wrongly\. Set the runtime"):
        InferenceSession(build_bundle(TINY_MODEL, "jetson"), ["openvino"])


def test_probe_of_gpu_bundle_detects_one_wrong_scale(fake_gpu, build_bundle):
    bundle = build_bundle(TINY_MODEL, "jetson")
    onnx_model = onnx.load_from_string(bundle.network)
    initializers = onnx_model.graph.initializer
    scale = next(tensor for tensor in initializers if tensor.name.endswith(".weight.step"))
    scale.CopyFrom(from_array(to_array(scale) * np.float16(0.5), scale.name))
    with pytest.raises(UserError, match=r"tensorrt fails the probe.*onnxruntime fails the probe"):
        InferenceSession(bundle.replace_file("model.onnx", onnx_model.SerializeToString()))


@pytest.mark.parametrize(
    ("hardware_target", "bundle_target", "precision", "expected_runtime", "expected_reason"),
    [
        ("x86-cpu", "x86-cpu", "int8", "openvino", None),
        ("x86-cpu", "jetson", "int8", "onnxruntime", "for jetson, and this machine has no"),
        ("x86-cpu", "jetson", "fp16", "openvino", "run edge-export --target x86-cpu"),
        ("jetson", "x86-cpu", "int8", "openvino", "run edge-export --target jetson"),
        ("jetson", "jetson", "int8", "onnxruntime", "needs the Python package tensorrt"),
    ],
)
def test_fallback_reason_explains_use_of_cpu(
    build_bundle,
    monkeypatch,
    hardware_target,
    bundle_target,
    precision,
    expected_runtime,
    expected_reason,
):
    monkeypatch.setattr("edge.inference.session.detect_hardware_target", lambda: hardware_target)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.delitem(sys.modules, "edge.inference.runtimes.tensorrt", raising=False)
    session = InferenceSession(build_bundle(TINY_MODEL, bundle_target, precision))
    assert session.runtime_name == expected_runtime
    if expected_reason is None:
        assert session.fallback_reason is None
    else:
        assert expected_reason in session.fallback_reason
