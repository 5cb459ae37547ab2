"""The alarms that wait for acknowledgement.

They are kept in memory and never wait for the disk. The store's thread saves a copy, from which
the next run restores them.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from edge.common.clock import Clock
from edge.common.timestamps import get_current_timestamp
from edge.domain.alarm import Alarm, AlarmKind
from edge.store.writer import StoreWriter

logger = logging.getLogger(__name__)

_MAX_ACTIVE_ALARMS = 50
_SHELVING_SAVE_INTERVAL_S = 3
_MIN_RESTART_DURATION_S = 5
"""Exceeds the age of the saved state at a kill, so a shelving shrinks whatever the clock says."""


@dataclass(frozen=True)
class ShelvedClass:
    """A defect class that raises no alarm for `remaining_s` more seconds."""

    class_name: str
    remaining_s: float
    actor: str


class _SavedState(BaseModel):
    """The stored form of the alarms. `unix_time` is when the shelvings had their `remaining_s`."""

    raised_count: int
    alarms: list[Alarm]
    shelvings: list[ShelvedClass]
    unix_time: float


class AlarmManager:
    """Raises, acknowledges and shelves alarms. It is thread-safe.

    Args:
        add_journal_entry: Records an action, its actor and its detail.
    """

    def __init__(self, add_journal_entry: Callable[[str, str, str], None], clock: Clock) -> None:
        self._add_journal_entry = add_journal_entry
        self._clock = clock
        self._lock = threading.Lock()
        self._active_alarms: deque[Alarm] = deque(maxlen=_MAX_ACTIVE_ALARMS)
        # By class name: the monotonic time at which the shelving expires, and its actor.
        self._shelvings: dict[str, tuple[float, str]] = {}
        self._request_save: Callable[[], None] = lambda: None
        self._change_count = 0
        # The JSON of the last `_SavedState`, with the change count and time at which it was built.
        self._serialized_state = "", -1, 0.0
        self.raised_count = 0

    @property
    def active_alarms(self) -> list[Alarm]:
        """The most recent unacknowledged alarms, oldest first."""
        with self._lock:
            return list(self._active_alarms)

    @property
    def shelved_classes(self) -> dict[str, ShelvedClass]:
        """The shelvings that have not expired, by class name."""
        now = self._clock()
        with self._lock:
            return {
                class_name: ShelvedClass(class_name, expiry_time - now, actor)
                for class_name, (expiry_time, actor) in self._shelvings.items()
                if expiry_time > now
            }

    def attach_store(self, store: StoreWriter, saved_state: str | None) -> None:
        """Restore the previous run's state, save every change, and alarm when storage fails.

        Call it once, before any alarm is raised.
        """
        if saved_state:
            try:
                self._restore_state(_SavedState.model_validate_json(saved_state))
            except ValidationError:
                logger.error("the saved alarms and shelvings are damaged, and were discarded")
                self._add_journal_entry("delete", "appliance", "damaged alarms and shelvings")
        self._request_save = store.request_commit
        store.set_alarm_state_source(self._serialize_state)
        store.subscribe_failure(self.raise_outage_alarm)

    def raise_defect_alarm(self, class_name: str | None, text: str, event_id: int | None) -> None:
        """Raise an alarm for a defect, unless its class is shelved."""
        if class_name not in self.shelved_classes:
            self._raise_alarm("defect", text, event_id)

    def raise_outage_alarm(self, reason: str) -> None:
        self._raise_alarm("not inspecting", reason, None)

    def acknowledge_alarms(self, actor: str, up_to: int | None = None) -> None:
        """Clear the alarms numbered up to and including `up_to`, or all of them for None."""
        last_cleared = None
        with self._lock:
            alarms = self._active_alarms
            while alarms and (up_to is None or alarms[0].number <= up_to):
                last_cleared = alarms.popleft()
                self._change_count += 1
        if last_cleared:
            self._add_journal_entry("acknowledge", actor, last_cleared.text)

    def shelve_class(self, class_name: str, minutes: float, actor: str) -> None:
        """Suppress a class's alarms; 0 minutes ends a shelving. Its defects are still graded."""
        with self._lock:
            self._shelvings[class_name] = self._clock() + 60 * minutes, actor
            self._change_count += 1
        self._add_journal_entry("shelve", actor, f"{class_name} for {minutes:g} min")

    def _raise_alarm(self, kind: AlarmKind, text: str, event_id: int | None) -> None:
        with self._lock:
            self.raised_count += 1
            alarm = Alarm(self.raised_count, kind, text, get_current_timestamp(), event_id)
            self._active_alarms.append(alarm)
            self._change_count += 1
        self._request_save()

    def _restore_state(self, state: _SavedState) -> None:
        elapsed_s = max(_MIN_RESTART_DURATION_S, time.time() - state.unix_time)
        save_time = self._clock() - elapsed_s
        with self._lock:
            self.raised_count = state.raised_count
            self._active_alarms.extend(state.alarms)
            for shelving in state.shelvings:
                expiry_time = save_time + shelving.remaining_s
                self._shelvings[shelving.class_name] = expiry_time, shelving.actor

    def _serialize_state(self) -> str:
        """Return the state as JSON, which differs from the last result only if a save is due."""
        state_json, saved_change_count, save_time = self._serialized_state
        with self._lock:
            change_count, raised_count = self._change_count, self.raised_count
            alarms = list(self._active_alarms)
            has_unsaved_expiry = any(expiry > save_time for expiry, _ in self._shelvings.values())
        now = self._clock()
        is_refresh_due = has_unsaved_expiry and now - save_time >= _SHELVING_SAVE_INTERVAL_S
        if change_count != saved_change_count or is_refresh_due:
            state_json = _SavedState(
                raised_count=raised_count,
                alarms=alarms,
                unix_time=time.time(),
                shelvings=list(self.shelved_classes.values()),
            ).model_dump_json()
            self._serialized_state = state_json, change_count, now
        return state_json
