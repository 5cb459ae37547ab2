"""Write the recording, data directory and checkpoint fixtures that do not exist yet.

Run `python -m tests.contracts.generate_fixtures`. The committed fixtures were written by commit
58ccc09 and must never be regenerated: they represent what installed appliances have on disk.
"""

import json
import shutil
import tempfile
from pathlib import Path

from PIL import Image

from tests.contracts import scenario, support


def generate_recording(directory):
    patch, scratch = map(scenario.find_defect_gain, ("patches", "scratches"))
    roll_marks = [(patch, 200, 100 + 320 * index) for index in range(6)]
    pixels = scenario.render_strip(0, 3584, 512, [*roll_marks, (scratch, 330, 2110)], margin_px=48)
    camera = {"name": "top", "mode": "line", "mm_per_px": 1, "row_pitch_mm": 1}
    entries = [{"format_version": 1, "camera": camera}]
    entries_before_frame = {
        0: {"coil": "A-100", "product": "thin"},
        4: {"coil": "B-100"},
        5: {"lost": {"cause": "dropped", "detail": "frames were lost", "rows": 128}},
        6: {"coil": "C-100"},
    }
    for index in range(7):
        if index in entries_before_frame:
            entries.append(entries_before_frame[index])
        Image.fromarray(pixels[512 * index : 512 * (index + 1)]).save(directory / f"{index}.png")
        entries.append({"frame": f"{index}.png", "rows": 512})
    lines = (json.dumps(entry) + "\n" for entry in entries)
    (directory / "recording.jsonl").write_text("".join(lines))
    support.run_inspect("record", directory, "--out", support.RECORDING_FIXTURE)


def generate_data_directory(directory):
    # No broker listens on the port, so the messages remain in the outbox.
    with support.reserve_closed_port() as port:
        scenario.run_session(directory, port)
    data_directory = directory / "data"
    for product_directory in (data_directory / "samples").iterdir():
        for path in sorted(product_directory.iterdir())[3:]:
            path.unlink()
    support.query_store(data_directory, "PRAGMA wal_checkpoint(TRUNCATE)")
    ignored = shutil.ignore_patterns("ballast", "lock", "*.sock", "*-wal", "*-shm")
    shutil.copytree(data_directory, support.DATA_DIRECTORY_FIXTURE, ignore=ignored)


def generate_checkpoint(directory):
    dataset = scenario.write_training_dataset(directory / "steel")
    options = *scenario.TRAINING_OPTIONS, "--epochs", 4, "--out", directory / "run"
    checkpoint = directory / "run/checkpoint.safetensors"
    command = support.build_command("edge-train", "fit", dataset, *options)
    with support.start_process(command, directory / "fit.log") as process:
        support.wait_until(checkpoint.exists)
        process.kill()
    support.CHECKPOINT_FIXTURE.parent.mkdir()
    shutil.copy(checkpoint, support.CHECKPOINT_FIXTURE)


if __name__ == "__main__":
    for fixture_path, generate_fixture in (
        (support.RECORDING_FIXTURE, generate_recording),
        (support.DATA_DIRECTORY_FIXTURE, generate_data_directory),
        (support.CHECKPOINT_FIXTURE, generate_checkpoint),
    ):
        if not fixture_path.exists():
            with tempfile.TemporaryDirectory() as temporary_directory:
                generate_fixture(Path(temporary_directory))
