"""Tests for estimating the shift between two area-scan views."""

import itertools

import pytest

from edge.capture.images import list_images, read_image
from edge.capture.simulator import Simulator
from edge.strip.tracking.registration import compute_view_texture, estimate_view_shift
from tests.support.images import make_defective_strip
from tests.support.sensor_noise import add_sensor_noise


def register_noisy_views(previous_view, current_view):
    textures = map(compute_view_texture, add_sensor_noise([previous_view, current_view]))
    return estimate_view_shift(*textures)


@pytest.mark.parametrize(("dx", "dy"), [(0, 0), (0, 1), (3, 50), (-41, -200), (0, 600), (500, 0)])
def test_estimate_view_shift_is_exact_on_simulated_steel(dx, dy):
    strip = make_defective_strip(2000, 2048)
    previous_view = strip[300:1020, 100:1380]
    current_view = strip[300 + dy : 1020 + dy, 100 + dx : 1380 + dx]
    assert register_noisy_views(previous_view, current_view) == (dx, dy)


def test_estimate_view_shift_rejects_disjoint_views_with_same_edges_and_lighting():
    simulator = Simulator(5, 1280, defect_chance=1)
    textures = [compute_view_texture(simulator.rows(row, 720)) for row in range(0, 7200, 720)]
    assert [estimate_view_shift(*pair) for pair in itertools.pairwise(textures)] == [None] * 9


def test_estimate_view_shift_is_exact_on_real_steel(real_data):
    for path in list_images(real_data / "frames/val/gc10"):
        frame = read_image(path)
        assert register_noisy_views(frame[:600], frame[130:730]) == (0, 130)
