"""Detectors with an anomaly model of defect-free simulated steel."""

import pytest

from edge.detection.detector import Detector
from edge.inference.session import InferenceSession
from tests.edge.detection.anomaly.helpers import get_disabling_thresholds
from tests.support.learning_cases import learn_clean_strip


@pytest.fixture(scope="package")
def learned_session():
    return InferenceSession(learn_clean_strip().bundle)


@pytest.fixture(scope="package")
def anomaly_detector(learned_session):
    """Reports no known class, so that no test depends on how an invented defect is classified."""
    return Detector(learned_session, get_disabling_thresholds(learned_session))
