import numpy as np
import pytest
import torch

from edge.inference.yolo_head import HEAD_STRIDES, decode_heads
from export.training.loss import decode_cell_boxes


def test_decode_cell_boxes_matches_the_inference_decoder():
    logits = np.random.default_rng(0).normal(size=(1, 1, 18)).astype(np.float32)
    anchors = np.arange(10.0, 190, 10).reshape(3, 3, 2)
    expected, _ = decode_heads([logits] * 3, anchors, np.array([1e-5]))
    probabilities = torch.from_numpy(logits).reshape(3, 6).sigmoid()
    level_boxes = [
        decode_cell_boxes(probabilities, torch.from_numpy(anchor_sizes), stride)
        for anchor_sizes, stride in zip(anchors, HEAD_STRIDES, strict=True)
    ]
    assert torch.cat(level_boxes).numpy() == pytest.approx(expected.xyxy, abs=1e-3)
