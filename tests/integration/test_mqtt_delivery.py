"""End-to-end MQTT delivery, with daemon processes and a real broker."""

import contextlib
import json

import pytest

from edge.store.reader import RecordFilter, read_events
from tests.support.commands import inspect_source
from tests.support.daemon import DaemonProcess
from tests.support.mosquitto import Mosquitto
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_coils, read_stored_events


@pytest.fixture(name="broker")
def start_broker(tmp_path):
    with contextlib.closing(Mosquitto(tmp_path)) as mosquitto:
        yield mosquitto.start()


@pytest.fixture
def config_path(broker, tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(f"mqtt = {{ host = '127.0.0.1', port = {broker.port}, tls = false }}")
    return path


def get_latest_records(kind, appliance_name, *subscribers):
    """Return the newest version of each record, as the documentation tells subscribers to."""
    payloads = [
        payload
        for subscriber in subscribers
        for payload in subscriber.get_payloads(f"{kind}s")
        if payload["box"] == appliance_name
    ]
    payloads.sort(key=lambda payload: payload["sequence"])
    records_by_key = {payload["key"]: payload[kind] for payload in payloads}
    return sorted(records_by_key.values(), key=lambda record: record["id"])


def read_events_as_json(data_dir):
    """Return every stored event, including withdrawn ones, with tuples converted to lists."""
    return json.loads(
        json.dumps(list(read_events(data_dir, RecordFilter(), include_withdrawn=True)))
    )


def wait_for_appliance_name(daemon):
    return wait_until(lambda: daemon.log.partition("under edge-inspect/")[2]).split()[0]


def wait_for_new_events(*daemons):
    initial_counts = {daemon: len(read_stored_events(daemon.data_dir)) for daemon in daemons}
    wait_until(
        lambda: all(
            len(read_stored_events(daemon.data_dir)) > initial_count + 1
            for daemon, initial_count in initial_counts.items()
        )
    )


def test_every_event_is_delivered_despite_broker_and_daemon_crashes(broker, config_path, tmp_path):
    early_subscriber = broker.subscribe()
    with contextlib.ExitStack() as cleanup:

        def start_daemon_with_seed(seed):
            source = f"sim:seed={seed},width=640,rows_per_s=2500"
            arguments = "run", "--config", config_path, "--source", source
            daemon = DaemonProcess(*arguments, data_dir=tmp_path / f"appliance{seed}")
            cleanup.callback(daemon.kill)
            return daemon

        first_daemon, second_daemon = start_daemon_with_seed(1), start_daemon_with_seed(2)
        first_name = wait_for_appliance_name(first_daemon)
        second_name = wait_for_appliance_name(second_daemon)
        wait_until(
            lambda: (
                {payload["box"] for payload in early_subscriber.get_payloads("events")}
                == {first_name, second_name}
            )
        )

        broker.kill()
        wait_for_new_events(first_daemon, second_daemon)
        second_daemon.kill()
        broker.start()
        second_daemon = start_daemon_with_seed(2)
        assert wait_for_appliance_name(second_daemon) == second_name != first_name
        wait_for_new_events(first_daemon, second_daemon)

        late_subscriber = broker.subscribe()  # Until now, the new broker has had no subscriber.
        wait_for_new_events(first_daemon, second_daemon)
        assert second_daemon.stop() == 0
        wait_until(lambda: get_latest_records("event", first_name, late_subscriber))

        first_daemon.kill()
        last_will = {"box": first_name, "online": False, "reason": "the connection was lost"}
        wait_until(
            lambda: any(
                last_will.items() <= status.items()
                for status in late_subscriber.get_payloads("status")
            )
        )
        first_daemon = start_daemon_with_seed(1)
        assert wait_for_appliance_name(first_daemon) and first_daemon.stop() == 0

    subscribers = early_subscriber, late_subscriber

    def assert_store_was_delivered(data_dir, appliance_name):
        events, coils = read_events_as_json(data_dir), read_stored_coils(data_dir)
        wait_until(lambda: get_latest_records("coil", appliance_name, *subscribers) == coils, 10)
        assert get_latest_records("event", appliance_name, *subscribers) == events
        assert len(events) > 6

    assert_store_was_delivered(first_daemon.data_dir, first_name)
    assert_store_was_delivered(second_daemon.data_dir, second_name)
    # Two payloads have the same ID only if they are identical.
    payloads = early_subscriber.get_payloads("events") + late_subscriber.get_payloads("events")
    assert len({payload["id"] for payload in payloads}) == len(set(map(str, payloads)))


def test_finite_source_delivers_every_record_before_exit(broker, config_path, tmp_path):
    subscriber, data_dir = broker.subscribe(), tmp_path / "data"
    inspect_source("sim:rows=4096,width=640", data_dir, "--config", config_path)
    [coil_payload] = wait_until(lambda: subscriber.get_payloads("coils"), 10)
    assert [coil_payload["coil"]] == read_stored_coils(data_dir)
    delivered_events = get_latest_records("event", coil_payload["box"], subscriber)
    assert delivered_events == read_events_as_json(data_dir)
    assert coil_payload["coil"]["events"] > 0
