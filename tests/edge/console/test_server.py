"""The console server of a running daemon: the MJPEG stream, request limits and TLS."""

import contextlib
import io
import itertools
import socket
import ssl
import subprocess
from http.client import HTTPResponse

import httpx
import numpy as np
from PIL import Image

from tests.support.commands import run_failing_command
from tests.support.polling import wait_until

TOKEN = "0123456789abcdef"


def decode_mjpeg_frames(chunks):
    buffer = b""
    for chunk in chunks:
        *parts, buffer = (buffer + chunk).split(b"--frame\r\n")
        for part in filter(None, parts):
            _, _, jpeg = part.partition(b"\r\n\r\n")
            yield np.asarray(Image.open(io.BytesIO(jpeg)))


def test_mjpeg_stream_shows_detections_and_renders_only_for_viewers(start_daemon):
    daemon = start_daemon("run", "--source", "sim:rows_per_s=1500")
    wait_until(lambda: daemon.http.get("/api/events").json())
    assert daemon.is_healthy()
    assert daemon.get_status()["pictures_drawn"] == 0

    with daemon.http.stream("GET", "/stream.mjpg") as response:
        assert response.headers["content-type"].startswith("multipart/x-mixed-replace")
        frames = decode_mjpeg_frames(response.iter_bytes())
        # The strip is gray, so any saturated color belongs to a bounding box.
        annotated_frame = next(frame for frame in frames if np.ptp(frame, axis=2).max() > 100)
        assert not np.array_equal(annotated_frame, next(frames))

    wait_until(lambda: daemon.get_status()["viewers"] == 0)
    baseline = daemon.get_status()
    wait_until(lambda: daemon.get_status()["inspected_px"] > baseline["inspected_px"] + 3e6)
    assert daemon.get_status()["pictures_drawn"] <= baseline["pictures_drawn"] + 1


def test_stalled_viewer_skips_frames_and_blocks_nothing(start_daemon):
    daemon = start_daemon("run", "--source", "sim")
    with socket.socket() as stalled_socket, daemon.http.stream("GET", "/stream.mjpg") as response:
        stalled_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled_socket.connect(("127.0.0.1", daemon.http.base_url.port))
        stalled_socket.sendall(b"GET /stream.mjpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: daemon.get_status()["viewers"] == 2)
        live_frames = decode_mjpeg_frames(response.iter_bytes())
        frames_during_stall = {frame.tobytes() for frame in itertools.islice(live_frames, 25)}
        assert len(frames_during_stall) > 20

        resumed_response = HTTPResponse(stalled_socket)
        resumed_response.begin()
        resumed_frames = decode_mjpeg_frames(iter(resumed_response.read1, b""))
        queued_frame_count = sum(
            frame.tobytes() in frames_during_stall for frame in itertools.islice(resumed_frames, 12)
        )
        assert queued_frame_count <= 8
        assert daemon.stop() == 0
    assert "Traceback" not in daemon.log


def test_server_rejects_cross_site_requests_path_traversal_and_excess_load(start_daemon):
    client = start_daemon("run", "--source", "sim:rows_per_s=100").http
    assert client.get("/", headers={"Host": "localhost:80"}).status_code == 200
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403
    cross_site_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}
    assert client.get("/stream.mjpg", headers=cross_site_headers).status_code == 403
    assert client.get("/", headers=cross_site_headers | {"Sec-Fetch-Dest": "document"}).is_success
    assert client.get("/crops/..%2Fevents.db").status_code == 404
    assert client.get("/api/events?last=1001").status_code == 422

    with contextlib.ExitStack() as cleanup:
        responses = [cleanup.enter_context(client.stream("GET", "/stream.mjpg")) for _ in range(17)]
        assert [response.status_code for response in responses] == [200] * 16 + [503]


def test_server_uses_tls_and_requires_token(start_daemon, tmp_path):
    config_path, cert_path = tmp_path / "site.toml", tmp_path / "console.pem"
    config_path.write_text('[console]\ncertificate = "console.pem"\nkey = "console.key"\n')
    arguments = "run", "--config", config_path, "--source", "sim:rows_per_s=100"
    location_options = "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0"
    assert "certificate" in run_failing_command("edge-inspect", *arguments, *location_options)
    openssl_command = (
        "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=console "
        "-addext subjectAltName=IP:127.0.0.1 -keyout console.key -out console.pem"
    )
    subprocess.run(openssl_command.split(), cwd=tmp_path, check=True)

    daemon = start_daemon(*arguments, env={"EDGE_INSPECT_TOKEN": TOKEN})
    assert daemon.url.startswith("https://")
    tls = ssl.create_default_context(cafile=cert_path)
    with httpx.Client(base_url=daemon.url, verify=tls, trust_env=False, timeout=30) as client:
        assert client.get("/", auth=("anyone", "wrong")).status_code == 401
        assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
        assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
