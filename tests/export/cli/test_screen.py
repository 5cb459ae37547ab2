import shutil

from export.models.serialization import SHIPPED_WEIGHTS_DIRECTORY
from tests.support.commands import run_failing_command


def test_screen_rejects_a_dataset_that_lacks_a_class(small_dataset, tmp_path):
    directory = shutil.copytree(SHIPPED_WEIGHTS_DIRECTORY / "strip-net-tiny", tmp_path / "model")
    message = run_failing_command("edge-train", "screen", small_dataset, "--model", directory)
    assert "crazing" in message
