"""The config as flat settings without secrets, for the journal and for stored verdicts."""

import functools
import hashlib
import re
from importlib.metadata import version

from edge.common.errors import UserError
from edge.common.settings import Settings, flatten_settings
from edge.config.cameras import CameraConfig
from edge.config.site import Config
from edge.domain.source_spec import is_path, parse_source

VERSION_KEY = "software.version"
_REDACTED_VALUE = "**********"
"""The text that Pydantic serializes in place of a `SecretStr`."""
_SECRET_NAME = r"[\w-]*(?:pw|passw|passphrase|secret|token|key|auth|header|cookie)[\w-]*"
_PIPELINE_SECRET = re.compile(
    rf"""\w+://\S*|(?<![\w-]){_SECRET_NAME}\s*=\s*(?:"[^"]*"|'[^']*'|\S*)""", re.IGNORECASE
)


@functools.cache
def get_software_version() -> str:
    return version("edge-inspect")


def flatten_config(config: Config) -> Settings:
    """Return every setting, with cameras by name, and the software version."""
    settings: Settings = {VERSION_KEY: get_software_version()}
    settings |= flatten_settings(config.model_dump(mode="json", exclude={"cameras"}))
    for camera in config.cameras:
        settings |= flatten_camera_config(camera)
    return settings


def flatten_camera_config(camera: CameraConfig) -> Settings:
    """Return a camera's settings under `cameras.NAME`."""
    table = camera.model_dump(mode="json", exclude={"name"})
    table["source"] = camera.source and _redact_source(camera.source)
    for feature_name in camera.features:
        if re.match(_SECRET_NAME, feature_name, re.IGNORECASE):
            table["features"][feature_name] = _REDACTED_VALUE
    return flatten_settings(table, f"cameras.{camera.name}")


def _redact_source(source_text: str) -> str:
    if is_path(source_text):
        return source_text
    try:
        source = parse_source(source_text)
    except UserError:
        return _REDACTED_VALUE
    if source.kind == "gst":
        # Any property can hold a secret, so only a digest shows that the pipeline has changed.
        # Recognizable secrets are removed first, so that guesses cannot be tested against it.
        digest = hashlib.sha256(_PIPELINE_SECRET.sub("", source.location).encode()).hexdigest()
        return f"gst: pipeline {digest[:8]}"
    return source_text if source.kind == "sim" else str(source)
