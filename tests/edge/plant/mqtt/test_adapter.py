"""The MQTT adapter, tested against a real broker."""

import json

import pytest

from edge.domain.line_signal import Signal
from edge.plant.mqtt import adapter, outbox_publisher
from edge.store import outbox
from edge.store.reader import open_read_only
from edge.store.reviews import Author, review_events
from edge.strip.position.calibration import CoilRegion
from tests.support.mosquitto import load_schema_validator
from tests.support.polling import wait_until
from tests.support.record_factories import save_coil
from tests.support.stored_records import read_stored_coils

SIGNAL_TOPIC = "line/1"


def count_outbox_messages(appliance):
    appliance.wait_for_store()
    with open_read_only(appliance.data_dir) as db:
        return outbox.count_pending_messages(db)


def is_connected(appliance):
    [link] = appliance.get_status().links
    return link.is_connected


def has_problem(appliance, expected_text):
    return any(expected_text in problem for problem in appliance.get_status().problems)


@pytest.fixture
def connect_appliance(start_appliance, broker):
    """A function that starts an appliance, and waits until it has connected to the broker."""

    def start_and_connect(**mqtt_settings):
        appliance = start_appliance(mqtt=broker.settings | mqtt_settings)
        wait_until(lambda: is_connected(appliance))
        return appliance

    return start_and_connect


def test_status_is_retained_and_updated(connect_appliance, broker):
    broker.start()
    appliance = connect_appliance(name="line-1")
    subscriber = broker.subscribe("edge-inspect/line-1/status")
    assert wait_until(lambda: subscriber.get_payloads("status"))[0]["state"] == "starting"
    appliance.alarms.raise_defect_alarm("scratches", "a scratch", 7)
    wait_until(lambda: subscriber.get_payloads("status")[-1]["alarms"])
    appliance.close()
    late_subscriber = broker.subscribe()
    retained_status = wait_until(lambda: late_subscriber.get_payloads("status"))[0]
    assert retained_status["reason"] == "the daemon has stopped"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_backlog_is_published_in_order_and_deleted(start_appliance, broker, protocol):
    appliance = start_appliance(mqtt=broker.settings | {"protocol": protocol})
    save_coil(appliance.store, [{"crop": None}] * 250, name="a/+/#")
    wait_until(lambda: has_problem(appliance, "cannot reach the broker"))
    wait_until(lambda: count_outbox_messages(appliance) == 251)
    subscriber = broker.start().subscribe()
    appliance.close()
    [coil_payload] = wait_until(lambda: subscriber.get_payloads("coils"))
    assert (coil_payload["coil"]["coil"], coil_payload["coil"]["events"]) == ("a/+/#", 250)
    event_ids = [payload["event"]["id"] for payload in subscriber.get_payloads("events")]
    assert event_ids[-250:] == list(range(1, 251))
    with open_read_only(appliance.data_dir) as db:
        assert outbox.count_pending_messages(db) == 0


def test_message_without_subscriber_is_retried_until_grace_period_ends(
    connect_appliance, broker, monkeypatch
):
    coil_subscriber = broker.start().subscribe("+/+/coils")
    appliance = connect_appliance()
    save_coil(appliance.store, [{}])
    wait_until(lambda: coil_subscriber.get_payloads("coils"))
    event_subscriber = broker.subscribe("+/+/events")
    wait_until(lambda: event_subscriber.get_payloads("events"))

    event_subscriber.client.disconnect()
    monkeypatch.setattr(outbox_publisher, "_SUBSCRIBER_GRACE_PERIOD_S", 0)
    monkeypatch.setattr(outbox_publisher, "_DELETE_DELAY_S", 0)
    monkeypatch.setattr(adapter, "_STATUS_INTERVAL_S", 0.1)
    save_coil(appliance.store, [{}])
    wait_until(lambda: count_outbox_messages(appliance) == 0)


def test_recently_accepted_message_is_resent_after_broker_crash(
    connect_appliance, broker, monkeypatch
):
    monkeypatch.setattr(outbox_publisher, "_DELETE_DELAY_S", 600)
    first_subscriber = broker.start().subscribe()
    appliance = connect_appliance()
    save_coil(appliance.store, [{}])
    wait_until(lambda: first_subscriber.get_payloads("coils"))
    broker.kill()
    second_subscriber = broker.start().subscribe()
    resent_payloads = wait_until(lambda: second_subscriber.get_payloads("events"))
    assert resent_payloads[0] == first_subscriber.get_payloads("events")[0]


def test_denied_message_is_kept_and_reported_as_problem(connect_appliance, broker):
    acl_path = broker.directory / "acl"
    acl_path.write_text("topic +/+/status\ntopic +/+/coils\n")
    broker.start("allow_anonymous true", f"acl_file {acl_path}").subscribe()
    appliance = connect_appliance()
    save_coil(appliance.store, [{"crop": None}] * 120)
    wait_until(lambda: has_problem(appliance, "/events (Not authorized)"))
    broker.kill()
    subscriber = broker.start().subscribe()
    wait_until(lambda: len({event["key"] for event in subscriber.get_payloads("events")}) == 120)


def test_review_republishes_records_under_the_same_keys(start_appliance, broker):
    subscriber = broker.start().subscribe()
    appliance = start_appliance(mqtt=broker.settings)
    event_ids = range(1, 31)
    periodic_events = [
        {"region": CoilRegion(1.3 * index, 1.3 * index + 0.02, 300, 310, 200)}
        for index in event_ids
    ]
    save_coil(appliance.store, periodic_events, name="A", rules=[{"repeating": True}])
    author = Author("inspector", "oil spots")
    appliance.store.submit_task(
        lambda db: review_events(db, event_ids, author, "dismissed")
    ).result()
    wait_until(lambda: len(subscriber.get_payloads("coils")) == 2)

    held_coil, passed_coil = subscriber.get_payloads("coils")
    assert (held_coil["coil"]["verdict"], passed_coil["coil"]["verdict"]) == ("hold", "pass")
    assert held_coil["coil"]["repeats"] and held_coil["shortened"]
    assert held_coil["key"] == passed_coil["key"]
    payloads = subscriber.get_payloads("events")
    original, reviewed = (payload for payload in payloads if payload["key"] == payloads[0]["key"])
    assert original["id"] != reviewed["id"] and original["sequence"] < reviewed["sequence"]
    assert (original["event"]["review"], reviewed["event"]["review"]) == (None, "dismissed")


def test_valid_signal_is_applied_and_invalid_signals_are_rejected(
    connect_appliance, broker, caplog
):
    plant_client = broker.start().subscribe()
    appliance = connect_appliance(signal_topic=SIGNAL_TOPIC)
    invalid_payloads = [b"{", b"[]", b"{}", b"\xff"]
    invalid_payloads += [b'{"coil": 7}', b'{"coil": "a\\nb"}', b'{"length_m": NaN}']
    large_payloads = [b'{"coil": "X"' + b" " * 5000 + b"}", b"[" * 4000, b"x" * 200_000]
    for payload in [*invalid_payloads, *large_payloads, b""]:
        plant_client.publish(SIGNAL_TOPIC, payload)
    valid_signal = {"coil": "Größe 7", "product": "thin", "length_m": 0, "speed_m_min": 60}
    load_schema_validator("signal").validate(valid_signal)
    plant_client.publish(SIGNAL_TOPIC, json.dumps(valid_signal).encode("utf-8-sig"))

    wait_until(lambda: appliance.get_status().coil.kind == "named")
    coil = appliance.get_status().coil
    assert (coil.id, coil.name, coil.product) == (2, "Größe 7", "thin")
    assert caplog.text.count("rejected a signal") >= len(invalid_payloads)
    assert "Traceback" not in caplog.text


def test_retained_coil_signal_is_joined_late_and_applied_once(start_appliance, broker):
    retained_signal = '{"coil": "A", "length_m": 700}'
    broker.start().subscribe().publish(SIGNAL_TOPIC, retained_signal, retain=True)
    appliance = start_appliance(mqtt=broker.settings | {"signal_topic": SIGNAL_TOPIC})
    wait_until(lambda: appliance.get_status().coil.name == "A")
    assert appliance.get_status().coil.joined_late
    wait_until(lambda: is_connected(appliance))
    appliance.application.commands.apply_plant_signal(Signal(end=True))

    broker.kill()
    wait_until(lambda: not is_connected(appliance))
    plant_client = broker.start().subscribe()
    plant_client.publish(SIGNAL_TOPIC, retained_signal, retain=True)
    wait_until(lambda: is_connected(appliance))

    def try_to_begin_next_coil():
        plant_client.publish(SIGNAL_TOPIC, '{"coil": "B"}')
        return appliance.get_status().coil.name == "B"

    wait_until(try_to_begin_next_coil)
    appliance.wait_for_store()
    assert [coil["coil"] for coil in read_stored_coils(appliance.data_dir)] == ["A", "B"]
