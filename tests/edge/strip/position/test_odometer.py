"""Tests for the odometer's handling of imperfect PLC signals."""

import pytest

from edge.domain.line_signal import Signal
from edge.strip.position.odometer import Odometer

STEADY_COUNTER_M = [500 + 0.2 * tick for tick in range(41)]
"""8 m of travel at 120 m/min, sampled ten times per second."""


def measure_travel_m(counter_values_m, speed_m_min=None):
    odometer = Odometer(stale_s=3)
    for tick, counter_m in enumerate(counter_values_m):
        timestamp = 100 + tick / 10
        odometer.apply_signal(Signal(length_m=counter_m, speed_m_min=speed_m_min), timestamp)
    return odometer.get_reading(timestamp).length_m


@pytest.mark.parametrize("speed_m_min", [None, 120])
@pytest.mark.parametrize(
    "counter_values_m",
    [
        pytest.param(STEADY_COUNTER_M, id="steady"),
        pytest.param([counter_m % 504 for counter_m in STEADY_COUNTER_M], id="wraparound"),
        pytest.param([*STEADY_COUNTER_M[:20], 4e6, *STEADY_COUNTER_M[21:]], id="spike"),
        pytest.param([*STEADY_COUNTER_M[:20], 0, *STEADY_COUNTER_M[21:]], id="zero"),
        pytest.param([*STEADY_COUNTER_M[:20], -7, -7, *STEADY_COUNTER_M[22:]], id="negative"),
    ],
)
def test_odometer_ignores_counter_jumps(counter_values_m, speed_m_min):
    assert measure_travel_m(counter_values_m, speed_m_min) == pytest.approx(8, abs=0.3)


def test_odometer_counts_reversed_strip_once():
    reverse_m = [STEADY_COUNTER_M[-1] - 0.1 * tick for tick in range(1, 21)]
    forward_m = [reverse_m[-1] + 0.2 * tick for tick in range(1, 21)]
    assert measure_travel_m(STEADY_COUNTER_M + reverse_m) == pytest.approx(8)
    assert measure_travel_m(STEADY_COUNTER_M + reverse_m + forward_m) == pytest.approx(10)


def test_start_coil_discards_reversed_travel():
    odometer = Odometer(stale_s=3)
    for tick, counter_m in enumerate([*STEADY_COUNTER_M, *reversed(STEADY_COUNTER_M)]):
        odometer.apply_signal(Signal(length_m=counter_m), tick / 10)
    odometer.start_coil()
    odometer.apply_signal(Signal(length_m=STEADY_COUNTER_M[0] + 1), 8.2)
    assert odometer.get_reading(8.2).length_m == pytest.approx(9)


def test_odometer_works_when_counter_or_speed_is_always_zero():
    assert measure_travel_m([0] * 41, speed_m_min=120) == pytest.approx(8)
    assert measure_travel_m(STEADY_COUNTER_M, speed_m_min=0) == pytest.approx(8)


def test_odometer_stops_reporting_idle_when_state_is_stale():
    odometer = Odometer(stale_s=3)
    odometer.apply_signal(Signal(state="stopped"), 100)
    assert odometer.get_reading(102).is_idle
    assert not odometer.is_stale(102)
    assert not odometer.get_reading(104).is_idle
    assert odometer.is_stale(104)
