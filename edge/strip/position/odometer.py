"""Tracking of the strip length that has passed the PLC's signal point.

The PLC's length counter may wrap around, reset or run backward, and the PLC may send only a speed.
The odometer turns these signals into a length that reversals and counter jumps do not affect.
"""

import bisect
import math
from typing import NamedTuple

from edge.domain.line_signal import MAX_SPEED_M_MIN, LineState, Signal

_MAX_STANDSTILL_SPEED_M_S = 0.002
_SPEED_WINDOW_S = 0.4
"""The interval over which a speed is estimated from the length counter."""
_MIN_SPEED_WINDOW_S = 0.05
"""The shortest such interval, which applies until the history spans a whole window."""
_MIN_HISTORY_LENGTH = 8192
_MAX_ACCELERATION_M_S2 = 1
_REVERSAL_TOLERANCE_M = 0.05
_MIN_COUNTER_RESOLUTION_M = 0.002
"""The estimate of the counter's resolution is refined until it is at most this."""


class LineReading(NamedTuple):
    """The line's motion at one instant. Without recent signals, the optional fields are None.

    Attributes:
        length_m: The odometer's length. Only differences within one `epoch` are meaningful.
        speed_m_s: The forward speed. It is 0 while the strip reverses or repeats reversed travel.
        state: The state of the line.
        epoch: A number that increases whenever the length loses its continuity.
        uncertainty_m: The possible error of `length_m`, due to the counter's update interval and
            resolution.
        is_encoder_stalled: Whether the PLC reports `running` although its counter and speed show
            no motion.
    """

    length_m: float | None = None
    speed_m_s: float | None = None
    state: LineState | None = None
    epoch: int = 0
    uncertainty_m: float = 0
    is_encoder_stalled: bool = False

    @property
    def is_idle(self) -> bool:
        """Whether the line is stopped or empty, so that no new strip is expected."""
        return self.state in ("stopped", "empty")


class _Sample(NamedTuple):
    timestamp: float
    reading: LineReading


class Odometer:
    """Keeps a history of the line's length, speed and state.

    One thread at a time may call `apply_signal` or `start_coil`, while any thread reads.

    Attributes:
        counter_offset_m: The PLC's counter value minus the odometer's length, or None until the
            first counter value arrives.
    """

    def __init__(self, stale_s: float, fixed_speed_m_min: float | None = None) -> None:
        """Create an odometer.

        Args:
            stale_s: The age at which a signal is no longer valid.
            fixed_speed_m_min: A constant speed that overrides the PLC's length and speed.
        """
        self.counter_offset_m: float | None = None
        self._stale_s = stale_s
        self._fixed_speed_m_s = fixed_speed_m_min / 60 if fixed_speed_m_min else None
        self._samples: list[_Sample] = []
        self._reported_state: LineState | None = None
        self._reported_state_time = 0.0
        self._reported_speed_m_s: float | None = None
        self._reported_speed_time = 0.0
        self._last_counter_m: float | None = None
        self._last_counter_time = 0.0
        self._counter_resolution_m = 1.0
        self._length_m = 0.0
        self._max_length_m = 0.0
        self._last_motion_signal_time: float | None = None
        self._stall_start_time: float | None = None
        self._epoch = 0

    def is_stale(self, timestamp: float) -> bool:
        """Return whether the PLC has sent line data before, but none recently."""
        return bool(self._samples) and timestamp - self._samples[-1].timestamp > self._stale_s

    def has_motion_data(self, timestamp: float) -> bool:
        """Return whether the PLC has recently sent a length or a speed."""
        signal_time = self._last_motion_signal_time
        return signal_time is not None and timestamp - signal_time <= self._stale_s

    def start_coil(self) -> None:
        """Discard any reversed travel, so that all forward travel counts for the new coil."""
        if self.counter_offset_m is not None:
            self.counter_offset_m -= self._max_length_m - self._length_m
        self._length_m = self._max_length_m

    def get_reading(self, timestamp: float) -> LineReading:
        """Return the line's motion at a time, extrapolated from the preceding sample."""
        samples = self._samples
        sample_time, reading = timestamp, LineReading()
        if samples:
            index = bisect.bisect_right(samples, timestamp, key=lambda sample: sample.timestamp)
            sample_time, reading = samples[max(0, index - 1)]
        age_s = timestamp - sample_time
        if abs(age_s) > self._stale_s:
            reading = LineReading(epoch=reading.epoch)
        if fixed_speed_m_s := self._fixed_speed_m_s:
            return LineReading(timestamp * fixed_speed_m_s, fixed_speed_m_s, reading.state)
        if reading.length_m is None or reading.speed_m_s is None:
            return reading
        return reading._replace(length_m=reading.length_m + reading.speed_m_s * age_s)

    def apply_signal(
        self, signal: Signal, timestamp: float, *, is_counter_reset: bool = False
    ) -> str | None:
        """Record the length, speed and state in a signal.

        Args:
            is_counter_reset: Whether the counter has restarted, even if its step looks plausible.

        Returns:
            A warning if the length counter jumped implausibly, and otherwise None.
        """
        if signal.state:
            self._reported_state, self._reported_state_time = signal.state, timestamp
        is_state_recent = timestamp - self._reported_state_time <= self._stale_s
        state = self._reported_state if is_state_recent else None
        if self._fixed_speed_m_s or (signal.length_m is None and signal.speed_m_min is None):
            if signal.state:
                self._record_state(state, timestamp)
            return None

        previous_length_m = self._length_m
        interval_s = min(timestamp - (self._last_motion_signal_time or timestamp), self._stale_s)
        warning = self._update_length(signal, timestamp, is_counter_reset)
        if state != "running" or self._length_m != previous_length_m:
            self._stall_start_time = None
        elif self._stall_start_time is None:
            self._stall_start_time = timestamp
        elif timestamp - self._stall_start_time > self._stale_s:
            self._record_stall(timestamp)
            return warning
        self._record_motion(state, interval_s, timestamp)
        return warning

    def _record_state(self, state: LineState | None, timestamp: float) -> None:
        reading = LineReading(epoch=self._epoch)
        if self.has_motion_data(timestamp):
            reading = self.get_reading(timestamp)
        self._add_sample(timestamp, reading._replace(state=_infer_state(state, reading.speed_m_s)))

    def _record_stall(self, timestamp: float) -> None:
        if not self.get_reading(timestamp).is_encoder_stalled:
            self._epoch += 1
        reading = LineReading(state="running", epoch=self._epoch, is_encoder_stalled=True)
        self._add_sample(timestamp, reading)

    def _record_motion(self, state: LineState | None, interval_s: float, timestamp: float) -> None:
        speed_m_s = self._reported_speed_m_s
        if not speed_m_s or timestamp - self._reported_speed_time > self._stale_s:
            speed_m_s = self._estimate_speed_m_s(timestamp)
        # Strip that has reversed passes the signal point again, and must count only once.
        if self._length_m < self._max_length_m - _REVERSAL_TOLERANCE_M or (speed_m_s or 0) < 0:
            speed_m_s = 0
        self._max_length_m = max(self._max_length_m, self._length_m)
        uncertainty_m = 0 if self._last_counter_m is None else self._counter_resolution_m
        uncertainty_m += _MAX_ACCELERATION_M_S2 * interval_s * (interval_s + _SPEED_WINDOW_S)
        reading = LineReading(
            length_m=self._max_length_m,
            speed_m_s=speed_m_s or 0,
            state=_infer_state(state, speed_m_s),
            epoch=self._epoch,
            uncertainty_m=uncertainty_m,
        )
        self._add_sample(timestamp, reading)

    def _update_length(
        self, signal: Signal, timestamp: float, is_counter_reset: bool
    ) -> str | None:
        """Advance the length by the counter if it is plausible, or else by the speed."""
        elapsed_s = 0.0
        if self._last_motion_signal_time is not None:
            elapsed_s = timestamp - self._last_motion_signal_time
        self._last_motion_signal_time = timestamp

        previous_speed_m_s = speed_m_s = self._reported_speed_m_s or 0
        if signal.speed_m_min is not None:
            speed_m_s = signal.speed_m_min / 60
            self._reported_speed_m_s, self._reported_speed_time = speed_m_s, timestamp
        integrated_travel_m = (previous_speed_m_s + speed_m_s) / 2 * elapsed_s

        counter_m, previous_counter_m = signal.length_m, self._last_counter_m
        warning = None
        if counter_m is not None:
            counter_age_s = timestamp - self._last_counter_time
            self._record_counter(counter_m, timestamp)
            if previous_counter_m is not None and self.counter_offset_m is not None:
                step_m = counter_m - previous_counter_m
                peak_speed_m_s = max(previous_speed_m_s, speed_m_s)
                is_plausible = self._is_step_plausible(step_m, counter_age_s, peak_speed_m_s)
                if is_counter_reset or not is_plausible:
                    warning = (
                        f"the length count jumped from {previous_counter_m:g} m to {counter_m:g} m"
                    )
                    if not integrated_travel_m:
                        last_speed_m_s = self.get_reading(timestamp).speed_m_s or 0
                        integrated_travel_m = last_speed_m_s * elapsed_s
                # A constant counter beside a nonzero speed is a register that the PLC does not use.
                elif step_m or not integrated_travel_m or elapsed_s > self._stale_s:
                    self._length_m = counter_m - self.counter_offset_m
                    return None

        if elapsed_s > self._stale_s:
            self._epoch += 1
        else:
            self._length_m += integrated_travel_m
        if counter_m is not None and (warning or previous_counter_m is None):
            self._length_m = max(self._length_m, self._max_length_m)
            self.counter_offset_m = counter_m - self._length_m
        return warning

    def _record_counter(self, counter_m: float, timestamp: float) -> None:
        """Keep a counter value, and infer the counter's resolution from its decimal digits."""
        self._last_counter_m, self._last_counter_time = counter_m, timestamp
        while (
            self._counter_resolution_m > _MIN_COUNTER_RESOLUTION_M
            and abs(math.remainder(counter_m, self._counter_resolution_m)) > 1e-4
        ):
            self._counter_resolution_m /= 10

    def _is_step_plausible(self, step_m: float, interval_s: float, speed_m_s: float) -> bool:
        """Return whether the strip can have moved by `step_m`, at about the reported speed."""
        if speed_m_s > 0 and interval_s <= self._stale_s:
            max_speed_m_s = 1.5 * speed_m_s + 2
        else:
            max_speed_m_s = MAX_SPEED_M_MIN / 60
        min_step_m = -0.2 - 2 * min(interval_s, 1)
        max_step_m = 1.1 + max_speed_m_s * interval_s
        return min_step_m < step_m < max_step_m

    def _estimate_speed_m_s(self, timestamp: float) -> float | None:
        """Return the speed from the recent change in length, or else the last reported speed."""
        for sample_time, reading in reversed(self._samples):
            if reading.length_m is None or reading.epoch != self._epoch:
                break
            is_oldest_sample = sample_time == self._samples[0].timestamp
            if timestamp - sample_time >= _SPEED_WINDOW_S or (
                is_oldest_sample and sample_time < timestamp - _MIN_SPEED_WINDOW_S
            ):
                return (self._length_m - reading.length_m) / (timestamp - sample_time)
        return self._reported_speed_m_s

    def _add_sample(self, timestamp: float, reading: LineReading) -> None:
        if len(self._samples) > 2 * _MIN_HISTORY_LENGTH:
            # Replace the list instead of trimming it, since other threads may be indexing it.
            self._samples = self._samples[-_MIN_HISTORY_LENGTH:]
        self._samples.append(_Sample(timestamp, reading))


def _infer_state(reported_state: LineState | None, speed_m_s: float | None) -> LineState | None:
    """Return the line's state. It is `stopped` only if neither state nor speed says otherwise."""
    if reported_state in ("empty", "running") or speed_m_s is None:
        return reported_state
    return "running" if speed_m_s > _MAX_STANDSTILL_SPEED_M_S else "stopped"
