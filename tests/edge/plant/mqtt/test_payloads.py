import json

from edge.domain.line_signal import Signal
from edge.plant.mqtt.payloads import encode_record_message
from edge.store.outbox import OutboxMessage
from tests.support.mosquitto import load_schema_validator

LARGE_COIL = {"id": 1, "repeats": [{"events": list(range(9000))}] * 300}
SMALL_COIL = {"id": 1}


def build_coil_payload(record):
    message = OutboxMessage(sequence_number=5, kind="coil", record=record)
    return json.loads(encode_record_message("line-1", "store", message))


def test_record_message_truncates_long_lists():
    payload = build_coil_payload(LARGE_COIL)
    assert payload["coil"]["repeats"] == [{"events": list(range(20))}] * 20
    assert payload["shortened"]
    assert not build_coil_payload(SMALL_COIL)["shortened"]


def test_record_message_id_differs_when_sequence_number_is_reused():
    assert build_coil_payload(LARGE_COIL)["id"] != build_coil_payload(SMALL_COIL)["id"]


def test_published_signal_schema_matches_signal_model():
    model_properties = Signal.model_json_schema()["properties"]
    for field_schema in model_properties.values():
        field_schema.pop("title", None)
    assert load_schema_validator("signal").schema["properties"] == model_properties
