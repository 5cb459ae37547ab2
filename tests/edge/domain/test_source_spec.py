import pytest

from edge.domain.source_spec import parse_source


@pytest.mark.parametrize(
    "url", ["rtsp://me:s3cret@host/a", "rtsp://me:s3cret/@x@host/a", "rtsp://host/a?pw=s3cret"]
)
def test_source_name_omits_password(url):
    assert str(parse_source(url)) == "rtsp://host"
