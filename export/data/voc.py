"""Reads Pascal VOC annotations: one XML file for each image, anywhere in the data set."""

import xml.etree.ElementTree as ET
from pathlib import Path

from edge.common.errors import UserError
from export.data.annotations import AnnotatedImage, BoxLabel, ParsedAnnotations
from export.data.file_discovery import (
    DatasetFiles,
    get_image_stem,
    parse_split_name,
    read_utf8_text,
)

_COORDINATE_TAGS = ("xmin", "ymin", "xmax", "ymax")
_IMAGE_SET_NAMES = ("trainval", "train", "val", "valid", "validation", "test")
"""If an image is in several sets, the last one decides its split."""


def read_voc(files: DatasetFiles) -> ParsedAnnotations | None:
    """Read a data set as Pascal VOC. Return None if it has no VOC annotation file."""
    split_by_stem = _read_image_sets(files)
    images = []
    for label_path in files.find_by_suffix(".xml"):
        root = _parse_xml(label_path)
        if root.tag != "annotation":
            continue
        # The <filename> element goes stale when files are renamed, so try the file's name first.
        image_path = files.find_image(label_path, label_path.stem)
        if image_path is None:
            image_path = files.find_image(label_path, root.findtext("filename", "").strip())
        if image_path is None:
            raise UserError(
                f"{label_path} labels an image that does not exist: add it, or remove the file"
            )
        split = split_by_stem.get(image_path.stem) or files.infer_split(image_path)
        labels = [_parse_object(element, label_path) for element in root.findall("object")]
        images.append(AnnotatedImage(image_path, labels, label_path, split, _parse_size(root)))
    if not images:
        return None
    if split_by_stem and not any(image.image_path.stem in split_by_stem for image in images):
        raise UserError(
            f"the lists in {files.root}/ImageSets match no labeled image: fix or remove them"
        )
    classes = sorted({label.class_name for image in images for label in image.labels})
    unlabeled_paths = set(files.image_paths) - {image.image_path for image in images}
    problems = [f"{path} has no label file; skipped" for path in sorted(unlabeled_paths)]
    return ParsedAnnotations("Pascal VOC", classes, images, problems)


def _parse_xml(path: Path) -> ET.Element:
    """Return a file's root element. An empty file is an annotation without objects."""
    try:
        return ET.parse(path).getroot() if path.read_bytes().strip() else ET.Element("annotation")
    except (ET.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not valid XML ({error}): fix or remove it") from error


def _parse_object(element: ET.Element, path: Path) -> BoxLabel:
    class_name = element.findtext("name", "").strip()
    try:
        x0, y0, x1, y1 = (float(element.findtext(f"bndbox/{tag}", "")) for tag in _COORDINATE_TAGS)
    except ValueError as error:
        raise UserError(
            f"{path} has a box without four numeric coordinates ({error}): fix the file"
        ) from error
    if not class_name:
        raise UserError(f"{path} has a box with no class name: fix the file")
    # VOC coordinates are 1-based and include both ends.
    return BoxLabel(class_name, (min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)))


def _parse_size(root: ET.Element) -> tuple[float, float] | None:
    try:
        return float(root.findtext("size/width", "")), float(root.findtext("size/height", ""))
    except ValueError:
        return None


def _read_image_sets(files: DatasetFiles) -> dict[str, str]:
    """Map image stems to splits, from lists such as `ImageSets/Main/train.txt`."""
    list_paths = {
        path.stem.lower(): path
        for path in files.find_by_suffix(".txt")
        if "imagesets" in map(str.lower, path.parent.parts[-2:])
    }
    return {
        get_image_stem(line): parse_split_name(set_name) or "train"
        for set_name in _IMAGE_SET_NAMES
        if set_name in list_paths
        for line in read_utf8_text(list_paths[set_name]).splitlines()
    }
