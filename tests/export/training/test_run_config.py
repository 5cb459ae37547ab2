import pytest

from edge.common.errors import UserError
from export.models.registry import StripNetConfig
from export.training.class_selection import select_classes
from export.training.recipe import RECIPES
from export.training.run_config import compute_screen_time_fraction, select_architecture


def test_select_architecture_allows_only_narrowing_the_source_model(tiny_model):
    _, architecture = select_architecture("strip-net-tiny", ["slim=on"], tiny_model.metadata)
    assert architecture == StripNetConfig(width=16, depth=3, slim=True)
    for override in "width=20", "depth=2":
        with pytest.raises(UserError, match="different architecture"):
            select_architecture("strip-net-tiny", [override], tiny_model.metadata)


@pytest.mark.parametrize(
    ("box_counts", "source_classes", "recipe_name", "minutes", "expected_fraction"),
    [
        ({"dent": 100}, [], "native", 15, 0.1),
        ({"dent": 100}, [], "native", None, 0.1),
        ({"dent": 100}, [], "native", 4, 0),
        ({"dent": 100, "pit": 99}, [], "native", 15, 0),
        ({"dent": 100}, ["crazing"], "native", 15, 0),
        ({"dent": 100}, [], "sdd-yolo", 15, 0),
    ],
)
def test_screen_time_fraction_requires_enough_time_and_boxes_of_every_class(
    box_counts, source_classes, recipe_name, minutes, expected_fraction
):
    classes = select_classes(box_counts, source_classes, None)
    fraction = compute_screen_time_fraction(box_counts, classes, RECIPES[recipe_name], minutes)
    assert fraction == expected_fraction
