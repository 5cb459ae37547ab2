"""Deciding which defects and outages raise an alarm."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from edge.config import Config
from edge.domain.coil import Coil
from edge.domain.health import Health
from edge.line.alarms import AlarmManager
from edge.strip.grading.rules import DefectMeasurement, IncrementalRuleEvaluator
from edge.strip.grading.verdict import CoilGrade
from edge.strip.position.formatting import format_coil_position
from edge.strip.tracking.event_tracker import Event


@dataclass
class _CoilAlarmState:
    alarmed_event_ids: set[int] = field(default_factory=set)
    rule_evaluator: IncrementalRuleEvaluator | None = None
    alarmed_periodic_count: int = 0


class AlarmPolicy:
    """Applies the `[alarms]` settings, so that each cause raises one alarm. It is thread-safe."""

    def __init__(self, alarms: AlarmManager, get_config: Callable[[], Config]) -> None:
        self._alarms = alarms
        self._get_config = get_config
        self._lock = threading.Lock()
        self._coil_states: dict[int, _CoilAlarmState] = {}
        self._is_in_outage = False

    def add_coil(self, coil_id: int) -> None:
        with self._lock:
            self._coil_states[coil_id] = _CoilAlarmState()

    def remove_coil(self, coil_id: int) -> None:
        with self._lock:
            del self._coil_states[coil_id]

    def check_events(self, coil: Coil, events: Sequence[Event]) -> None:
        """Raise an alarm for each new or changed event that requires one and has had none."""
        with self._lock:
            state = self._coil_states[coil.id]
            for event in self._select_alarming_events(coil, events, state):
                if event.id not in state.alarmed_event_ids:
                    state.alarmed_event_ids.add(event.id)
                    text = _format_event(event)
                    self._alarms.raise_defect_alarm(event.class_name, text, event.id)
            state.alarmed_event_ids -= {event.id for event in events if event.state != "open"}

    def check_outlook(self, coil_id: int, outlook: CoilGrade) -> None:
        """Raise an alarm for periodic defects, which only the grade of a whole coil reveals."""
        reasons = [reason for reason in outlook.reasons if reason.is_periodic]
        with self._lock:
            state = self._coil_states.get(coil_id)
            if state is None or self._get_config().alarms.defects == "none":
                return
            for reason in reasons[state.alarmed_periodic_count :]:
                self._alarms.raise_defect_alarm(None, reason.text, reason.event_ids[0])
            state.alarmed_periodic_count = max(len(reasons), state.alarmed_periodic_count)

    def check_health(self, health: Health) -> None:
        """Raise an alarm when the appliance stops inspecting. Call it periodically."""
        with self._lock:
            was_in_outage = self._is_in_outage
            self._is_in_outage = health.state == "not inspecting"
            is_enabled = self._get_config().alarms.not_inspecting
            if self._is_in_outage and not was_in_outage and is_enabled:
                self._alarms.raise_outage_alarm(health.reason)

    def _select_alarming_events(
        self, coil: Coil, events: Sequence[Event], state: _CoilAlarmState
    ) -> list[Event]:
        config = self._get_config()
        valid_events = [event for event in events if event.state != "withdrawn"]
        if config.alarms.defects == "all":
            return valid_events
        product = config.products.get(coil.product)
        if not (config.alarms.defects == "holding" and product and coil.is_open):
            return []
        if not state.rule_evaluator or state.rule_evaluator.product != product:
            state.rule_evaluator = IncrementalRuleEvaluator(product)
        violating_defects = state.rule_evaluator.find_violating_defects(
            [_measure_defect(event) for event in valid_events],
            [event.id for event in events if event.state == "withdrawn"],
        )
        violating_ids = {defect.id for defect in violating_defects}
        return [event for event in valid_events if event.id in violating_ids]


def _measure_defect(event: Event) -> DefectMeasurement:
    region = event.region
    return DefectMeasurement(
        id=event.id,
        class_name=event.class_name,
        face=event.face,
        score=event.score,
        start_m=region.start_m or 0,
        end_m=region.end_m or 0,
        left_mm=region.left_mm or 0,
        right_mm=region.right_mm or 0,
        area_mm2=region.area_mm2 or 0,
    )


def _format_event(event: Event) -> str:
    position = format_coil_position(event.face, event.region, abbreviate_short_range=True)
    return f"{event.class_name.replace('_', ' ')}, {position}"
