"""The two documented Python APIs."""

import json
import subprocess
import sys

import numpy as np
import pytest

from edge.capture.simulator import Simulator
from tests.contracts import support
from tests.contracts.snapshot import assert_matches_snapshot, describe_structure

# No documented function loads a bundle, so this takes the one that the command passes to `learn`.
LEARN_SCRIPT = """
import json, sys
from importlib.metadata import entry_points
from edge.learning import learn
from tests.contracts.scenario import find_defect_gain, render_strip

bundles = []

def capture_bundle(frame, event, argument):
    if event == "call" and frame.f_code is learn.__code__:
        bundles.append(frame.f_locals["bundle"])
        sys.setprofile(None)

[entry_point] = entry_points(group="console_scripts", name="edge-inspect")
main = entry_point.load()
sys.setprofile(capture_bundle)
try:
    main()
except SystemExit as error:
    assert not error.code, error.code

defects = [(find_defect_gain("patches"), 200, 200)]
images = [render_strip(512 * index, 512, 512, defects) for index in range(8)]
result = learn(bundle=bundles[0], pictures=images)
confirmed = result.confirmed(["patches"])
print(json.dumps({
    "event classes": list(result.events),
    "has patches": result.events["patches"] > 0,
    "suspects": list(result.suspects),
    "returns bundles": type(confirmed) is type(result.bundle) is type(bundles[0]),
    "confirmation changes the bundle": confirmed != result.bundle,
}))
"""


def test_simulator_plants_the_same_defects():
    simulator = Simulator(seed=1, width_px=2048)
    pixels = simulator.rows(start=0, count=1024)
    assert (pixels.shape, pixels.dtype) == ((1024, 2048), np.uint8)
    assert np.median(pixels) == pytest.approx(125, abs=10)
    defects = [[class_name, box] for class_name, box, _ in simulator.planted(sheet=0)]
    assert_matches_snapshot("simulator", defects)


@pytest.mark.timeout(900)
def test_learn_result_members_and_manifest(tmp_path):
    arguments = "learn", support.RECORDING_FIXTURE, "--out", tmp_path / "bundle"
    result = subprocess.run(
        [sys.executable, "-c", LEARN_SCRIPT, *map(str, arguments)],
        cwd=support.REPOSITORY_ROOT,
        env=support.build_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert_matches_snapshot("learn", json.loads(result.stdout.splitlines()[-1]))
    manifest = support.read_json(tmp_path / "bundle/manifest.json")
    assert_matches_snapshot("manifest", describe_structure(manifest))
