"""Parsing of the `--source` option and the `cameras.source` setting."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edge.common.errors import UserError

ScanMode = Literal["line", "area"]
SourceKind = Literal["images", "video", "rtsp", "v4l2", "aravis", "gst", "sim"]

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
SOURCE_SYNTAX_HELP = (
    "a directory of images, a video file, rtsp://HOST/PATH, /dev/videoN, aravis:NAME, "
    "gst:PIPELINE or sim"
)


@dataclass(frozen=True)
class SourceSpec:
    """A parsed source. `location` is its path, URL, camera name, pipeline or simulator options."""

    kind: SourceKind
    location: str

    @property
    def default_mode(self) -> ScanMode:
        return "area" if self.kind in ("video", "rtsp", "v4l2") else "line"

    @property
    def is_device(self) -> bool:
        """Whether the source is a camera, for which the end of the stream is a failure."""
        return self.kind in ("rtsp", "v4l2", "aravis")

    def __str__(self) -> str:
        """Return a name that is safe to log. URLs and pipelines can contain passwords."""
        if self.kind == "rtsp":
            scheme, _, remainder = self.location.partition("://")
            _, _, host_and_path = remainder.rpartition("@")
            host = re.split("[/?]", host_and_path)[0]
            return f"{scheme}://{host}"
        if self.kind == "aravis":
            return f"aravis:{self.location}"
        return {"gst": "the gst: pipeline", "sim": "the simulator"}.get(self.kind, self.location)


def is_path(source_text: str) -> bool:
    """Return whether a source is a filesystem path, that is, whether it has no scheme."""
    return not re.match(r"gst:|aravis:|sim$|sim:|\w+://", source_text)


def parse_source(source_text: str, *, allow_missing_device: bool = False) -> SourceSpec:
    """Determine the kind of a source from its scheme, or from the type of the file that it names.

    Args:
        source_text: The source as the user wrote it.
        allow_missing_device: Accept a V4L2 device path that does not exist yet.

    Raises:
        UserError: The scheme is not supported, or the path does not exist.
    """
    if not is_path(source_text):
        scheme, _, location = source_text.partition(":")
        if scheme == "gst":
            return SourceSpec("gst", location)
        if scheme == "aravis":
            return SourceSpec("aravis", location)
        if scheme == "sim":
            return SourceSpec("sim", location)
        if scheme.lower() in ("rtsp", "rtsps"):
            return SourceSpec("rtsp", f"{scheme.lower()}:{location}")
        raise UserError(f"{scheme}:// is not a supported source type: give {SOURCE_SYNTAX_HELP}")
    path = Path(os.path.expanduser(source_text))
    if allow_missing_device and source_text.startswith(("/dev/video", "/dev/v4l/")):
        return SourceSpec("v4l2", source_text)
    # `Path.exists` raises an exception if the name is too long.
    if not source_text or not os.path.exists(path):  # noqa: PTH110
        raise UserError(f"source {source_text!r} does not exist: give {SOURCE_SYNTAX_HELP}")
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return SourceSpec("images", str(path))
    return SourceSpec("v4l2" if path.is_char_device() else "video", str(path))
