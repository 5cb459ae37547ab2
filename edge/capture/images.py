"""Reading of image files as 8-bit grayscale arrays."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.jpeg_integrity import find_jpeg_fault
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.domain.frames import check_image_size
from edge.domain.source_spec import IMAGE_SUFFIXES

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP")
_TRANSPOSED_EXIF_ORIENTATIONS = (5, 6, 7, 8)

Image.MAX_IMAGE_PIXELS = None  # `check_image_size` is stricter, and has a clearer message.
# Pillow warns only about metadata. Invalid pixel data raises an exception.
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImageError(UserError):
    """One image file cannot be read. Other files of the same source may still be valid."""


def list_images(directory: Path) -> list[Path]:
    """Return a directory's images in natural order, without hidden files such as macOS's `._*`."""
    try:
        paths = [
            path
            for path in directory.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
    except OSError as error:
        raise UserError(f"cannot list {directory} ({error.strerror}): check the path") from error
    if not paths:
        raise UserError(
            f"{directory} contains no images: "
            f"give the directory that contains the files ({', '.join(IMAGE_SUFFIXES)})"
        )
    return natsorted(paths, key=lambda path: (path.stem, path.name), alg=ns.IGNORECASE)


def read_image(path: Path, bit_depth_converter: BitDepthConverter | None = None) -> GrayImage:
    """Read an image as 8-bit grayscale, with its EXIF orientation applied.

    Raises:
        UnreadableImageError: The file is missing, damaged, too large or of an unsupported type.
        UserError: The bit depth of a 16-bit image is unknown, or a pixel exceeds it.
    """
    with _open_image(path) as image:
        pixels = _decode_pixels(image)
        is_jpeg = image.format in ("JPEG", "MPO")
        if is_jpeg and (fault := find_jpeg_fault(path.read_bytes(), pixels)):
            raise ValueError(fault)
    if pixels.dtype == np.uint8:
        return pixels
    try:
        return (bit_depth_converter or BitDepthConverter(None)).convert_to_8_bit(pixels)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the (width, height) that `read_image` would produce, reading only the header."""
    with _open_image(path) as image:
        # Pillow already applies the orientation to a TIFF's size, and `getexif` decodes a whole PNG
        # that has no EXIF data in its header.
        if image.format != "TIFF" and "exif" in image.info:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
            if orientation in _TRANSPOSED_EXIF_ORIENTATIONS:
                return image.height, image.width
        return image.size


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow memory-maps the file, which corrupts the pixels of a rotated TIFF.
        with path.open("rb") as file, Image.open(file, formats=_PILLOW_FORMATS) as image:
            check_image_size(*image.size)
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImageError(
            f"{path} is damaged or is not an image: replace or remove it"
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadableImageError(
            f"cannot read {path} ({reason}): replace or remove it"
        ) from error
    except UserError as error:
        raise UnreadableImageError(f"{path}: {error}") from error


def _decode_pixels(image: Image.Image) -> np.ndarray:
    """Return the image as a grayscale uint8 or uint16 array."""
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        raise UserError("the TIFF has several pages: save each page as a separate file")
    image.draft("L", None)
    ImageOps.exif_transpose(image, in_place=True)
    check_image_size(*image.size)
    if not image.mode.startswith(("I", "F")):
        return np.asarray(image if image.mode == "L" else image.convert("L"))
    pixels = np.asarray(image)
    if image.mode == "F" or pixels.min() < 0 or pixels.max() > 0xFFFF:
        raise UserError("the pixels are not 8-bit or 16-bit unsigned integers: convert the image")
    return pixels.astype(np.uint16)
