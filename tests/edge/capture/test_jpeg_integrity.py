import io

import numpy as np
import pytest
from PIL import Image

from edge.capture.images import UnreadableImageError, read_image

TEXTURE = np.random.default_rng(0).normal(128, 12, (100, 203)).astype(np.uint8)
END_MARKER = b"\xff\xd9"

with_every_encoding = pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        ("RGB", {"optimize": True}),
        ("L", {"restart_marker_rows": 1}),
        ("L", {"progressive": True}),
        ("RGB", {"progressive": True}),
    ],
)


def encode_jpeg(pixels, mode="L", **options):
    output = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(output, "JPEG", quality=95, **options)
    return output.getvalue()


@with_every_encoding
def test_truncated_jpeg_with_end_marker_is_unreadable(tmp_path, mode, options):
    content = encode_jpeg(TEXTURE, mode, **options)
    marker_offsets = [content.rfind(marker) for marker in (b"\xff\xda", b"\xff\xd3")]
    offsets = [round(len(content) * fraction) for fraction in (0.2, 0.5, 0.9, 0.98)]
    for offset in offsets + [offset for offset in marker_offsets if offset > 0]:
        (tmp_path / "a.jpg").write_bytes(content[:offset] + END_MARKER)
        with pytest.raises(UnreadableImageError):
            read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("options", [{}, {"optimize": True}])
@pytest.mark.parametrize("zero_range", [slice(3000, 3512), slice(2000, 6000), slice(-5000, -2)])
def test_jpeg_with_zeroed_data_is_unreadable(tmp_path, zero_range, options):
    content = bytearray(encode_jpeg(TEXTURE, **options))
    content[zero_range] = bytes(len(content[zero_range]))
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(UnreadableImageError, match="JPEG data"):
        read_image(tmp_path / "a.jpg")


@with_every_encoding
@pytest.mark.parametrize("level", [0, 128])
def test_intact_jpeg_with_flat_region_or_padding_is_read(tmp_path, mode, options, level):
    pixels = np.vstack([TEXTURE, np.full((900, 203), level, np.uint8)])
    padded_content = encode_jpeg(TEXTURE, mode, **options)[:-2] + bytes(300) + END_MARKER
    for content in (encode_jpeg(pixels, mode, **options) + b"trailer", padded_content):
        (tmp_path / "a.jpg").write_bytes(content)
        assert np.abs(read_image(tmp_path / "a.jpg")[:100] - TEXTURE.astype(int)).mean() < 3
