from edge.console.load_monitor import estimate_capacity_mpx_s

INFERENCE_SAMPLE = (4_000_000, 0.02)


def test_capacity_is_the_lower_of_cpu_and_thread_limits():
    samples = [INFERENCE_SAMPLE] * 5
    assert round(estimate_capacity_mpx_s(samples, thread_count=3, cpu_limit_px_s=240e6)) == 240
    assert round(estimate_capacity_mpx_s(samples, thread_count=3, cpu_limit_px_s=900e6)) == 600


def test_capacity_is_none_while_nothing_is_inspected():
    assert estimate_capacity_mpx_s([], thread_count=3, cpu_limit_px_s=240e6) is None
    assert estimate_capacity_mpx_s([INFERENCE_SAMPLE], thread_count=3, cpu_limit_px_s=0) is None
