"""Tests that need an NVIDIA GPU. They need neither GStreamer nor OpenVINO."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from edge.detection.detector import Detector
from edge.inference.bundle import BUILTIN_MODEL_NAMES
from edge.inference.hardware import detect_hardware_target
from edge.inference.input_spec import BAND_ROWS
from edge.inference.session import InferenceSession
from export.conversion.accuracy_check import MIN_AGREEMENT, match_detections
from export.conversion.synthetic_images import render_dense_defect_image

pytestmark = [
    pytest.mark.skipif(
        detect_hardware_target() == "x86-cpu", reason="needs an NVIDIA GPU and its driver"
    ),
    pytest.mark.timeout(1800),
]


def test_cuda_stream_copies_buffers_on_any_thread():
    pytest.importorskip("pycuda.driver", reason="needs the tensorrt extra")
    from edge.inference.runtimes.cuda import CudaBuffer, CudaDevice, CudaStream

    device = CudaDevice()

    def check_round_trip(seed):
        content = np.random.default_rng(seed).integers(1, 256, 5_000_000, np.uint8)
        with device.make_current():
            stream, buffer = CudaStream(), CudaBuffer(len(content))
            buffer.host[:] = content
            stream.upload_buffer(buffer, len(content))
            stream.synchronize()
            buffer.host[:] = 0
            stream.download_buffer(buffer, len(content))
            stream.synchronize()
            is_unchanged = np.array_equal(buffer.host, content)
            del stream, buffer
        return is_unchanged

    with ThreadPoolExecutor(3) as executor:
        assert all(executor.map(check_round_trip, range(6)))


@pytest.mark.parametrize("model_name", BUILTIN_MODEL_NAMES)
@pytest.mark.parametrize("runtime_name", ["tensorrt", "torch"])
def test_gpu_detections_match_cpu(gpu_hardware_target, build_bundle, runtime_name, model_name):
    if runtime_name == "tensorrt":
        pytest.importorskip("pycuda.driver", reason="needs the tensorrt extra")
        pytest.importorskip("tensorrt", reason="needs the tensorrt extra")
    elif not torch.cuda.is_available():
        pytest.skip("needs torch with CUDA")
    gpu_session = InferenceSession(build_bundle(model_name, "x86-gpu"), [runtime_name])
    cpu_session = InferenceSession(build_bundle(model_name, "x86-cpu", "fp32"), ["onnxruntime"])
    image_count = 2 * BAND_ROWS // 600 + 1
    strip = np.concatenate([render_dense_defect_image(seed) for seed in range(image_count)])
    expected = Detector(cpu_session).detect_image(strip)
    assert len(expected) > 100
    low_thresholds = dict.fromkeys(cpu_session.metadata.classes, 0.05)
    gpu_detector = Detector(gpu_session, low_thresholds, max_candidates=None)
    for is_recurring_shape in False, True:
        job = gpu_detector.submit_image(strip, is_recurring_shape=is_recurring_shape)
        actual = job.wait_for_result().detections
        assert match_detections(expected, actual).mean() >= MIN_AGREEMENT
