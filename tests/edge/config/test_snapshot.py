"""The config as flat settings without secrets."""

import pytest

from edge.config import Config
from edge.config.snapshot import flatten_config

SECRET = "hunter2-hunter2-hunter2"


def flatten_source(source):
    config = Config.model_validate({"cameras": [{"source": source}]})
    return flatten_config(config)["cameras.camera.source"]


def test_flatten_config_omits_every_secret():
    sources = [
        f"rtsp://admin:{SECRET}@192.0.2.1/stream",
        f"rtsp://192.0.2.1/stream?password={SECRET}",
        f"gst:rtspsrc location=rtsp://192.0.2.1 user-pw={SECRET} ! decodebin",
        f"gst:vendorsrc login={SECRET}",
        f"http://admin:{SECRET}@192.0.2.1",
    ]
    cameras = [{"name": f"c{index}", "source": source} for index, source in enumerate(sources)]
    cameras[0]["features"] = {"ExposureTime": 40, "UserPassword": SECRET}
    config = Config.model_validate(
        {
            "cameras": cameras,
            "console": {"token": SECRET, "users": [{"name": "ada", "token": f"{SECRET}!"}]},
            "mqtt": {"host": "broker", "username": "edge", "password": SECRET},
        }
    )
    settings = flatten_config(config)
    assert "hunter2" not in str(settings)
    assert settings["cameras.c0.source"] == "rtsp://192.0.2.1"
    assert settings["cameras.c0.features.ExposureTime"] == 40


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [("gamma=1", "gamma=2", True), ("pw=a", "pw=b", False), ("u:a@", "u:b@", False)],
)
def test_pipeline_digest_depends_only_on_public_properties(old, new, is_changed):
    source = "gst:rtspsrc location=rtsp://u:a@192.0.2.1 user-pw=a ! gamma gamma=1"
    assert (flatten_source(source) != flatten_source(source.replace(old, new))) is is_changed
