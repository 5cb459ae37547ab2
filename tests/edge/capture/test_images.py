import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.images import UnreadableImageError, list_images, read_image, read_image_size
from edge.common.errors import UserError

GRAY_IMAGE = np.random.default_rng(0).integers(0, 256, (30, 41), np.uint8)


def encode_png_chunk(chunk_type, payload=b""):
    checksum = zlib.crc32(chunk_type + payload)
    return struct.pack(">I", len(payload)) + chunk_type + payload + struct.pack(">I", checksum)


@pytest.mark.parametrize(
    ("filename", "mode"),
    [("a.png", mode) for mode in ("L", "RGB", "RGBA", "LA", "P")]
    + [("a.BMP", "RGB"), ("a.tif", "L"), ("a.pgm", "L")],
)
def test_read_image_returns_same_pixels_for_every_format(tmp_path, filename, mode):
    Image.fromarray(GRAY_IMAGE).convert(mode).save(tmp_path / filename)
    assert np.array_equal(read_image(tmp_path / filename), GRAY_IMAGE)


@pytest.mark.parametrize("filename", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize(
    ("bit_depth", "declared_bit_depth"), [(10, 10), (12, 12), (16, 16), (16, None)]
)
def test_read_image_converts_16_bit_pixels(tmp_path, filename, bit_depth, declared_bit_depth):
    path = tmp_path / filename
    Image.fromarray(GRAY_IMAGE.astype(np.uint16) << (bit_depth - 8)).save(path)
    assert np.array_equal(read_image(path, BitDepthConverter(declared_bit_depth)), GRAY_IMAGE)


@pytest.mark.parametrize(
    ("declared_bit_depth", "expected_message"), [(None, "unclear"), (10, "does not fit")]
)
def test_read_image_rejects_ambiguous_or_wrong_bit_depth(
    tmp_path, declared_bit_depth, expected_message
):
    Image.fromarray(GRAY_IMAGE.astype(np.uint16) << 4).save(tmp_path / "a.png")
    with pytest.raises(UserError, match=f"{expected_message}.*--bit-depth"):
        read_image(tmp_path / "a.png", BitDepthConverter(declared_bit_depth))


@pytest.mark.parametrize(
    ("filename", "save_options"), [("a.png", {}), ("a.jpg", {"quality": 100}), ("a.tif", {})]
)
def test_read_image_applies_exif_orientation(tmp_path, filename, save_options):
    path = tmp_path / filename
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotate 90 degrees clockwise.
    Image.fromarray(GRAY_IMAGE).save(path, exif=exif, **save_options)
    assert np.abs(read_image(path) - np.rot90(GRAY_IMAGE, -1).astype(int)).max() <= 2
    assert read_image_size(path) == (30, 41)


@pytest.mark.parametrize("filename", ["a.png", "a.jpg", "a.bmp"])
def test_read_image_rejects_truncated_file(tmp_path, filename):
    path = tmp_path / filename
    Image.fromarray(GRAY_IMAGE).save(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(UnreadableImageError, match=filename):
        read_image(path)


def test_read_image_rejects_oversized_image_from_header(tmp_path):
    header = encode_png_chunk(b"IHDR", struct.pack(">IIBBBBB", 16_000, 90_000, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_png_chunk(b"IDAT"))
    with pytest.raises(UnreadableImageError, match="16000×90000 exceeds the limit"):
        read_image(tmp_path / "a.png")


def test_read_image_rejects_multi_page_tiff(tmp_path):
    page = Image.fromarray(GRAY_IMAGE)
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page])
    with pytest.raises(UnreadableImageError, match="several pages"):
        read_image(tmp_path / "a.tif")


def test_list_images_sorts_naturally_and_skips_other_files(tmp_path):
    for filename in ("f10.png", "f2.PNG", "F1.jpg", "._f1.jpg", "Thumbs.db", "notes.txt"):
        (tmp_path / filename).touch()
    assert [path.name for path in list_images(tmp_path)] == ["F1.jpg", "f2.PNG", "f10.png"]
