"""The lifetime of OpenVINO's memory."""

import weakref

import numpy as np

from edge.inference.runtimes import load_runtime
from tests.support.commands import run_successful_command

SIGNAL_AFTER_RELEASE_SCRIPT = """
import signal, threading
from edge.inference.session import open_session

signal.signal(signal.SIGTERM, lambda *_: print("received"))
sessions = [open_session("strip-net", "openvino")]
release_thread = threading.Thread(target=sessions.clear)
release_thread.start()
release_thread.join()
signal.raise_signal(signal.SIGTERM)
"""


def test_signal_handler_runs_after_another_thread_releases_session():
    process = run_successful_command("python", "-c", SIGNAL_AFTER_RELEASE_SCRIPT)
    assert process.stdout == "received\n"


def test_output_buffer_survives_compiling_larger_shape(model):
    runtime = load_runtime("openvino", model.bundle)
    small_window, large_window = (np.full((side, side), 90, np.uint8) for side in (256, 512))
    runtime.compile_for_shape(small_window.shape)
    output = runtime.run_inference(small_window)[0]
    expected_output, buffer_reference = output.copy(), weakref.ref(output.base)
    del output
    runtime.compile_for_shape(large_window.shape)
    runtime.run_inference(large_window)
    assert buffer_reference() is not None
    assert np.array_equal(runtime.run_inference(small_window)[0], expected_output)
