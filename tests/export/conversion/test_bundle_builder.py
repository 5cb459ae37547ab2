import logging
from dataclasses import replace

import pytest
import torch

from edge.inference.bundle import BUILTIN_MODEL_NAMES, SCREEN_FILENAME, ModelMetadata, save_bundle
from edge.inference.probe import Probe
from edge.inference.session import InferenceSession
from export.conversion.bundle_builder import BundleBuilder
from export.models.screen import ScreeningNetwork
from tests.support.commands import REPOSITORY_ROOT, inspect_source
from tests.support.stored_records import read_stored_events


@pytest.mark.parametrize("name", BUILTIN_MODEL_NAMES)
def test_gpu_bundles_share_one_graph_and_contain_no_local_paths(build_bundle, name):
    gpu_bundle = build_bundle(name, "x86-gpu")
    assert gpu_bundle.network == build_bundle(name, "jetson").network
    local_path = str(REPOSITORY_ROOT).encode()
    assert not any(local_path in content for content in gpu_bundle.files.values())


@pytest.mark.parametrize("name", ["sdd-yolo", "yolov5s-fcc"])
def test_yolo_bundles_run_in_the_daemon(build_bundle, tmp_path, name):
    save_bundle(build_bundle(name, "x86-cpu"), tmp_path / name)
    result = inspect_source("sim:rows=3000,width=1024", tmp_path, "--model", tmp_path / name)
    assert f"{name} on openvino" in result.stderr
    events = read_stored_events(tmp_path)
    assert len(events) >= 2
    assert {event["model"] for event in events} == {name}


def test_shipped_bundle_matches_an_export_of_the_shipped_weights(build_bundle, model):
    exported = InferenceSession(build_bundle("strip-net", "x86-cpu"))
    assert Probe(model.bundle.probe).check_network(exported.runtime) is None
    for field in ModelMetadata.model_fields:
        assert getattr(exported.metadata, field) == getattr(model.metadata, field)


def test_export_bundle_omits_a_screening_network_that_hides_defects(tiny_model, caplog):
    always_negative = ScreeningNetwork().eval()
    torch.nn.init.constant_(always_negative.head.bias, -9)
    trained_model = replace(tiny_model, screening_network=always_negative)
    with caplog.at_level(logging.WARNING):
        bundle, _ = BundleBuilder(trained_model, None, taught=False).export_bundle("x86-cpu")
    assert SCREEN_FILENAME not in bundle.extra_files
    assert "selects only 0% of detections" in caplog.text
