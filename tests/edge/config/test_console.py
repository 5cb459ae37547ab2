import pytest

from edge.common.errors import UserError
from edge.config import load_config

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("table_text", "expected_message"),
    [
        ('key = "console.key"', "needs its certificate"),
        (f'token = "{TOKEN}"\nusers = [{{ name = "a", token = "{TOKEN}" }}]', "of their own"),
        (f'users = [{{ name = "a", token = "{TOKEN}", rights = ["all"] }}]', "'judge'"),
        ('users = [{ name = "a", token = "short" }]', "at least 16"),
    ],
)
def test_console_config_rejects_invalid_table(tmp_path, table_text, expected_message):
    config_path = tmp_path / "site.toml"
    config_path.write_text(f"[console]\n{table_text}")
    with pytest.raises(UserError, match=expected_message):
        load_config(config_path)
