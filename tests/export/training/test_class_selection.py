import pytest

from export.training.class_selection import select_classes


@pytest.mark.parametrize(
    ("box_counts", "keep_source_classes", "names", "replayed", "dropped", "underrepresented"),
    [
        ({"x": 30, "y": 19}, None, "abcxy", "abc", "", {"y": 19}),
        ({"c": 3, "a": 100}, None, "abc", "bc", "", {}),
        ({"a": 0, "b": 0, "x": 5000}, None, "abcx", "abc", "", {}),
        ({"x": 900, "a": 100}, None, "xa", "", "bc", {}),
        ({"x": 900, "a": 100}, True, "abcx", "bc", "", {}),
        ({"b": 5}, False, "b", "", "ac", {"b": 5}),
    ],
)
def test_select_classes_combines_source_and_dataset_classes(
    box_counts, keep_source_classes, names, replayed, dropped, underrepresented
):
    """Each letter is a class. The source model has the classes a, b and c."""
    selection = select_classes(box_counts, list("abc"), keep_source_classes)
    assert selection.names == list(names)
    assert selection.replayed == list(replayed)
    assert selection.dropped == list(dropped)
    assert selection.underrepresented == underrepresented
