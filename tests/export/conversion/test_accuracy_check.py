import pytest

from edge.inference.bundle import BUILTIN_MODEL_NAMES
from edge.inference.session import InferenceSession
from export.conversion.accuracy_check import MapLossCheck
from export.data import load_dataset
from export.evaluation.model_adapter import EvaluationModel
from tests.export.shipped_models import load_shipped_model


@pytest.mark.parametrize("name", BUILTIN_MODEL_NAMES)
def test_int8_bundles_lose_at_most_one_map50_on_real_steel(real_data, build_bundle, name):
    float_model = EvaluationModel.from_weights(load_shipped_model(name))
    check = MapLossCheck(float_model, load_dataset(real_data / "neu-det"))
    for target, runtime_name in ("x86-cpu", "openvino"), ("jetson", "onnxruntime"):
        session = InferenceSession(build_bundle(name, target), [runtime_name])
        result = check.check_model(EvaluationModel.from_bundle(session))
        assert result.passed, result


def test_map_loss_check_rejects_a_damaged_network(build_bundle, tiny_model, small_dataset):
    check = MapLossCheck(EvaluationModel.from_weights(tiny_model), load_dataset(small_dataset))
    session = InferenceSession(build_bundle("strip-net-tiny", "x86-cpu"))
    run_inference = session.runtime.run_inference

    def run_on_scrambled_pixels(window):
        return run_inference(window.T.copy().reshape(window.shape))

    session.runtime.run_inference = run_on_scrambled_pixels
    assert not check.check_model(EvaluationModel.from_bundle(session)).passed
