"""The structure of everything that the current code writes, serves and publishes."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest

from tests.contracts import scenario, support
from tests.contracts.snapshot import assert_matches_snapshot, describe_structure, mask_values
from tests.contracts.support import describe_npz, get_payloads, query_store, read_json

pytestmark = pytest.mark.timeout(900)

CLASS_NAMES = ["crazing", "inclusion", "patches", "pitted_surface", "rolled-in_scale", "scratches"]
JSON_COLUMNS = {
    "coils": ("basis", "reasons", "repeats"),
    "verdicts": ("basis", "reasons"),
    "reviews": ("before", "after"),
    "events": ("model_box",),
}


@pytest.fixture(name="session", scope="module")
def record_session(tmp_path_factory):
    directory = tmp_path_factory.mktemp("session")
    if support.MOSQUITTO:
        with support.start_broker(directory) as (port, messages):
            responses = scenario.run_session(directory, port)
    else:
        with support.reserve_closed_port() as port:
            responses, messages = scenario.run_session(directory, port), []
    return SimpleNamespace(responses=responses, messages=messages, directory=directory / "data")


def test_api_response_structures(session):
    nullable = "speed_m_min", "capacity_mpx_s", "brightness", "focus", "inspected_share"
    ignored_keys = {
        "POST /api/events": ("coils",),
        "GET /api/learn": ("suspects",),
        "POST /api/learn/confirm": ("suspects",),
        "GET /api/live": ("events", "coils"),
        "GET /api/system": ("problems", "gaps", "disk"),
    }
    structures = {
        name: describe_structure(response, nullable, ignored_keys.get(name, ("problems",)))
        for name, response in session.responses.items()
        if name.startswith(("GET", "POST"))
    }
    live_view = session.responses["GET /api/live"]
    structures["live event keys"] = list(live_view["events"][0])
    structures["live coil keys"] = list(live_view["coils"][0])
    structures["disk keys"] = list(session.responses["GET /api/system"]["disk"])
    assert_matches_snapshot("api-structures", structures)


def test_learning_reports_suspect_classes(tmp_path):
    # These frames have roll marks throughout, so `patches` becomes a suspect class.
    source = (
        f'gst:multifilesrc location="{support.RECORDING_FIXTURE}/%08d.png" index=1 start-index=1 '
        "stop-index=4 loop=true caps=image/png ! pngdec ! identity sleep-time=250000"
    )
    config_path = scenario.write_config(tmp_path, source)
    with support.start_daemon(config_path) as client:
        client.post_json("/api/learn", {"seconds": 3}, 202)
        support.wait_until(lambda: scenario.get_learning_result(client))
        result = client.post_json("/api/learn/confirm", {"clean": ["patches"]})
        crops = client.get("/api/learn/crops?name=patches")
    assert crops.headers["content-type"] == "image/png"
    assert any(suspect["clean"] for suspect in result["suspects"])
    assert_matches_snapshot("suspects", describe_structure(result["suspects"]))


def test_journal_action_names(session):
    entries = session.responses["GET /api/journal"]
    actions = {f"{entry['action']} by {entry['person']}" for entry in entries}
    assert_matches_snapshot("journal-actions", sorted(actions))


def test_recording_replays_to_the_events_of_the_released_version(session, tmp_path):
    store = support.DATA_DIRECTORY_FIXTURE / "events.db"
    (tmp_path / store.name).write_bytes(store.read_bytes())
    expected_events = support.list_records("events", tmp_path, "--coil", "A-100")
    actual_events = session.responses["replayed events"]
    assert len(actual_events) == len(expected_events) == 6
    for actual, expected in zip(actual_events, expected_events, strict=True):
        assert actual["class"] == expected["model_class"]
        # INT8 kernels differ slightly between CPUs.
        assert actual["box_px"] == pytest.approx(expected["box_px"], abs=12)
        assert actual["score"] == pytest.approx(expected["score"], abs=0.15)
    fields = "coil", "product", "kind", "verdict", "length_m", "inspected_share"
    coils = [{key: coil[key] for key in fields} for coil in session.responses["replayed coils"]]
    assert_matches_snapshot("replayed-coils", coils)


def test_record_writes_the_same_recording_format(tmp_path):
    config_path = scenario.write_config(tmp_path, support.RECORDING_FIXTURE)
    output_directory = tmp_path / "recording"
    support.run_inspect("record", "--config", config_path, "--out", output_directory)
    assert support.list_files(output_directory) == support.list_files(support.RECORDING_FIXTURE)
    actual, expected = (
        support.parse_json_lines((directory / "recording.jsonl").read_text())
        for directory in (output_directory, support.RECORDING_FIXTURE)
    )
    assert actual == expected


def test_modbus_status_registers(session):
    _, inspecting, alarm, causes, alarm_count, state, *remainder = session.responses["registers 0"]
    is_stale, _, *constants = remainder
    # Under CPU load, dropped frames set the state to 0 for a few seconds.
    assert (inspecting, state) in ((1, 1), (0, 0))
    assert (alarm, causes, is_stale) == (1, 1, 0)
    assert alarm_count >= 1
    assert constants == [123456789, "D-200", "EDGE"]


def test_modbus_defect_registers(session):
    event = session.responses["last defect"]
    _, class_number, face, camera, score, *position_mm, class_name, coil = session.responses[
        "registers 100"
    ]
    assert (class_name, coil, face, camera) == (event["class"], "D-200", 1, 1)
    assert class_number == CLASS_NAMES.index(class_name) + 1
    assert 10 <= score <= 100
    # The registers hold the first detection, and the event may have grown since.
    start_mm, end_mm, left_mm, right_mm = position_mm
    assert 1000 * event["start_m"] - 64 <= start_mm < end_mm <= 1000 * event["end_m"] + 64
    assert event["left_mm"] - 64 <= left_mm < right_mm <= event["right_mm"] + 64


@pytest.mark.skipif(not support.MOSQUITTO, reason="requires the mosquitto package")
def test_mqtt_topics_and_payload_structures(session):
    events, coils, statuses = (
        get_payloads(session.messages, suffix) for suffix in ("events", "coils", "status")
    )
    structures = {
        "topics": sorted({f"{message.topic} qos {message.qos}" for message in session.messages}),
        "event": describe_structure([item for item in events if item["event"]["coil"] == "A-100"]),
        "coil": describe_structure([item for item in coils if item["coil"]["coil"] == "A-100"]),
        "online": describe_structure(
            next(status for status in statuses if status.get("alarms") and status["coil"]),
            ignored=("problems",),
        ),
        "offline": describe_structure(next(item for item in statuses if not item["online"])),
    }
    assert_matches_snapshot("mqtt-structures", structures)


def test_sql_schema(session):
    rows = query_store(session.directory, "SELECT name, sql FROM sqlite_master ORDER BY name")
    schema = {
        row["name"]: " ".join(re.sub(r"--.*", "", row["sql"]).split()) for row in rows if row["sql"]
    }
    for pragma in "user_version", "journal_mode":
        schema |= query_store(session.directory, f"PRAGMA {pragma}")[0]
    assert_matches_snapshot("sql-schema", schema)
    settings = {row["name"] for row in query_store(session.directory, "SELECT name FROM settings")}
    assert settings - {"age_s"} == {"alarms", "edge_references", "publish", "run_settings", "store"}


def test_stored_json_structures(session):
    coil_id = session.responses["replayed events"][0]["coil_id"]
    conditions = {"coils": f"id = {coil_id}", "reviews": "event_id = 1"}
    structures = {}
    for table, columns in JSON_COLUMNS.items():
        condition = conditions.get(table, f"coil_id = {coil_id}")
        rows = query_store(session.directory, f"SELECT * FROM {table} WHERE {condition}")
        for column in columns:
            values = [json.loads(row[column]) for row in rows if row[column]]
            structures[f"{table}.{column}"] = describe_structure(values)
    assert_matches_snapshot("stored-json", structures)


def test_track_columns_hold_the_same_values(session):
    query = """SELECT name, tracks.* FROM tracks JOIN coils ON coils.id = coil_id
        WHERE name LIKE '%-100' ORDER BY name"""
    assert_matches_snapshot("tracks", query_store(session.directory, query))


def test_model_directory_formats(session):
    model_directory = session.directory / "models"
    bundle_directory = model_directory / session.responses["GET /api/learn"]["name"]
    formats = {
        "active.json": describe_structure(read_json(model_directory / "active.json")),
        "last-run.json": read_json(model_directory / "last-run.json"),
        "bundle files": support.list_files(bundle_directory),
        "manifest.json": mask_values(read_json(bundle_directory / "manifest.json"), "surface.npz"),
        "surface.npz": describe_npz(bundle_directory / "surface.npz"),
    }
    assert_matches_snapshot("model-directory", formats)


def test_clean_sample_format(session):
    relative_path = min(support.list_files(support.DATA_DIRECTORY_FIXTURE / "samples"))
    path = session.directory / "samples" / relative_path
    with np.load(path) as arrays:
        assert list(arrays) == ["pixels", "about", "pixel_size_mm"]
        assert arrays["pixels"].dtype == np.uint8
    metadata = []
    for path in (session.directory / "samples").glob("*/*.npz"):
        with np.load(path) as arrays:
            metadata.append(json.loads(arrays["about"].item()))
    product, coil_id, _, camera, box, screened = next(row for row in metadata if row[2] == "C-100")
    assert (product, type(coil_id), camera, screened) == ("default", int, "top", False)
    assert [type(coordinate) for coordinate in box] == [int] * 4
