"""The software that runs on the line-side appliance."""

import os
import sys

# OpenVINO and ONNX Runtime send telemetry to their vendors as soon as they are imported, so it is
# disabled here, before any module that could import them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# Some OpenVINO releases ignore the variable, but all of them use a stub when this import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
