"""Selects bfloat16 for training on hardware that supports it. Emulating it is much slower."""

import torch


def get_fastest_float_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if the device supports it natively, and otherwise float32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_bfloat16 else torch.float32


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Return an autocast context, which has no effect on a device without native bfloat16."""
    is_supported = get_fastest_float_dtype(device) is torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported)
