import re

import pytest

from edge.common.errors import UserError
from edge.config import Config, load_config
from edge.config.base import ConfigSection
from tests.support.commands import REPOSITORY_ROOT

EXAMPLE_CONFIG = (REPOSITORY_ROOT / "firmware-config/site.toml").read_text()


def load_config_text(tmp_path, text, overrides=None, encoding="utf-8"):
    (tmp_path / "site.toml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "site.toml", overrides)


def test_example_config_contains_valid_value_for_every_setting(tmp_path):
    uncommented_text = re.sub(r"(?m)^# +(\w+ = |\[)", r"\1", EXAMPLE_CONFIG)
    config = load_config_text(tmp_path, uncommented_text.replace('""', '"0123456789abcdef"'))
    product = config.products["default"]
    top_level_values = [getattr(config, name) for name in Config.model_fields]
    for section in [config, *config.cameras, product, *product.rules, *top_level_values]:
        if isinstance(section, ConfigSection):
            assert section.model_fields_set == set(type(section).model_fields)


def test_example_config_placeholder_token_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"token.*16"):
        load_config_text(tmp_path, EXAMPLE_CONFIG.replace("# token =", "token ="))


def test_load_config_accepts_windows_utf8_and_rejects_utf16(tmp_path):
    expected_config = load_config_text(tmp_path, EXAMPLE_CONFIG)
    windows_text = EXAMPLE_CONFIG.replace("\n", "\r\n")
    assert load_config_text(tmp_path, windows_text, encoding="utf-8-sig") == expected_config
    with pytest.raises(UserError, match="save it as UTF-8"):
        load_config_text(tmp_path, EXAMPLE_CONFIG, encoding="utf-16")


def test_load_config_resolves_relative_paths_and_applies_overrides(tmp_path):
    text = 'data_dir = "d"\nmodel.bundle = "b/net"\n[[cameras]]\nsource = "in"\nmode = "line"'
    config = load_config_text(tmp_path, text, {"cameras.mode": "area", "cameras.source": None})
    assert (config.data_dir, config.model.bundle) == (tmp_path / "d", str(tmp_path / "b/net"))
    assert (config.cameras[0].source, config.cameras[0].mode) == (str(tmp_path / "in"), "area")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("datadir = 'x'", "unknown key 'datadir': did you mean 'data_dir'"),
        ("[camera]\nsource = 'sim'", "did you mean 'cameras'"),
        ("[[cameras]]\nsorce = 'sim'", "cameras: unknown key 'sorce'"),
        ("[cameras]\nsource = 'sim'", r"one \[\[cameras\]\] table"),
        ("[[cameras]]\n[[cameras]]", "a unique name"),
        ("[[cameras]]\nmode = 'lines'", "'line' or 'area'"),
        ("[[cameras]]\ntimeout_s = nan", "timeout_s"),
        ("model = 'strip-net'", "model: this must be a table"),
        ("model.thresholds.scratches = 50", "thresholds.scratches.*1"),
        ("console.listen = 8470", "an IP address and a port"),
        ("console.listen = '0.0.0.0:8470'", "needs a token"),
        ("data_dir = ''", "data_dir"),
        ("data_dir = /var", "not valid TOML.*line 1"),
    ],
)
def test_load_config_names_invalid_setting(tmp_path, text, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_config_text(tmp_path, text)


@pytest.mark.parametrize("address", ["localhost:80", "127.0.0.2:80", "[::1]:80"])
def test_loopback_address_requires_no_token(address):
    assert load_config(None, {"console.listen": address}).console.listen.port == 80
