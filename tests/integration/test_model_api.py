"""Tests of learning and model activation through a running daemon."""

from pathlib import Path

from edge.inference.bundle import save_bundle
from tests.support.commands import run_successful_command
from tests.support.learning_cases import learn_clean_strip
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_gaps


def test_learning_job_takes_effect_only_after_activation(start_daemon):
    daemon = start_daemon("run", "--source", "sim:rows_per_s=1500")
    http = daemon.http

    def run_learning_job(seconds):
        assert http.post("/api/learn", json={"seconds": seconds}).status_code == 202
        wait_until(lambda: http.get("/api/learn").json()["state"] in ("learned", "failed"))
        return http.get("/api/learn").json()

    def get_thresholds():
        return http.get("/api/system").json()["model"]["thresholds"]

    assert "too little strip" in run_learning_job(1e-6)["failure"]
    model_name = run_learning_job(2)["name"]
    assert "unknown" not in get_thresholds()
    assert http.post("/api/learn/confirm", json={"clean": ["dust"]}).status_code == 409
    assert (
        http.post("/api/models/activate", json={"name": f"../models/{model_name}"}).status_code
        == 409
    )

    http.post("/api/line", json={"coil": "A", "product": "tin"})
    activation = {"name": model_name, "product": "tin"}
    assert http.post("/api/models/activate", json=activation).status_code == 200
    assert "unknown" in get_thresholds()
    assert [model["products"] for model in http.get("/api/models").json()["models"]] == [
        [],
        ["tin"],
    ]
    assert "'tin'" in http.post("/api/models/rollback").json()["detail"]
    messages = http.post("/api/models/rollback", json={"product": "tin"}).json()["said"]
    assert "no longer reported" in messages[0] and "unknown" not in get_thresholds()
    assert daemon.stop() == 0
    assert not read_stored_gaps(daemon.data_dir)


def test_model_swap_releases_threads_of_replaced_model(start_daemon, tmp_path):
    def count_threads_after_command(*arguments):
        run_successful_command("edge-inspect", "models", *arguments, "--data-dir", daemon.data_dir)
        inspected_px_at_swap = daemon.get_status()["inspected_px"]
        wait_until(lambda: daemon.get_status()["inspected_px"] > inspected_px_at_swap + 6e6)
        return len(list(Path(f"/proc/{daemon.process.pid}/task").iterdir()))

    daemon = start_daemon("run", "--source", "sim:width=1024,rows_per_s=3000")
    save_bundle(learn_clean_strip().bundle, tmp_path / "learned")
    initial_thread_count = count_threads_after_command("activate", tmp_path / "learned")
    assert count_threads_after_command("rollback") <= initial_thread_count + 6
    assert daemon.stop() == 0
