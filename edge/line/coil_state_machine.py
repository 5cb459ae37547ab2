"""Interpreting line signals as the starts and ends of coils. It has no I/O, lock or clock."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from edge.config import LineConfig
from edge.domain.coil import Coil, CoilKind
from edge.domain.line_signal import Signal
from edge.line.signal_timing import CoilChangeTiming, SignalTiming
from edge.strip.position.odometer import Odometer

PLANT_SENDER = "plant"
"""The sender of every signal from Modbus, MQTT or a frame source."""
_HEAD_TOLERANCE_M = 1
"""A coil whose first length count is at most this is taken to be at its head."""
_MAX_PLAUSIBLE_SPEED_M_S = 20
_COUNTER_RESET_LIMIT_M = 30
"""Many plants reset the counter at each head, just before or after they send the coil id. A jump
to a count below this is such a reset, and not a fault."""


@dataclass(frozen=True)
class CoilBegan:
    """A new coil is at the signal point."""

    coil: Coil


@dataclass(frozen=True)
class CoilEnded:
    """A coil's tail has passed the signal point. The cameras may still be inspecting it."""

    coil: Coil


@dataclass(frozen=True)
class OrderChanged:
    """The open coil's product or ordered width has changed."""

    coil: Coil


@dataclass(frozen=True)
class HeadPositionChanged:
    """The relation between a coil's head and the plant's length counter has changed."""

    coil: Coil


@dataclass(frozen=True)
class HeadMissed:
    """A coil that was taken to start at its head had in fact started earlier."""

    coil: Coil


@dataclass(frozen=True)
class CoilReopened:
    """The coil that just began had ended moments ago, too recently for this to be a new pass."""

    coil: Coil


@dataclass(frozen=True)
class SignalWarning:
    message: str


CoilTransition = (
    CoilBegan
    | CoilEnded
    | CoilReopened
    | OrderChanged
    | HeadPositionChanged
    | HeadMissed
    | SignalWarning
)


@dataclass(frozen=True)
class InterruptedCoil:
    """What the previous run stored of a named coil that it did not finish."""

    id: int
    name: str
    product: str
    head_count_m: float | None
    recorded_row_counts: Mapping[str, int]
    ordered_width_mm: float | None = None


class CoilStateMachine:
    """The coil at the signal point, and the odometer that positions it.

    Args:
        get_line_config: Returns the current `[line]` settings.
        allocate_identity: Returns a new coil id, and the name for a coil of that kind to which
            the plant gave no name.
    """

    def __init__(
        self,
        get_line_config: Callable[[], LineConfig],
        allocate_identity: Callable[[CoilKind], tuple[int, str]],
        interrupted_coil: InterruptedCoil | None = None,
    ) -> None:
        self._get_line_config = get_line_config
        self._allocate_identity = allocate_identity
        line_config = get_line_config()
        self.odometer = Odometer(line_config.stale_s, line_config.speed_m_min)
        self._was_interrupted = interrupted_coil is not None
        self._is_head_unverified = False
        self._timing = SignalTiming(line_config.stale_s)
        self._last_ended = "", -math.inf
        """The name and end time of the latest named coil that has ended."""
        self.initial_coils = self._create_initial_coils(interrupted_coil)
        """The coils that are on the line before any signal, in strip order."""
        self.current_coil = self.initial_coils[-1]

    def apply_signal(
        self,
        signal: Signal,
        timestamp: float,
        *,
        is_initial_state: bool = False,
        sender: str = PLANT_SENDER,
    ) -> list[CoilTransition]:
        """Update the state, and return the transitions in the order in which they occurred.

        Args:
            timestamp: The monotonic time at which the signal arrived.
            is_initial_state: Whether the signal may describe a state that began earlier, as a
                PLC's first write or a retained MQTT message does.
            sender: Tells a plant's repeated signals from an operator's.
        """
        coil = self.current_coil
        names_current_coil = signal.coil == coil.name and coil.kind == "named"
        change = None
        if signal.coil and not (signal.end or names_current_coil):
            change = self._assess_change(signal.length_m, timestamp, is_initial_state, sender)
        counter_jump = self.odometer.apply_signal(
            signal, timestamp, is_counter_reset=change is not None and change.is_counter_reset
        )
        transitions: list[CoilTransition] = []
        if signal.end:
            if coil.is_open and (names_current_coil or not signal.coil):
                transitions += self._replace_coil(self._create_coil("between", timestamp))
            elif signal.coil and coil.is_open:
                message = f"coil {signal.coil} was not ended, because it is not the open coil"
                transitions.append(SignalWarning(message))
        elif change:
            transitions += self._begin_named_coil(signal, timestamp, is_initial_state, change)
        else:
            transitions += self._update_order(signal)
        is_same_coil = self.current_coil.id == coil.id
        if is_same_coil and self._is_head_unverified:
            transitions += self._verify_head(signal, timestamp)
        transitions += self._update_head_position(timestamp, has_jumped=bool(counter_jump))
        if counter_jump and (signal.length_m or 0) >= _COUNTER_RESET_LIMIT_M:
            transitions.append(SignalWarning(f"{counter_jump}; counting continues from there"))

        if signal.length_m is not None or signal.speed_m_min is not None:
            self._timing.record_motion_report(timestamp, sender, signal.length_m)
        if names_current_coil or not is_same_coil or (signal.end and not coil.is_open):
            self._timing.record_coil_report(timestamp, sender, is_repeat=is_same_coil)
        return transitions

    def confirm_coil(self, coil_name: str | None, timestamp: float) -> None:
        """Record that the plant still reports this coil id, or None for no coil."""
        coil = self.current_coil
        if coil_name == (coil.name if coil.is_open else None):
            self._timing.record_coil_report(timestamp, PLANT_SENDER, is_repeat=True)

    def get_repeating_sender(self, timestamp: float) -> str | None:
        return self._timing.get_repeating_sender(timestamp)

    def split_unnamed_coil(self, timestamp: float) -> list[CoilTransition]:
        """Continue the current coil, which no signal started, as a new coil of the same kind."""
        coil = self.current_coil
        self.current_coil = self._create_coil(coil.kind, timestamp, product=coil.product)
        return [CoilBegan(self.current_coil)]

    def _create_initial_coils(self, interrupted: InterruptedCoil | None) -> list[Coil]:
        if interrupted is None:
            return [self._create_coil("run")]
        resumed_coil = Coil(
            interrupted.id,
            interrupted.name,
            "named",
            interrupted.product,
            joined_late=True,
            recorded_row_counts=interrupted.recorded_row_counts,
            head_count_m=interrupted.head_count_m,
            ordered_width_mm=interrupted.ordered_width_mm,
        )
        # A camera that the resumed coil's head has not yet reached sees strip of no coil first.
        return [self._create_coil("between"), resumed_coil]

    def _create_coil(
        self,
        kind: CoilKind,
        signal_time: float = -math.inf,
        name: str | None = None,
        product: str | None = None,
        joined_late: bool = False,
    ) -> Coil:
        coil_id, default_name = self._allocate_identity(kind)
        reading = self.odometer.get_reading(signal_time)
        return Coil(
            coil_id,
            name or default_name,
            kind,
            product or self._get_line_config().product,
            signal_time,
            head_m=reading.length_m if signal_time > 0 and not joined_late else None,
            epoch=reading.epoch,
            joined_late=joined_late,
            head_count_m=0 if joined_late else None,
        )

    def _assess_change(
        self, count_m: float | None, timestamp: float, is_initial_state: bool, sender: str
    ) -> CoilChangeTiming:
        change = self._timing.assess_coil_change(timestamp, sender, count_m)
        if is_initial_state:
            # An initial state that replaces a signaled coil comes from a link that was down.
            is_late = change.is_late or self.current_coil.signal_time > 0
            return CoilChangeTiming(is_late=is_late)
        # After a long interruption, a counter that restarts at each head may not have fallen.
        head_count_m = self.current_coil.head_count_m
        counts_from_head = head_count_m is not None and abs(head_count_m) <= _HEAD_TOLERANCE_M
        if counts_from_head and count_m is not None and change.is_late and not change.is_backlog:
            return replace(change, is_counter_reset=True)
        return change

    def _begin_named_coil(
        self, signal: Signal, timestamp: float, is_initial_state: bool, change: CoilChangeTiming
    ) -> list[CoilTransition]:
        count_m, is_late = signal.length_m, change.is_late
        joined_late = not is_late and self._has_head_passed(count_m, is_initial_state)
        self.odometer.start_coil()
        coil = self._create_coil("named", timestamp, signal.coil, signal.product, joined_late)
        if change.is_counter_reset and coil.head_m is not None and count_m is not None:
            coil = replace(coil, head_m=coil.head_m - count_m, head_lead_m=count_m)
        coil = replace(
            coil,
            ordered_width_mm=signal.width_mm,
            previous_report_time=change.previous_report_time,
            is_signal_late=is_late,
        )

        last_name, last_end_time = self._last_ended
        transitions = self._replace_coil(coil)
        if last_name == coil.name and timestamp - last_end_time < self._get_line_config().stale_s:
            transitions.append(CoilReopened(coil))
        self._is_head_unverified = (
            is_initial_state and not (joined_late or is_late) and signal.state != "empty"
        )
        return transitions

    def _replace_coil(self, new_coil: Coil) -> list[CoilTransition]:
        previous_coil = self.current_coil
        transitions: list[CoilTransition] = [CoilBegan(new_coil), CoilEnded(previous_coil)]
        if self._is_head_unverified and not self._is_counter_at_rest(new_coil.signal_time):
            transitions.insert(0, HeadMissed(previous_coil))
        if previous_coil.kind == "named":
            self._last_ended = previous_coil.name, new_coil.signal_time
        self.current_coil = new_coil
        self._is_head_unverified = False
        return transitions

    def _update_order(self, signal: Signal) -> list[CoilTransition]:
        coil = self.current_coil
        self.current_coil = replace(
            coil,
            product=signal.product or coil.product,
            ordered_width_mm=signal.width_mm or coil.ordered_width_mm,
        )
        return [] if self.current_coil == coil else [OrderChanged(self.current_coil)]

    def _has_head_passed(self, count_m: float | None, is_initial_state: bool) -> bool:
        """Return whether the first coil that the plant names in this run started some time ago."""
        if count_m is None:
            return is_initial_state and self._was_interrupted
        is_first_count = self._timing.last_count_m is None
        return (is_initial_state or is_first_count) and count_m > _HEAD_TOLERANCE_M

    def _verify_head(self, signal: Signal, timestamp: float) -> list[CoilTransition]:
        """Check a coil id that arrived as an initial state against the first count after it."""
        if not signal.length_m:  # A PLC without a counter leaves that register at 0.
            self._is_head_unverified = signal.state != "empty"
            return []
        self._is_head_unverified = False
        coil = self.current_coil
        max_travel_m = _MAX_PLAUSIBLE_SPEED_M_S * (timestamp - coil.signal_time)
        return [HeadMissed(coil)] if signal.length_m > _HEAD_TOLERANCE_M + max_travel_m else []

    def _is_counter_at_rest(self, timestamp: float) -> bool:
        """Return whether the plant has a length counter that agrees with the line's speed at 0."""
        if self._timing.last_count_m is None:
            return False
        length_m = self.odometer.get_reading(timestamp).length_m or 0
        return length_m - (self.current_coil.head_m or 0) <= _HEAD_TOLERANCE_M

    def _update_head_position(self, timestamp: float, *, has_jumped: bool) -> list[CoilTransition]:
        """Derive `head_count_m` from `head_m`, or the reverse for a coil that was joined late."""
        coil, offset_m = self.current_coil, self.odometer.counter_offset_m
        if offset_m is None or self._get_line_config().speed_m_min:
            return []
        epoch = self.odometer.get_reading(timestamp).epoch
        if coil.head_m is not None and coil.epoch == epoch:
            self.current_coil = replace(coil, head_count_m=coil.head_m + offset_m)
        elif coil.joined_late and coil.head_count_m is not None and not has_jumped:
            self.current_coil = replace(coil, head_m=coil.head_count_m - offset_m, epoch=epoch)
        else:
            self.current_coil = replace(coil, head_count_m=None)
        return [] if self.current_coil == coil else [HeadPositionChanged(self.current_coil)]
