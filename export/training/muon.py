"""The Muon optimizer for convolution kernels: momentum with an orthogonalized update.

`torch.optim.Muon` always computes in bfloat16, which is very slow on a CPU without support for it.
"""

from collections.abc import Iterable
from math import sqrt

import torch
from torch import Tensor
from torch.optim import Optimizer

from export.training.mixed_precision import get_fastest_float_dtype

_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
"""Keller Jordan's coefficients of x, x³ and x⁵."""
_NEWTON_SCHULZ_ITERATIONS = 5
_ADAMW_UPDATE_RMS = 0.2
"""Updates are scaled to about the size of AdamW's, so that both can use one learning rate."""


class KernelMuon(Optimizer):
    """Optimizes the dense convolution kernels among `parameters`, and ignores the others.

    The kernels must be in channels-last memory format.

    Attributes:
        kernels: The parameters that this optimizer updates.
    """

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, momentum: float) -> None:
        kernels = [
            parameter
            for parameter in parameters
            if parameter.requires_grad and parameter.ndim == 4 and parameter.shape[1] > 1
        ]
        super().__init__(kernels, {"lr": 0, "weight_decay": weight_decay, "momentum": momentum})
        self.kernels = set(kernels)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        learning_rate, momentum = group["lr"], group["momentum"]
        for kernel in group["params"]:
            weights, gradient = _view_as_matrix(kernel), _view_as_matrix(kernel.grad)
            state = self.state[kernel]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(gradient)
            momentum_buffer = state["momentum_buffer"].lerp_(gradient, 1 - momentum)
            nesterov_update = gradient.lerp(momentum_buffer, momentum)
            step_size = learning_rate * _ADAMW_UPDATE_RMS * sqrt(max(weights.shape))
            weights.mul_(1 - learning_rate * group["weight_decay"])
            weights.sub_(_orthogonalize_matrix(nesterov_update), alpha=step_size)


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """View a kernel [out, in, height, width] as [out, height × width × in]."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move a matrix's singular values toward 1 by Newton–Schulz iteration."""
    row_count, column_count = matrix.shape
    if row_count > column_count:
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    estimate = matrix.to(get_fastest_float_dtype(matrix.device))
    estimate = estimate.div(estimate.norm().clamp(min=1e-7))
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram_matrix = estimate @ estimate.T
        polynomial = gram_matrix.addmm(gram_matrix, gram_matrix, beta=cubic, alpha=quintic)
        estimate = estimate.addmm(polynomial, estimate, beta=linear)
    return estimate
