import pytest

from edge.config.base import ConfigSection


@pytest.mark.parametrize("section_class", ConfigSection.__subclasses__())
def test_every_setting_has_a_description(section_class):
    """The settings reference is generated from these descriptions."""
    for key, field in section_class.model_fields.items():
        assert field.description and field.description.endswith("."), key
