import itertools

import pytest
import torch

from edge.common.errors import UserError
from export.models.registry import (
    ARCHITECTURES,
    build_network,
    count_gflops,
    count_parameters,
    resolve_architecture,
)
from export.models.yolo import YoloConfig

C3F, CAM, CARAFE = "block=c3f", "cam=adaptive", "carafe=5,7"


def count_million_parameters(name, overrides=()):
    with torch.device("meta"):
        return count_parameters(build_network(resolve_architecture(name, overrides), 6)) / 1e6


@pytest.mark.parametrize(
    ("overrides", "expected_millions"),
    [
        # Table 5, the ablation.
        ([], 7.03),
        ([C3F], 5.8),
        ([CAM], 14.25),
        ([CARAFE], 7.37),
        ([C3F, CAM], 13.0),
        ([C3F, CARAFE], 6.14),
        ([CAM, CARAFE], 14.6),
        ([C3F, CAM, CARAFE], 13.35),
        # Tables 3 and 4.
        (["cam=weight"], 14.25),
        (["cam=concatenation"], 14.51),
        (["carafe=1,3"], 7.06),
        (["carafe=3,7"], 7.17),
        (["carafe=[7,7]"], 7.67),
    ],
)
def test_fcc_parameter_counts_match_the_paper(overrides, expected_millions):
    actual_millions = count_million_parameters("yolov5s", overrides)
    assert actual_millions == pytest.approx(expected_millions, rel=0.01)


def test_sdd_yolo_size_matches_the_paper():
    assert round(count_million_parameters("sdd-yolo"), 1) == 3.4
    assert 5.5 < count_gflops(build_network(ARCHITECTURES["sdd-yolo"], 6).eval()) <= 6.4


def test_resolve_architecture_converts_between_the_baseline_and_the_papers():
    assert resolve_architecture("yolov5s", [C3F, CAM, CARAFE]) == ARCHITECTURES["yolov5s-fcc"]
    all_disabled = [f"{switch}=off" for switch in YoloConfig.model_fields]
    assert resolve_architecture("sdd-yolo", all_disabled) == ARCHITECTURES["yolov5s"]


@pytest.mark.parametrize("enabled_flags", list(itertools.product([False, True], repeat=4)))
def test_build_network_supports_every_sdd_yolo_ablation(enabled_flags):
    switch_groups = (["block"], ["ghost"], ["mcff"], ["carafe", "bifpn"])
    overrides = [
        f"{switch}=off"
        for switches, is_enabled in zip(switch_groups, enabled_flags, strict=True)
        if not is_enabled
        for switch in switches
    ]
    network = build_network(resolve_architecture("sdd-yolo", overrides), 2)
    outputs = network(torch.zeros(2, 1, 64, 96))
    expected_shapes = [(8, 12, 21), (4, 6, 21), (2, 3, 21), (4, 6, 2), (8, 12, 128)]
    assert [output.shape[1:] for output in outputs] == expected_shapes


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [("carafe=2,3", "odd"), ("cam=sum", "adaptive"), ("gost=on", "'ghost'")],
)
def test_resolve_architecture_explains_an_invalid_override(override, expected_message):
    with pytest.raises(UserError, match=expected_message):
        resolve_architecture("yolov5s", [override])
