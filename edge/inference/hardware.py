"""Identification of the hardware that this process runs on."""

from pathlib import Path

from edge.domain.runtime import HardwareTarget

_JETSON_RELEASE_PATH = "etc/nv_tegra_release"
_NVIDIA_DRIVER_PATHS = ("proc/driver/nvidia", "dev/nvidiactl")


def detect_hardware_target(root: Path = Path("/")) -> HardwareTarget:
    """Return this machine's export target. An NVIDIA GPU counts only if its driver is loaded."""
    if (root / _JETSON_RELEASE_PATH).exists():
        return "jetson"
    has_driver = any((root / path).exists() for path in _NVIDIA_DRIVER_PATHS)
    return "x86-gpu" if has_driver else "x86-cpu"
