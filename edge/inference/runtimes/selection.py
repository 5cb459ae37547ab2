"""Which runtimes can run a bundle on a machine, and the explanation when its GPU is not used."""

from collections.abc import Mapping

from edge.domain.runtime import HardwareTarget, RuntimeName
from edge.inference.bundle import TORCH_PROGRAM_FILENAME, Manifest
from edge.inference.runtimes import GPU_RUNTIMES


def get_incompatibility_reason(
    runtime_name: RuntimeName, manifest: Manifest, hardware_target: HardwareTarget
) -> str | None:
    """Return None if a runtime is worth trying, or else a reason to print after its name."""
    is_gpu_bundle = manifest.target != "x86-cpu"
    if runtime_name in GPU_RUNTIMES and hardware_target == "x86-cpu":
        return "needs an NVIDIA GPU and its driver"
    if runtime_name in GPU_RUNTIMES and not is_gpu_bundle:
        return "needs a bundle for the GPU"
    if runtime_name == "torch" and TORCH_PROGRAM_FILENAME not in manifest.sha256:
        return "needs a bundle for x86-gpu"
    # These errors depend on the image, so passing the probe would not show that it is correct.
    if runtime_name == "openvino" and is_gpu_bundle and manifest.precision == "int8":
        return "computes a GPU bundle's signed INT8 wrongly"
    return None


def get_cpu_fallback_reason(
    manifest: Manifest,
    hardware_target: HardwareTarget,
    rejection_reasons: Mapping[RuntimeName, str],
) -> str | None:
    """Return why a model runs on the CPU and how to fix that, or None if the CPU is intended."""
    remedy = f"run edge-export --target {hardware_target}"
    if hardware_target == "x86-cpu":
        if manifest.target == hardware_target:
            return None
        return (
            f"{manifest.name} was exported for {manifest.target}, and this machine has no NVIDIA "
            f"GPU with a driver: install the driver, or {remedy}"
        )
    if manifest.target == "x86-cpu":
        return (
            f"{manifest.name} was exported for x86-cpu, and this machine's target is "
            f"{hardware_target}: {remedy}"
        )
    gpu_failures = [
        f"{name} {reason}" for name, reason in rejection_reasons.items() if name in GPU_RUNTIMES
    ]
    return "; ".join(gpu_failures) or "a CPU runtime was requested: set the runtime to auto"
