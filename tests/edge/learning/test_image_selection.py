"""Rejection of input that `learn` cannot use."""

import numpy as np
import pytest

from edge.common.errors import UserError
from edge.learning import learn
from tests.support.image_faults import add_glare, blur_columns, dim_columns
from tests.support.images import split_into_frames
from tests.support.learning_cases import apply_gain, load_shipped_bundle, make_clean_strip


def add_noise(image, seed, standard_deviation=1):
    noise = np.random.default_rng(seed).normal(0, standard_deviation, image.shape)
    return (image + noise).round().clip(0, 255).astype(np.uint8)


def make_uniform_frames(gray_level):
    return [np.full((512, 768), gray_level, np.uint8)] * 4


@pytest.mark.parametrize(
    ("make_images", "expected_message"),
    [
        (lambda: [], "too little"),
        (lambda: [make_clean_strip(512)], r"too little strip to learn from \(0.39 Mpx"),
        (lambda: [make_clean_strip(2048) // 12], "black"),
        (lambda: make_uniform_frames(0), "black"),
        (lambda: make_uniform_frames(255), "saturated"),
        (
            lambda: [apply_gain(make_clean_strip(2048), np.full((2048, 768), 2.2), 0, 0)],
            "saturated",
        ),
        (lambda: make_uniform_frames(235), "saturated"),
        (lambda: [dim_columns(make_clean_strip(2048), (300, 400), 0.1)], "partly dark"),
        (lambda: [add_glare(make_clean_strip(2048), (300, 400))], "saturated"),
        (lambda: [add_noise(blur_columns(make_clean_strip(2048), (0, 768), 8), 0, 2)], "focus"),
        (lambda: [add_noise(blur_columns(make_clean_strip(2048), (0, 300), 8), 0, 2)], "focus"),
        (lambda: [make_clean_strip(2048)] * 3, "frozen"),
        (lambda: [make_clean_strip(20)] * 200, "frozen"),
        (lambda: [add_noise(make_clean_strip(512), seed) for seed in range(8)], "frozen"),
        (lambda: [add_noise(make_clean_strip(1).repeat(2048, axis=0), 0, 0.6)], "frozen"),
    ],
)
def test_learn_rejects_unusable_images_with_reason(make_images, expected_message):
    with pytest.raises(UserError, match=expected_message):
        learn(load_shipped_bundle(), make_images())


def test_learn_does_not_treat_brushed_steel_as_frozen():
    rng = np.random.default_rng(0)
    brushed_strip = rng.normal(120, 2.5, 768) + rng.normal(0, 2.5, (2048, 768))
    frames = split_into_frames(brushed_strip.astype(np.uint8), 512)
    assert not learn(load_shipped_bundle(), frames).rejected_pixel_counts
