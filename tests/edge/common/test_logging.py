import logging
from types import SimpleNamespace

import pytest

from edge.common.logging import RateLimitedLogger, RateLimitFilter


@pytest.fixture(name="clock")
def create_clock(monkeypatch):
    fake_clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        "edge.common.logging.time", SimpleNamespace(monotonic=lambda: fake_clock.now)
    )
    return fake_clock


def create_record(message, line_number=1):
    return logging.makeLogRecord({"msg": message, "lineno": line_number})


def test_rate_limit_filter_limits_each_call_site_and_reports_dropped_count(clock):
    rate_limit = RateLimitFilter(max_lines_per_minute=2)
    results = [rate_limit.filter(create_record("fault")) for _ in range(5)]
    assert results == [True, True, False, False, False]
    assert rate_limit.filter(create_record("fault", line_number=2))

    clock.now = 61
    record = create_record("fault")
    assert rate_limit.filter(record)
    assert record.getMessage() == "fault (and 3 more like it that were not logged)"


def test_rate_limit_filter_truncates_long_messages():
    record = create_record("x" * 5000)
    assert RateLimitFilter().filter(record)
    assert len(record.getMessage()) == 1000


def test_rate_limited_logger_logs_ten_distinct_warnings_per_minute(clock, caplog):
    logger = RateLimitedLogger("Modbus")
    for index in range(20):
        logger.log_warning(f"error {index}")
        logger.log_warning(f"error {index}")
    assert caplog.messages == [f"Modbus: error {index}" for index in range(10)]

    RateLimitedLogger("MQTT").log_warning("error 0")
    assert caplog.messages[-1] == "MQTT: error 0"

    clock.now = 61
    logger.log_warning("error 0")
    assert caplog.messages[-1].startswith("Modbus: error 0")
