import pytest

from edge.common.errors import UserError
from edge.deployment.registry import ModelRegistry
from edge.deployment.size_acceptance import ScalePlan, accept_pending_sizes, plan_camera_scale
from edge.strip.position.pixel_size import PixelSize
from tests.support.learning_cases import load_shipped_bundle
from tests.support.model_registry import make_config

FINE, COARSE, UNKNOWN = PixelSize(0.5, 0.5), PixelSize(1.5, 1.5), PixelSize()


def plan_scale(registry, size, camera="top", cameras=("top",), model_size=None, accepted=True):
    """Plan as a new run of the daemon would, with nothing but the data directory in common."""
    camera_configs = [{"name": name} for name in cameras]
    config = make_config(registry, cameras=camera_configs, model={"accepted": accepted})
    bundle = load_shipped_bundle().replace_manifest_fields(pixel_size_mm=model_size)
    return plan_camera_scale(ModelRegistry(config.data_dir), config, bundle, camera, size)


@pytest.mark.parametrize("model_size", [None, (0.5, 0.5)])
@pytest.mark.parametrize(
    ("size", "expected_size", "expected_fault"),
    [
        (PixelSize(0.51, 0.49), PixelSize(0.51, 0.49), None),
        (PixelSize(0.1, 0.7), FINE, None),
        (PixelSize(0.51, 0.7), PixelSize(0.51, 0.5), None),
        (PixelSize(0.5, 1.5), PixelSize(0.5, 1.5), "resampling recovers defects only"),
        (PixelSize(0.5, None), PixelSize(0.5, None), "set the camera's mm_per_px and row_pitch"),
        (UNKNOWN, UNKNOWN, "set the camera's mm_per_px"),
    ],
)
def test_plan_compares_camera_with_recorded_size(
    registry, model_size, size, expected_size, expected_fault
):
    assert plan_scale(registry, FINE, model_size=model_size) == ScalePlan(FINE)
    plan = plan_scale(registry, size, model_size=model_size)
    assert plan.pixel_size == expected_size
    assert expected_fault in plan.fault if expected_fault else plan.fault is None
    assert plan_scale(registry, FINE, model_size=model_size) == ScalePlan(FINE)


@pytest.mark.parametrize("model_size", [None, (0.5, 0.5)])
def test_accept_covers_only_the_pending_size(registry, model_size):
    plan_scale(registry, FINE, model_size=model_size)
    digest = load_shipped_bundle().digest
    with pytest.raises(UserError, match="no camera has run"):
        accept_pending_sizes(registry, digest, None, "ana")
    fault = plan_scale(registry, COARSE, model_size=model_size).fault
    assert fault.endswith(f"edge-inspect models accept {digest} --camera top")
    with pytest.raises(UserError, match="'bottom' has not run"):
        accept_pending_sizes(registry, digest, "bottom", "ana")
    accept_pending_sizes(registry, digest, "top", "ana")
    assert plan_scale(registry, COARSE, model_size=model_size) == ScalePlan(COARSE)
    assert plan_scale(registry, PixelSize(5, 5), model_size=model_size).fault


def test_size_is_recorded_only_once_accepted_and_known(registry):
    plan_scale(registry, PixelSize(0.1, 0.1), accepted=False)
    assert plan_scale(registry, UNKNOWN) == ScalePlan(UNKNOWN)
    assert plan_scale(registry, PixelSize(0.5, None)).fault is None
    assert plan_scale(registry, PixelSize(0.7, None)).fault
    assert plan_scale(registry, PixelSize(0.7, 0.7)).fault
    assert plan_scale(registry, FINE) == ScalePlan(FINE)
    assert plan_scale(registry, COARSE, accepted=False).fault


def test_first_cameras_keep_their_sizes_and_a_later_camera_is_compared(registry):
    cameras = "top", "bottom"
    assert plan_scale(registry, FINE, "top", cameras) == ScalePlan(FINE)
    assert plan_scale(registry, COARSE, "bottom", cameras) == ScalePlan(COARSE)
    assert plan_scale(registry, PixelSize(0.6, 0.6), "added", ["added"]) == ScalePlan(FINE)
    assert plan_scale(registry, PixelSize(5, 5), "renamed", ["renamed"]).fault


def test_learning_at_a_new_size_does_not_extend_acceptance(registry):
    plan_scale(registry, FINE)
    assert "accepted only at 0.5 x 0.5" in plan_scale(registry, COARSE, model_size=COARSE).fault


def test_damaged_records_prevent_a_pass(registry):
    plan_scale(registry, FINE)
    (registry.directory / "pixel-sizes.json").write_text("{")
    assert "is damaged" in plan_scale(registry, FINE).fault
