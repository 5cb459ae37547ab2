"""Every action that HTTP, Modbus, MQTT, the control socket or a process signal can request."""

import logging
import threading
from collections.abc import Callable, Sequence

from edge.application.journal import Category, CommandJournal, JournaledError
from edge.application.learning_job import LearningJob
from edge.application.settings_journal import SettingsJournal
from edge.common.clock import Clock
from edge.common.errors import UserError, suggest_choice
from edge.config import Config
from edge.deployment.manager import ActivationResult, ModelManager, format_model_label
from edge.detection.detector import Detector
from edge.domain.coil import Coil
from edge.domain.line_signal import Signal
from edge.inspection.camera_pipeline import CameraPipeline
from edge.line.alarms import AlarmManager
from edge.line.coil_state_machine import PLANT_SENDER
from edge.line.coil_tracker import CoilTracker
from edge.store.writer import StoreWriter

log = logging.getLogger(__name__)


class CommandService:
    """Validates, performs and journals commands. `actor` is the name that the journal records.

    A command that is refused raises `UserError` and changes nothing but the journal. Creating
    the service journals the daemon's start.

    Attributes:
        journal: Transports add the commands that they refuse or perform themselves.
    """

    def __init__(
        self,
        *,
        read_config: Callable[[], Config],
        model_manager: ModelManager,
        coil_tracker: CoilTracker,
        alarms: AlarmManager,
        pipelines: Sequence[CameraPipeline],
        store: StoreWriter,
        clock: Clock,
    ) -> None:
        self._read_config = read_config
        self._model_manager = model_manager
        self._coil_tracker = coil_tracker
        self._alarms = alarms
        self._pipelines = pipelines
        self._store = store
        self._clock = clock
        self.learning_job: LearningJob | None = None
        """The most recent one."""
        # Each lock keeps a change together with the comparison that journals it.
        self._signal_lock = threading.Lock()
        self._settings_lock = threading.Lock()
        self.journal = CommandJournal(store.add_journal_entry, clock)
        self._settings_journal = SettingsJournal(self.journal, model_manager, store)
        self._settings_journal.record_start()

    def apply_plant_signal(
        self, signal: Signal, *, is_initial_state: bool = False, actor: str = PLANT_SENDER
    ) -> None:
        """Apply a signal from a PLC, a broker or a source. Motion and repeats are not journaled."""
        with self._signal_lock:
            previous_coil = self._coil_tracker.current_coil
            self._coil_tracker.apply_signal(signal, is_initial_state=is_initial_state)
            coil = self._journal_coil_change("plant commands", actor, signal, previous_coil)
        if signal.end and coil.is_open:
            reason = f"coil {signal.coil} is not the open coil, which is {coil.name}"
            self.journal.record_plant_refusal(actor, "end coil", reason)

    def confirm_plant_coil(self, coil_name: str | None) -> None:
        """Record that a PLC rewrote its coil id unchanged. None is an empty id."""
        self._coil_tracker.confirm_coil(coil_name)

    def apply_operator_signal(self, actor: str, signal: Signal) -> Coil:
        """Apply a signal from the HTTP API, and return the resulting current coil."""
        with self._signal_lock:
            previous_coil = self._coil_tracker.current_coil
            action = "end coil" if signal.end else "begin coil"
            with self.journal.record_errors(actor, action, signal.coil or previous_coil.name):
                self._validate_operator_signal(actor, signal, previous_coil)
            self._coil_tracker.apply_signal(signal, sender=actor)
            return self._journal_coil_change("operator commands", actor, signal, previous_coil)

    def acknowledge_alarms(self, actor: str, up_to: int | None = None) -> None:
        alarms = self._alarms.active_alarms
        if not any(up_to is None or alarm.number <= up_to for alarm in alarms):
            self.journal.record_limited_entry(
                "commands without effect", "acknowledge", actor, "no alarm was active"
            )
        self._alarms.acknowledge_alarms(actor, up_to)

    def shelve_class(self, actor: str, class_name: str, minutes: float) -> None:
        class_names = [*self._get_current_detector().classes, *self._alarms.shelved_classes]
        with self.journal.record_errors(actor, "shelve", f"for {minutes:g} min"):
            if class_name not in class_names:
                advice = suggest_choice(class_name, class_names)
                raise UserError(f"there is no class {class_name!r}: {advice}")
        self._alarms.shelve_class(class_name, minutes, actor)

    def reload_config(self, actor: str) -> None:
        """Read the config and the activations again."""
        new_config: Config | None = None

        def read_new_config() -> Config:
            nonlocal new_config
            new_config = self._read_config()
            return new_config

        with self._settings_lock:
            try:
                self._model_manager.reload_config(read_new_config)
            except UserError as error:
                self._settings_journal.record_failed_reload(actor, str(error), new_config)
                raise JournaledError(str(error)) from error
            except Exception as error:
                reason = f"{type(error).__name__}: see the daemon's log"
                self._settings_journal.record_failed_reload(actor, reason, new_config)
                raise
            self._store.retention = self._model_manager.config.retention
            model_name = self._get_current_detector().model_info.name
            self._settings_journal.record_change("reload", actor, model_name)
        log.info("reloaded: inspecting with %s", model_name)

    def activate_model(
        self, actor: str, name: str, product: str | None, *, relearn: bool = False
    ) -> list[str]:
        """Switch to an installed bundle, and return sentences that describe the outcome."""
        subject = format_model_label(name, product)
        with self._settings_lock, self.journal.record_errors(actor, "activate", subject):
            current_product = self._coil_tracker.current_coil.product
            result = self._model_manager.activate_model(
                name, product, relearn=relearn, current_product=current_product
            )
            return self._report_activation("activate", actor, product, result)

    def roll_back_model(self, actor: str, product: str | None) -> list[str]:
        """Undo the latest activation, and return sentences that describe the outcome."""
        subject = format_model_label("the model", product)
        with self._settings_lock, self.journal.record_errors(actor, "rollback", subject):
            result = self._model_manager.roll_back_model(product)
            return self._report_activation("rollback", actor, product, result)

    def start_learning(self, actor: str, duration_s: float) -> LearningJob:
        """Start to learn the surface of the passing strip, from at most `duration_s` of it."""
        subject = f"{duration_s:g} s of {self._coil_tracker.current_coil.product}"
        with self.journal.record_errors(actor, "start learning", subject):
            if self.learning_job and self.learning_job.is_running:
                raise UserError("the appliance is learning already: wait until that has finished")
        self.journal.record_entry("start learning", actor, subject)
        self.learning_job = LearningJob(
            self._model_manager, self._coil_tracker, self._pipelines, self.journal, self._clock
        )
        self.learning_job.start(actor, duration_s)
        return self.learning_job

    def _validate_operator_signal(self, actor: str, signal: Signal, coil: Coil) -> None:
        if signal.end and not (coil.is_open and signal.coil in (None, coil.name)):
            raise UserError(f"coil {signal.coil} is not open" if signal.coil else "no coil is open")
        changes_coil = signal.end or signal.coil not in (None, coil.name)
        if changes_coil and self._coil_tracker.get_repeating_sender() not in (None, actor):
            state = f"coil {coil.name}" if coil.is_open else "no open coil"
            raise UserError(
                f"the plant keeps reporting {state}, so a manual start or end would split a coil's "
                "record: change the coil at the plant"
            )

    def _journal_coil_change(
        self, category: Category, actor: str, signal: Signal, previous_coil: Coil
    ) -> Coil:
        """Journal what `signal` has changed, and return the current coil."""
        coil = self._coil_tracker.current_coil
        details_by_action = {}
        if coil.id == previous_coil.id:
            if coil.product != previous_coil.product:
                details_by_action["set product"] = f"{coil.product} for {coil.name}"
            if coil.ordered_width_mm != previous_coil.ordered_width_mm:
                details_by_action["set width"] = f"{coil.ordered_width_mm:g} mm for {coil.name}"
        elif signal.end:
            details_by_action["end coil"] = previous_coil.name
        elif signal.coil:
            details_by_action["begin coil"] = coil.name
        for action, detail in details_by_action.items():
            self.journal.record_limited_entry(category, action, actor, detail)
        return coil

    def _get_current_detector(self) -> Detector:
        return self._model_manager.get_detector(self._coil_tracker.current_coil.product)

    def _report_activation(
        self, action: str, actor: str, product: str | None, result: ActivationResult
    ) -> list[str]:
        self._settings_journal.record_change(action, actor, result.label)
        log.info("%s: %s, by %s", action, result.label, actor)
        if self._get_current_detector() is self._model_manager.get_detector(product):
            return [*result.notes, f"The daemon now inspects with {result.label}."]
        current_product = self._coil_tracker.current_coil.product
        return [
            *result.notes,
            f"The daemon has loaded {result.label}. Product {current_product} keeps its model.",
        ]
