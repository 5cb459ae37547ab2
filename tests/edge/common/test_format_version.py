import pytest

from edge.common.errors import UserError
from edge.common.format_version import check_format_version


@pytest.mark.parametrize("version", [1, 2])
def test_check_format_version_accepts_supported_versions(version):
    check_format_version(version, 2, "the store")


def test_check_format_version_rejects_newer_version():
    with pytest.raises(UserError, match=r"the store has format 3.*up to format 2: upgrade"):
        check_format_version(3, 2, "the store")
