"""Command-line syntax, config keys, and the JSON output of commands that need no store."""

import json
import re
import shutil

import pytest

from tests.contracts.snapshot import assert_matches_snapshot, describe_structure
from tests.contracts.support import (
    DATA_DIRECTORY_FIXTURE,
    RECORDING_FIXTURE,
    parse_json_lines,
    run_command,
    run_inspect,
)

COMPLETE_CONFIG = """
data_dir = "data"
[line]
speed_m_min = 120
top_speed_m_min = 300
stale_s = 3
product = "thin"
rolls_mm = { "work roll" = 620 }
[[cameras]]
name = "top"
source = "sim"
mode = "line"
bit_depth = 12
features = { ExposureTime = 80.0 }
timeout_s = 5
max_wait_s = 0.25
rotate_deg = 90
face = "bottom"
drive_side = "right"
offset_mm = -5
distance_m = 2
mm_per_px = 0.5
row_pitch_mm = 0.5
rows_per_s = 8000
min_brightness = 28
min_focus = 0.8
min_width_px = 100
[model]
bundle = "strip-net"
pinned = true
runtime = "onnxruntime"
screen = false
thresholds = { scratches = 0.5 }
accepted = true
[products.thin]
head_m = 1
tail_m = 1
max_gap_m = 1
[[products.thin.rules]]
name = "long scratches"
verdict = "reject"
classes = ["scratches"]
face = "top"
min_score = 0.5
min_length_mm = 200
min_width_mm = 1
min_area_mm2 = 1
repeating = true
max_count = 2
max_length_m = 5
per_m = 100
[alarms]
defects = "holding"
not_inspecting = false
[retention]
min_free_mb = 2000
crop_days = 90
record_days = 3650
[console]
listen = "127.0.0.1:8470"
token = "0123456789abcdef"
certificate = "console.pem"
key = "console.key"
[[console.users]]
name = "pulpit"
token = "fedcba9876543210"
rights = ["view", "acknowledge", "signal", "judge", "manage"]
[modbus]
listen = "127.0.0.1:5020"
writers = ["127.0.0.1"]
word_order = "low-first"
text_order = "high-first"
[mqtt]
host = "127.0.0.1"
port = 8883
protocol = "3.1.1"
tls = true
ca_file = "ca.pem"
cert_file = "client.pem"
key_file = "client.key"
username = "line-1"
password = "example"
prefix = "mill"
name = "line-1"
signal_topic = "mill/signal"
"""


def describe_command(*command):
    """Parse `--help` recursively, without the descriptions."""
    usage, *sections = re.split(r"\n\n(?=\S)", run_command(*command, "--help").stdout)
    description = {"usage": " ".join(usage.split("\n\n")[0].split())}
    for section in sections:
        heading, _, body = section.partition(":\n")
        if heading not in ("Arguments", "Options", "Commands"):
            continue
        description[heading] = entries = {}
        for entry in re.split(r"\n(?=  \S)", body):
            syntax, *remainder = re.split(r"\s{2,}", entry.strip(), maxsplit=1)
            if heading == "Commands":
                entries[syntax] = describe_command(*command, syntax)
            else:
                text = " ".join("".join(remainder).split())
                constraints = re.search(r"\[(default: .*|required|[^\[]*[<>]=?[^\[]*)\]$", text)
                entries[syntax] = constraints[1] if constraints else None
    return description


@pytest.mark.parametrize("program", ["edge-inspect", "edge-train", "edge-export"])
def test_help_lists_the_same_syntax(program):
    assert_matches_snapshot(f"help-{program}", describe_command(program))


def test_version_prints_the_program_name():
    assert re.fullmatch(r"edge-inspect \d+\.\d+\S*\n", run_inspect("--version"))


@pytest.fixture
def config_path(tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(DATA_DIRECTORY_FIXTURE / "events.db", tmp_path / "data")
    return tmp_path / "site.toml"


def test_config_accepts_every_key(config_path):
    config_path.write_text(COMPLETE_CONFIG)
    assert "A-100" in run_inspect("coils", "--config", config_path)


@pytest.mark.parametrize("table", ["", *re.findall(r"^\[.*\]$", COMPLETE_CONFIG, re.MULTILINE)])
def test_config_rejects_an_unknown_key(config_path, table):
    config_path.write_text(COMPLETE_CONFIG.replace(f"{table}\n", f"{table}\nzzzz = 1\n", 1))
    result = run_command("edge-inspect", "coils", "--config", config_path, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert "zzzz" in result.stderr


def test_detect_output_fields():
    image_path = RECORDING_FIXTURE / "00000001.png"
    detections = parse_json_lines(run_inspect("detect", image_path, "--format", "json"))
    csv_header = run_inspect("detect", image_path, "--format", "csv").splitlines()[0]
    assert_matches_snapshot("detect", {"json": describe_structure(detections), "csv": csv_header})


def test_bench_output_fields(config_path):
    config_path.write_text('data_dir = "data"\n')
    options = "--seconds", 1, "--width-px", 256, "--format", "json"
    report = json.loads(run_inspect("bench", "--config", config_path, *options))
    assert_matches_snapshot("bench", describe_structure(report))


def test_check_output_fields_and_exit_status_without_a_camera(config_path):
    config_path.write_text('data_dir = "data"\n[retention]\nmin_free_mb = 1\n')
    options = "--config", config_path, "--format", "json"
    result = run_command("edge-inspect", "check", *options, check=False)
    findings = parse_json_lines(result.stdout)
    assert result.returncode == 3, result.stdout
    assert {"ok", "to do"} <= {finding["outcome"] for finding in findings}
    assert_matches_snapshot("check", describe_structure(findings))
