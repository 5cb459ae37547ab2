"""The stored form of the anomaly model."""

import io

import numpy as np
import pytest

from edge.common.errors import UserError
from edge.detection.anomaly.contrast_model import ContrastAnomalyModel


def test_to_bytes_stores_limits_in_fixed_order():
    limits = {"roughness": 6, "crease": 5, "streak": 4, "stain": 3, "spot": 2, "grain": 1}
    model = ContrastAnomalyModel(120, 0.01, limits, {"unknown": 0.5})
    with np.load(io.BytesIO(model.to_bytes())) as arrays:
        assert arrays["limits"].tolist() == [1, 2, 3, 4, 5, 6]
    assert ContrastAnomalyModel.from_bytes(model.to_bytes()) == model


def test_from_bytes_rejects_newer_format():
    archive = io.BytesIO()
    np.savez(archive, format_version=2)
    with pytest.raises(UserError, match=r"format 2.*run edge-inspect learn again"):
        ContrastAnomalyModel.from_bytes(archive.getvalue())
