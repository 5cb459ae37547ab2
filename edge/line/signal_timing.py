"""Estimating, from the timing of the plant's signals, how precisely a coil change is located."""

import math
import statistics
from collections import deque
from dataclasses import dataclass

from edge.domain.line_signal import MAX_SPEED_M_MIN

_MIN_INTERRUPTION_S = 1
_INTERRUPTION_PERIODS = 3
"""A pause is an interruption if it is longer than both this many periods and the minimum."""
_MIN_DELAY_PERIODS = 1.5
"""A burst after a pause of this many periods was queued, even if the pause is no interruption."""
_MIN_INTERVAL_COUNT = 2
_COUNTER_RESET_DROP_M = 0.5
"""A length counter that falls by more than this at a coil change has been reset."""
_STANDSTILL_TRAVEL_M = 0.05


@dataclass(frozen=True)
class CoilChangeTiming:
    """What is known of the moment of a coil change.

    Attributes:
        previous_report_time: When the previous coil was last known to be at the signal point. It
            is None if the sender reports only changes, which then count as punctual.
        is_late: Whether the sender's repeated signals were interrupted across the change.
        is_counter_reset: Whether the length counter restarted at the new coil's head.
        is_backlog: Whether the signal was queued during an interruption, so its count is old.
    """

    previous_report_time: float | None = None
    is_late: bool = False
    is_counter_reset: bool = False
    is_backlog: bool = False


class _ReportSeries:
    """The arrival times of one kind of report from the latest sender."""

    def __init__(self) -> None:
        self.sender: str | None = None
        self.last_time = -math.inf
        self._time_before_burst = -math.inf
        self._intervals_s: deque[float] = deque(maxlen=15)
        self._last_interruption = -math.inf, -math.inf

    @property
    def period_s(self) -> float:
        has_period = len(self._intervals_s) >= _MIN_INTERVAL_COUNT
        return statistics.median(self._intervals_s) if has_period else math.inf

    def add_report(self, timestamp: float, sender: str) -> None:
        if not self._is_burst(timestamp):
            self._time_before_burst = self.last_time
        if sender != self.sender:
            self._intervals_s.clear()
        elif self._is_interruption(timestamp - self.last_time):
            self._last_interruption = self.last_time, timestamp
        elif timestamp - self._last_interruption[1] >= min(self.period_s / 2, _MIN_INTERRUPTION_S):
            self._intervals_s.append(timestamp - self.last_time)
        self.sender, self.last_time = sender, timestamp

    def assess_change(self, timestamp: float) -> tuple[float, bool, bool]:
        """Return the last reliable report's time, whether it is overdue, and if this is a backlog.

        A backlog is a burst of messages that were queued during an interruption. Their arrival
        times say nothing of when they were sent.
        """
        start_time, end_time = self._last_interruption
        if timestamp - end_time < self.period_s / 2:
            return start_time, True, True
        delay_s = self.last_time - self._time_before_burst
        if self._is_burst(timestamp) and delay_s > _MIN_DELAY_PERIODS * self.period_s:
            return self._time_before_burst, False, True
        return self.last_time, self._is_interruption(timestamp - self.last_time), False

    def _is_burst(self, timestamp: float) -> bool:
        return timestamp - self.last_time < self.period_s / 2 < math.inf

    def _is_interruption(self, pause_s: float) -> bool:
        return pause_s > max(_MIN_INTERRUPTION_S, _INTERRUPTION_PERIODS * self.period_s)


class SignalTiming:
    """Follows how often the plant repeats its coil id and its motion data.

    Args:
        stale_s: Reports that are further apart than this are single events, not repetitions.
    """

    def __init__(self, stale_s: float) -> None:
        self.last_count_m: float | None = None
        self._stale_s = stale_s
        self._last_count_time = -math.inf
        self._coil_reports = _ReportSeries()
        self._motion_reports = _ReportSeries()
        self._is_coil_repeated = False

    def record_motion_report(self, timestamp: float, sender: str, count_m: float | None) -> None:
        self._motion_reports.add_report(timestamp, sender)
        if count_m is not None:
            self.last_count_m, self._last_count_time = count_m, timestamp

    def record_coil_report(self, timestamp: float, sender: str, *, is_repeat: bool) -> None:
        self._coil_reports.add_report(timestamp, sender)
        self._is_coil_repeated = is_repeat

    def get_repeating_sender(self, timestamp: float) -> str | None:
        """Return the sender that is repeating the current coil id, if there is one."""
        reports = self._coil_reports
        is_recent = timestamp - reports.last_time <= self._stale_s
        is_periodic = self._is_coil_repeated or reports.period_s <= self._stale_s
        return reports.sender if is_recent and is_periodic else None

    def assess_coil_change(
        self, timestamp: float, sender: str, count_m: float | None
    ) -> CoilChangeTiming:
        """Assess a signal that begins a coil. Call it before recording that signal's reports."""
        # Motion data shows that the link is up, but a repeated id is the more direct evidence.
        candidates = [self._coil_reports] if self._is_coil_repeated else []
        periodic_reports = [
            reports
            for reports in [*candidates, self._motion_reports]
            if reports.sender == sender and reports.period_s <= self._stale_s
        ]
        if not periodic_reports:
            is_count_stale = timestamp - self._last_count_time > self._stale_s
            has_moved_unseen = self.last_count_m is not None and is_count_stale and bool(count_m)
            is_reset = has_moved_unseen and self._is_counter_reset(timestamp, count_m)
            return CoilChangeTiming(None, has_moved_unseen, is_reset)
        report_time, is_late, is_backlog = periodic_reports[0].assess_change(timestamp)
        is_reset = not is_backlog and self._is_counter_reset(timestamp, count_m)
        return CoilChangeTiming(report_time, is_late, is_reset, is_backlog)

    def _is_counter_reset(self, timestamp: float, count_m: float | None) -> bool:
        if count_m is None or self.last_count_m is None:
            return False
        max_travel_m = MAX_SPEED_M_MIN / 60 * (timestamp - self._last_count_time)
        has_dropped = count_m < self.last_count_m - _COUNTER_RESET_DROP_M
        return has_dropped and 0 <= count_m <= max_travel_m + _STANDSTILL_TRAVEL_M
