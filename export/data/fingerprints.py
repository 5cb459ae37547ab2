"""Fingerprints of images, by which validation recognizes those that a model was trained on."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from edge.common.types import GrayImage
from edge.inference.bundle import ModelMetadata
from export.data.dataset import Sample, read_images

_FINGERPRINT_LENGTH = 10
_SHIPPED_FINGERPRINTS_PATH = Path(__file__).with_name("shipped_training_images.txt")
"""The fingerprints of the NEU-DET images that the shipped weights were trained on."""


def compute_fingerprint(image: GrayImage) -> str:
    """Return a hash of the pixels, which a new file name or a lossless format does not change."""
    return hashlib.sha256(image.tobytes()).hexdigest()[:_FINGERPRINT_LENGTH]


def compute_fingerprints(samples: Iterable[Sample]) -> set[str]:
    return set(map(compute_fingerprint, read_images(samples)))


def get_training_fingerprints(metadata: ModelMetadata) -> set[str]:
    """Return the fingerprints that a model records, or else those of the shipped weights."""
    if metadata.training_images is None:
        return set(_SHIPPED_FINGERPRINTS_PATH.read_text("ascii").split())
    return set(metadata.training_images.split())
