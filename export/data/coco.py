"""Reads COCO annotations: one JSON file for the whole data set, or one for each split."""

import json
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, ValidationError

from edge.common.errors import UserError, format_validation_error
from export.data.annotations import AnnotatedImage, BoxLabel, ParsedAnnotations
from export.data.file_discovery import DatasetFiles, parse_split_name, read_utf8_text


class _CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]


class _CocoCategory(BaseModel):
    id: int | str
    name: str


class _CocoFile(BaseModel):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation] = []
    categories: list[_CocoCategory]


def read_coco(files: DatasetFiles) -> ParsedAnnotations | None:
    """Read a data set as COCO. Return None if it has no COCO file."""
    images: list[AnnotatedImage] = []
    declared_classes: list[str] = []
    for path in files.find_by_suffix(".json"):
        if files.index_file in (None, path) and (coco_file := _parse_coco_file(path)):
            declared_classes += [category.name.strip() for category in coco_file.categories]
            images += _collect_images(files, path, coco_file)
    if not declared_classes:
        return None
    # Labeling tools add a parent category that no box uses.
    used_classes = {label.class_name for image in images for label in image.labels}
    classes = [name for name in dict.fromkeys(declared_classes) if name in used_classes]
    problems = []
    if not files.index_file:
        unlisted_paths = set(files.image_paths) - {image.image_path for image in images}
        problems = [f"{path} is in no label file; skipped" for path in sorted(unlisted_paths)]
    return ParsedAnnotations("COCO", classes, images, problems)


def _parse_coco_file(path: Path) -> _CocoFile | None:
    """Parse a JSON file. Return None if it is not meant to be COCO."""
    text = read_utf8_text(path)
    if '"images"' not in text:
        return None
    try:
        content = json.loads(text)
        is_coco = isinstance(content, dict) and {"images", "categories"} <= content.keys()
        return _CocoFile.model_validate(content) if is_coco else None
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON ({error}): fix or export it again") from error
    except ValidationError as error:
        reason = format_validation_error(error)
        raise UserError(f"{path} is not valid COCO ({reason}): fix the file") from error


def _collect_images(files: DatasetFiles, path: Path, coco_file: _CocoFile) -> list[AnnotatedImage]:
    class_names = {str(category.id): category.name.strip() for category in coco_file.categories}
    labels_by_image_id: dict[str, list[BoxLabel]] = defaultdict(list)
    for annotation in coco_file.annotations:
        category_id = str(annotation.category_id)
        if category_id not in class_names:
            raise UserError(f"{path} has a box of the unknown category {category_id}: fix the file")
        x, y, width, height = annotation.bbox
        label = BoxLabel(class_names[category_id], (x, y, x + width, y + height))
        labels_by_image_id[str(annotation.image_id)].append(label)

    images = []
    for coco_image in coco_file.images:
        image_path = files.find_image(path, coco_image.file_name)
        if image_path is None:
            raise UserError(
                f"{path} lists {coco_image.file_name}, which does not exist: add the image"
            )
        declared_size = None
        if coco_image.width and coco_image.height:
            declared_size = coco_image.width, coco_image.height
        labels = labels_by_image_id.pop(str(coco_image.id), [])
        split = parse_split_name(path.stem) or files.infer_split(image_path)
        images.append(AnnotatedImage(image_path, labels, path, split, declared_size))
    if labels_by_image_id:
        image_id = next(iter(labels_by_image_id))
        raise UserError(
            f"{path} has boxes for image {image_id}, which it does not list: fix the file"
        )
    return images
