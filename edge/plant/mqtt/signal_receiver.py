"""Validates the messages on `mqtt.signal_topic` and applies them as line signals."""

import codecs
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage
from pydantic import ValidationError

from edge.application.commands import CommandService
from edge.common.errors import format_validation_error
from edge.domain.line_signal import Signal

MAX_SIGNAL_BYTES = 4096
_MAX_REASON_LENGTH = 200
_ACTOR = "MQTT"


class SignalReceiver:
    """Handles signal messages. One instance must serve every connection of a run."""

    def __init__(self, commands: CommandService, log_warning: Callable[[str], None]) -> None:
        self._commands = commands
        self._log_warning = log_warning
        self._last_coil_signal: Signal | None = None
        """The latest signal that was retained, or that began or ended a coil."""

    def handle_message(self, message: MQTTMessage) -> None:
        if not message.payload:  # An empty payload clears a retained message.
            return
        if len(message.payload) > MAX_SIGNAL_BYTES:
            self._log_warning(f"rejected a signal of over {MAX_SIGNAL_BYTES} bytes")
            self._journal_refusal(f"the message is over {MAX_SIGNAL_BYTES} bytes")
            return
        try:
            signal = Signal.model_validate_json(message.payload.removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            reason = format_validation_error(error)[:_MAX_REASON_LENGTH]
            self._log_warning(f"rejected a signal: {reason}")
            self._journal_refusal(reason)
            return
        # The broker repeats the retained message on every connection, even if it is out of date.
        is_redelivery = message.retain and signal == self._last_coil_signal
        if not is_redelivery:
            self._commands.apply_plant_signal(signal, is_initial_state=message.retain, actor=_ACTOR)
        if message.retain or signal.coil or signal.end:
            self._last_coil_signal = signal

    def _journal_refusal(self, reason: str) -> None:
        self._commands.journal.record_plant_refusal(_ACTOR, "signal", reason)
