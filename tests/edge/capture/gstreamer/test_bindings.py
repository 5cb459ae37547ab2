from tests.support.commands import run_successful_command

PRINT_LAZILY_CREATED_STRUCTS = """
import threading
from edge.capture.camera import Camera
from edge.config import CameraConfig
from gi._gi import Struct

preloaded_classes = set(Struct.__subclasses__())
for source in "sim:rows=2000", "gst:videotestsrc num-buffers=2 ! jpegenc ! jpegdec":
    assert list(Camera(CameraConfig(source=source), threading.Event()).read_items())
print(set(Struct.__subclasses__()) - preloaded_classes)
"""


def test_bindings_preload_every_struct_class_used_by_camera_threads():
    result = run_successful_command("python", "-c", PRINT_LAZILY_CREATED_STRUCTS)
    assert result.stdout.strip() == "set()"
