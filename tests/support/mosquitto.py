"""A real broker on loopback, and a client that validates every message against its schema."""

import json
import threading

import pytest
from jsonschema import Draft202012Validator
from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks import broker
from tests.support.commands import REPOSITORY_ROOT

SCHEMA_NAMES_BY_SUBTOPIC = {"events": "event", "coils": "coil", "status": "status"}


def load_schema_validator(schema_name):
    """Load a published schema, modified so that it also rejects undocumented fields."""

    def forbid_additional_properties(node):
        return node | {"additionalProperties": False} if node.get("type") == "object" else node

    schema_text = (REPOSITORY_ROOT / f"docs/schemas/{schema_name}.json").read_text()
    Draft202012Validator.check_schema(json.loads(schema_text))
    return Draft202012Validator(json.loads(schema_text, object_hook=forbid_additional_properties))


class Mosquitto(broker.Mosquitto):
    """A broker that is not started yet. `settings` is an `[mqtt]` table that connects to it."""

    def __init__(self, directory):
        if not broker.MOSQUITTO_EXECUTABLE:
            pytest.skip("needs the mosquitto package")
        super().__init__(directory)
        self.settings = {"host": "127.0.0.1", "port": self.port, "tls": False}
        self._subscribers = []

    def start(self, *config_lines):
        super().start(*config_lines)
        return self

    def subscribe(self, topic="#"):
        subscriber = Subscriber(self.port, topic)
        self._subscribers.append(subscriber)
        return subscriber

    def close(self):
        for subscriber in self._subscribers:
            subscriber.client.disconnect()
            subscriber.client.loop_stop()
        self.kill()


class Subscriber:
    """An MQTT client that collects messages. It does not reconnect."""

    def __init__(self, port, topic):
        self._raw_messages = []
        self._validated_count = 0
        self._payloads = {subtopic: [] for subtopic in SCHEMA_NAMES_BY_SUBTOPIC}
        self._validators = {
            subtopic: load_schema_validator(schema_name)
            for subtopic, schema_name in SCHEMA_NAMES_BY_SUBTOPIC.items()
        }
        subscribed_event = threading.Event()
        self.client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_message = lambda _client, _userdata, message: self._raw_messages.append(message)
        client.on_subscribe = lambda *_: subscribed_event.set()
        client.connect("127.0.0.1", port)
        client.subscribe(topic, qos=1)
        client.loop_start()
        assert subscribed_event.wait(10)

    def get_payloads(self, subtopic):
        """Validate new messages, and return every payload that was received on `subtopic`."""
        for message in self._raw_messages[self._validated_count :]:
            self._validated_count += 1
            if message.topic.startswith("edge-inspect/"):
                _, appliance_name, message_subtopic = message.topic.split("/")
                payload = json.loads(message.payload)
                self._validators[message_subtopic].validate(payload)
                assert payload["box"] == appliance_name
                self._payloads[message_subtopic].append(payload)
        return self._payloads[subtopic]

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(10)
