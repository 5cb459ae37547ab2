"""The names of the inference runtimes and of the hardware that a model is exported for."""

from typing import Literal

RuntimeName = Literal["tensorrt", "torch", "openvino", "onnxruntime"]
"""In order of preference, fastest first."""

HardwareTarget = Literal["jetson", "x86-gpu", "x86-cpu"]
