"""One session that exercises every write operation of the daemon.

`test_live_session` checks what it observes, and `generate_fixtures` saves its data directory.
"""

import json
import shutil

from PIL import Image

from edge.capture.simulator import Simulator
from tests.contracts.support import (
    FIXTURE_DIRECTORY,
    RECORDING_FIXTURE,
    find_free_port,
    read_registers,
    run_inspect,
    start_daemon,
    wait_until,
    write_registers,
)

LIVE_SOURCE = "sim:width=640,rows_per_s=800"
TRAINING_OPTIONS = (
    *("--model", "strip-net-tiny", "--set", "width=4", "--set", "depth=1"),
    *("--batch", 2, "--device", "cpu"),
)
_CONFIG_TEMPLATE = """
data_dir = "data"
[line]
stale_s = 3600
rolls_mm = {{ "work roll" = 102 }}
[[cameras]]
name = "top"
source = {source}
mm_per_px = 1
row_pitch_mm = 1
timeout_s = 600
[model]
accepted = true
[alarms]
defects = "all"
not_inspecting = false
[retention]
min_free_mb = 1
[products.default]
[[products.default.rules]]
name = "any defect"
[products.thin]
head_m = 0.01
[[products.thin.rules]]
name = "roll mark"
verdict = "reject"
repeating = true
[[products.thin.rules]]
classes = ["patches"]
face = "top"
min_length_mm = 20
max_count = 2
per_m = 10
"""


def write_config(directory, source, broker_port=None, modbus_port=None):
    text = _CONFIG_TEMPLATE.format(source=json.dumps(str(source)))
    if broker_port:
        text += f'[mqtt]\nhost = "127.0.0.1"\nport = {broker_port}\ntls = false\nname = "line-1"\n'
    if modbus_port:
        text += f'[modbus]\nlisten = "127.0.0.1:{modbus_port}"\nwriters = ["127.0.0.1"]\n'
    config_path = directory / "site.toml"
    config_path.write_text(text)
    return config_path


def find_defect_gain(class_name):
    """Return the brightness multiplier of the simulator's first defect of `class_name`."""
    simulator = Simulator(seed=1, width_px=2048)
    defects = (defect for index in range(100) for defect in simulator.planted(sheet=index))
    return next(gain for name, _, gain in defects if name == class_name)


def render_strip(start_row, row_count, width_px, defects=(), margin_px=0):
    """Render clean strip, and apply each `(gain, x, y)` of `defects`."""
    simulator = Simulator(seed=0, width_px=width_px, margin_px=margin_px, defect_chance=0)
    pixels = simulator.rows(start=start_row, count=row_count).astype(float)
    for gain, x, y in defects:
        pixels[y : y + gain.shape[0], x : x + gain.shape[1]] *= gain
    return pixels.clip(0, 255).astype("uint8")


def write_training_dataset(directory):
    gain = find_defect_gain("patches")
    height, width = gain.shape
    for split, image_count in ("train", 6), ("val", 2):
        for kind in "images", "labels":
            (directory / kind / split).mkdir(parents=True)
        for index in range(image_count):
            offset = 8 + 6 * index
            start_row = 192 * index + 2048 * (split == "val")
            pixels = render_strip(start_row, 192, 192, [(gain, offset, offset)])
            Image.fromarray(pixels).save(directory / f"images/{split}/{split}{index}.png")
            box = offset + width / 2, offset + height / 2, width, height
            label = " ".join(["0", *(str(value / 192) for value in box)])
            (directory / f"labels/{split}/{split}{index}.txt").write_text(label)
    (directory / "classes.txt").write_text("patches\n")
    return directory


def run_session(directory, broker_port):
    """Replay the recording into a new store, then operate a live daemon on that store.

    Returns:
        The observed responses by name.
    """
    config_path = write_config(directory, RECORDING_FIXTURE, broker_port)
    run_inspect("run", "--config", config_path, "--listen", "127.0.0.1:0")
    modbus_port, responses = find_free_port(), {}
    write_config(directory, LIVE_SOURCE, broker_port, modbus_port)
    with start_daemon(config_path) as client:
        responses["replayed events"] = client.get_json("/api/events?coil=A-100")
        responses["replayed coils"] = client.get_json("/api/coils?text=-100")
        _review_events(client, responses)
        _operate_line(client, modbus_port, responses)
        _manage_models(client, config_path, responses)
        responses["GET /api/journal"] = wait_until(lambda: _get_complete_journal(client))
    return responses


def get_learning_result(client):
    state = client.get_json("/api/learn")
    if state["state"] == "failed":  # Under CPU load, too few rows may have arrived.
        client.post_json("/api/learn", {"seconds": 15}, 202)
    return state if state["state"] == "learned" else None


def _get_complete_journal(client):
    journal = client.get_json("/api/journal")
    return journal if journal[-1]["action"] == "reload" else None


def _review_events(client, responses):
    events = responses["replayed events"]
    event_ids = [event["id"] for event in events]
    dismissal = {"events": event_ids, "review": "dismissed"}
    responses["POST /api/reviews 409"] = client.post_json("/api/reviews", dismissal, 409)
    review = client.post_json("/api/reviews", dismissal | {"note": "oil"})
    responses["POST /api/reviews"] = review
    responses["POST /api/reviews/ID/undo"] = client.post_json(
        f"/api/reviews/{review['action']}/undo", {"note": "not oil"}
    )
    x0, y0, x1, y1 = events[0]["box_px"]
    correction = {"events": event_ids[:1], "class": "dent", "box_px": [x0 + 2, y0, x1 - 2, y1]}
    client.post_json("/api/reviews", correction | {"note": "reclassified"})
    client.post_json("/api/reviews", {"events": event_ids[1:-1]})
    [scratch, *_] = client.get_json("/api/events?coil=B-100")
    client.post_json(
        "/api/reviews", {"events": [scratch["id"]], "review": "accepted", "note": "ok"}
    )
    for locked in True, False, True:
        client.post_json(f"/api/coils/{events[0]['coil_id']}/lock", {"locked": locked}, 204)


def _operate_line(client, modbus_port, responses):
    signal = {"coil": "D-200", "product": "thin"}
    responses["POST /api/line"] = client.post_json("/api/line", signal)
    client.post_json("/api/line", signal | {"product": "default"})
    wait_until(lambda: client.get_json("/api/events?coil=D-200"))
    wait_until(lambda: client.get_json("/api/status")["alarms"])
    client.post_json("/api/alarms/shelve", {"class": "crazing", "minutes": 60}, 204)

    def get_live_view():
        view = client.get_json("/api/live")
        return view if view["cameras"][0].get("marks") and view["events"] else None

    responses["GET /api/live"] = wait_until(get_live_view)

    def pause_view():
        # The request is refused if the rows leave the buffer first.
        [camera] = client.get_json("/api/live")["cameras"]
        response = client.post("/api/live/pause", json={"run": camera["run"]})
        if response.status_code != 200:
            return None
        responses["POST /api/live/pause"] = response.json()
        top, end = camera["slices"][-1]["top"], camera["slices"][-1]["end"]
        body = response.json() | {"class": "dent", "box_px": [200, top, 260, min(end, top + 60)]}
        response = client.post("/api/events", json=body)
        return response.json() if response.status_code == 200 else None

    responses["POST /api/events"] = wait_until(pause_view)
    write_registers(modbus_port, 301, "H", 1)
    responses["registers 0"] = read_registers(modbus_port, 0, "8Hi64s64s")
    responses["registers 100"] = read_registers(modbus_port, 100, "i4H4i64s64s")
    for path in "/api/status", "/api/system":
        responses[f"GET {path}"] = client.get_json(path)
    responses["GET /healthz"] = client.get("/healthz").json()
    client.post_json("/api/alarms/acknowledge", {"up_to": 10**6}, 204)
    defect_id = responses["registers 100"][0]
    wait_until(lambda: client.get(f"/api/events/{defect_id}").status_code == 200)
    responses["last defect"] = client.get_json(f"/api/events/{defect_id}")
    client.post_json("/api/line", {"end": True})
    client.post_json("/api/line", {"coil": "E-200"})


def _manage_models(client, config_path, responses):
    bundle_directory = shutil.copytree(FIXTURE_DIRECTORY / "bundle-2", config_path.parent / "small")
    run_inspect("models", "activate", bundle_directory, "--config", config_path)

    responses["GET /api/learn before"] = client.get_json("/api/learn")
    responses["POST /api/learn"] = client.post_json("/api/learn", {"seconds": 5}, 202)
    responses["GET /api/learn"] = learned = wait_until(lambda: get_learning_result(client))
    responses["POST /api/learn/confirm"] = client.post_json("/api/learn/confirm", {"clean": []})
    activation = {"name": learned["name"]}
    responses["POST /api/models/activate"] = client.post_json("/api/models/activate", activation)
    responses["POST /api/models/rollback"] = client.post_json("/api/models/rollback")
    client.post_json("/api/models/activate", activation)
    client.post_json("/api/models/activate", activation | {"product": "thin"})
    responses["GET /api/models"] = client.get_json("/api/models")
    client.post_json("/api/line", {"end": True})
    wait_until(
        lambda: [coil for coil in client.get_json("/api/coils?coil=E-200") if coil["verdict"]]
    )
    client.post_json("/api/reload", expected_status=204)
