import pytest
import torch

from export.training.muon import KernelMuon


def create_random_kernel(shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


def set_cpu_bfloat16_support(monkeypatch, has_bfloat16):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})


@pytest.mark.parametrize("has_bfloat16", [False, True])
@pytest.mark.parametrize("shape", [(8, 6, 3, 3), (24, 6, 1, 1)])
def test_kernel_muon_matches_torch_muon_on_the_flattened_kernel(monkeypatch, shape, has_bfloat16):
    set_cpu_bfloat16_support(monkeypatch, has_bfloat16)
    torch.manual_seed(0)
    kernel = create_random_kernel(shape).requires_grad_()
    bias = torch.zeros(3, requires_grad=True)
    initial_matrix = kernel.detach().flatten(1).clone()
    reference_matrix = initial_matrix.clone()
    optimizer = KernelMuon([kernel, bias], weight_decay=0.1, momentum=0.9)
    optimizer.param_groups[0]["lr"] = 0.1
    reference_optimizer = torch.optim.Muon(
        [reference_matrix], lr=0.1, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(5):
        kernel.grad = create_random_kernel(shape)
        reference_matrix.grad = kernel.grad.flatten(1).clone()
        optimizer.step()
        reference_optimizer.step()
    error = (kernel.flatten(1) - reference_matrix).norm()
    assert error < 0.03 * (reference_matrix - initial_matrix).norm()


@pytest.mark.parametrize(
    ("has_bfloat16", "expected_dtype"), [(False, "float"), (True, "c10::BFloat16")]
)
def test_kernel_muon_uses_bfloat16_only_if_the_cpu_supports_it(
    monkeypatch, has_bfloat16, expected_dtype
):
    set_cpu_bfloat16_support(monkeypatch, has_bfloat16)
    kernel = create_random_kernel((8, 6, 3, 3)).requires_grad_()
    kernel.grad = create_random_kernel(kernel.shape)
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        KernelMuon([kernel], weight_decay=0.1, momentum=0.9).step()
    matrix_products = [event for event in profile.function_events if event.name.endswith("mm")]
    assert {event.input_dtypes[0] for event in matrix_products} == {expected_dtype}
