import re

import pytest

from edge.common.errors import UserError
from edge.config import load_config
from tests.support.commands import REPOSITORY_ROOT

EXAMPLE_CONFIG_PATH = REPOSITORY_ROOT / "firmware-config/site.toml"


def parse_config(directory, config_text):
    config_path = directory / "site.toml"
    config_path.write_text(config_text)
    return load_config(config_path)


def test_example_config_disables_both_plant_links(tmp_path):
    config = parse_config(tmp_path, EXAMPLE_CONFIG_PATH.read_text())
    assert config.modbus is config.mqtt is None


def test_example_config_shows_every_plant_setting(tmp_path):
    uncommented_text = re.sub(r"(?m)^#  +", "", EXAMPLE_CONFIG_PATH.read_text())
    config = parse_config(tmp_path, uncommented_text)
    for section in config.modbus, config.mqtt:
        assert section.model_fields_set == set(type(section).model_fields)
    assert config.mqtt.ca_file.parent == tmp_path


@pytest.mark.parametrize(
    ("config_text", "expected_message"),
    [
        ("[modbus]", "modbus.listen"),
        ("modbus = { listen = '127.0.0.1:502', writers = ['plc'] }", "writers.*IP address"),
        ("modbus = { listen = '127.0.0.1:502', writers = '127.0.0.1' }", "writers.*list"),
        ("mqtt.host = 'mqtt://broker'", "only a host name"),
        ("mqtt.host = 'broker:1883'", "port and tls are.*keys"),
        ("mqtt = { host = 'b', password = 'x' }", "needs a username"),
        ("mqtt = { host = 'b', tls = false, ca_file = 'ca.pem' }", "tls = true"),
        ("mqtt = { host = 'b', name = 'a/b' }", "one level"),
        ("mqtt = { host = 'b', signal_topic = 'line/#' }", "signal_topic.*cannot contain"),
    ],
)
def test_plant_config_rejects_invalid_setting(tmp_path, config_text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_config(tmp_path, config_text)
