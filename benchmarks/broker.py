"""A Mosquitto broker that runs as a subprocess on the loopback interface."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.running import find_free_port, wait_until
from edge.common.errors import UserError

MOSQUITTO_EXECUTABLE = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


class Mosquitto:
    """A broker without persistence, so that killing it loses every queued message."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port = find_free_port()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, *config_lines: str) -> None:
        """Start the broker. `config_lines` replace the default, which allows anonymous clients."""
        if not MOSQUITTO_EXECUTABLE:
            raise UserError("the mosquitto executable was not found: install the mosquitto package")
        config_path = self.directory / "mosquitto.conf"
        lines = [f"listener {self.port} 127.0.0.1", "user root", "max_queued_messages 0"]
        lines += config_lines or ["allow_anonymous true"]
        config_path.write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen(
            [MOSQUITTO_EXECUTABLE, "-c", config_path], stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening, "the broker to start", timeout_s=10)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class RecordingBroker(Mosquitto):
    """A running broker with a subscriber that records every published event.

    Attributes:
        config_section: The `[mqtt]` table that connects a daemon to this broker.
        event_states: The latest published state of each event, by event ID.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.config_section = f'[mqtt]\nhost = "127.0.0.1"\nport = {self.port}\ntls = false\n'
        self.event_states: dict[int, str] = {}
        self.start()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = self._subscribe_to_events
        client.on_message = self._record_event
        client.reconnect_delay_set(1, 1)
        client.connect_async("127.0.0.1", self.port)
        client.loop_start()
        wait_until(client.is_connected, "the subscriber to connect")

    def wait_for_events(self, event_ids: set[int]) -> None:
        """Wait until the subscriber has received each of these events."""
        wait_until(
            lambda: event_ids <= self.event_states.keys(),
            "the subscriber to receive every stored event",
            timeout_s=20,
        )

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()
        self.kill()

    def _subscribe_to_events(self, client: Client, *_: object) -> None:
        client.subscribe("+/+/events", qos=1)

    def _record_event(self, _client: Client, _user_data: object, message: MQTTMessage) -> None:
        event = json.loads(message.payload)["event"]
        self.event_states[event["id"]] = event["state"]
